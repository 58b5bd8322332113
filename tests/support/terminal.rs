//! `autopilot` on a real pseudo-terminal.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use portable_pty::{Child, CommandBuilder, PtySize, native_pty_system};

use super::{Sandbox, wait_for};

pub(crate) struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    screen: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Terminal {
    pub(crate) fn start(sandbox: &Sandbox, args: &[&str]) -> Self {
        let model = sandbox.command(args);
        let mut command = CommandBuilder::new(model.get_program());
        command.args(args);
        command.cwd(&sandbox.project);
        command.env_clear();
        command.env("TERM", "xterm");
        model.get_envs().for_each(|(name, value)| command.env(name, value.unwrap_or_default()));

        let pty = native_pty_system()
            .openpty(PtySize { cols: 200, ..PtySize::default() })
            .expect("a terminal");
        let child = pty.slave.spawn_command(command).expect("autopilot starts");
        let screen = Arc::new(Mutex::new(Vec::new()));
        let (mut output, shown) =
            (pty.master.try_clone_reader().expect("a reader"), Arc::clone(&screen));
        let reader = std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut chunk) {
                shown.lock().expect("no holder panics").extend(&chunk[..count]);
            }
        });
        Self { child, keyboard: pty.master.take_writer().expect("a writer"), screen, reader }
    }

    /// Waits until `question` is on the screen, then types `keys`.
    pub(crate) fn answer(&mut self, question: &str, keys: &str) {
        wait_for(question, || text(&self.screen).contains(question).then_some(()));
        self.keyboard.write_all(keys.as_bytes()).expect("the keys are typed");
    }

    /// Waits for the end, and gives the exit code and all that was shown.
    pub(crate) fn finish(mut self) -> (u32, String) {
        let status = wait_for("the command to end", || self.child.try_wait().expect("a child"));
        self.reader.join().expect("the reader ends");
        (status.exit_code(), text(&self.screen))
    }
}

fn text(screen: &Mutex<Vec<u8>>) -> String {
    String::from_utf8_lossy(&screen.lock().expect("no holder panics")).into_owned()
}
