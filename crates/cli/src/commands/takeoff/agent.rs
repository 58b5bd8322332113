//! The agent's process, and all that it starts.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use process_wrap::std::{ChildWrapper, CommandWrap};

/// How long an agent that is told to stop has to run its own end-of-session hooks.
const GRACE: Duration = Duration::from_secs(3);

/// How long to wait for the last output, which a process that left the agent's tree could hold open for ever.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

/// `command`, started so that the terminal's Ctrl-C doesn't reach it and its whole tree can be ended.
pub(super) fn in_own_group(command: Command) -> CommandWrap {
    let mut command = CommandWrap::from(command);
    #[cfg(unix)]
    command.wrap(process_wrap::std::ProcessGroup::leader());
    #[cfg(windows)]
    command.wrap(process_wrap::std::JobObject);
    command
}

/// A running agent. Dropping it kills what is left of its tree.
pub(super) struct Agent {
    tree: Box<dyn ChildWrapper>,
    /// Says how the copying of its stdout ended.
    copied: Receiver<io::Result<()>>,
}

impl Agent {
    /// Starts the agent in `root` with `prompt` on stdin and its output going to `log`.
    ///
    /// Another thread calls `output` with each piece of stdout.
    pub(super) fn start(
        command: &[OsString],
        root: &Path,
        prompt: String,
        log: &File,
        output: impl Fn(&[u8]) + Send + 'static,
    ) -> io::Result<Self> {
        let mut log = log.try_clone()?;
        let (program, args) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        // A relative path was typed in the working folder, which may not be the root.
        let has_folder = Path::new(program).components().count() > 1;
        let mut agent =
            Command::new(if has_folder { std::path::absolute(program)? } else { program.into() });
        agent
            .args(args)
            .current_dir(root)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.try_clone()?);
        let mut agent = in_own_group(agent).spawn()?;
        let (mut stdin, mut stdout) =
            agent.stdin().take().zip(agent.stdout().take()).expect("both are piped");
        // An agent is free not to read its prompt.
        std::thread::spawn(move || drop(stdin.write_all(prompt.as_bytes())));
        let (done, copied) = mpsc::channel();
        std::thread::spawn(move || {
            let (mut piece, mut logged) = (vec![0; 64 * 1024], Ok(()));
            // Usage is still read when the log's disk is full.
            while let Ok(count @ 1..) = stdout.read(&mut piece) {
                logged = logged.and_then(|()| log.write_all(&piece[..count]));
                output(&piece[..count]);
            }
            drop(done.send(logged));
        });
        Ok(Self { tree: agent, copied })
    }

    /// Kills what is left of the tree and waits for the last output. It fails if the log couldn't be written.
    pub(super) fn finish(&mut self) -> io::Result<()> {
        self.kill();
        self.copied.recv_timeout(LAST_OUTPUT).unwrap_or(Ok(()))
    }

    fn kill(&mut self) {
        // This fails when nothing is left to kill, which is the usual case.
        drop(self.tree.start_kill());
    }

    /// How the agent itself ended, if it has.
    pub(super) fn ended(&mut self) -> io::Result<Option<ExitStatus>> {
        self.tree.inner_mut().try_wait()
    }

    /// Asks the whole tree to stop, and gives the agent a moment to do so.
    pub(super) fn interrupt(&mut self) -> io::Result<()> {
        #[cfg(unix)]
        self.tree.signal(signal_hook::consts::SIGTERM)?;
        let deadline = Instant::now() + GRACE;
        while self.ended()?.is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.kill();
    }
}
