//! A server's program: starting it, logging what it prints, and ending all that it started.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use autopilot_core::text::{printable, shorten};
use parking_lot::Mutex;
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use secrecy::{ExposeSecret, SecretString};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::config::ServerConfig;

/// How long a server has to end by itself before it is killed.
const GRACE: Duration = Duration::from_secs(2);

/// How much of a line goes into the log.
const LOGGED_CHARS: usize = 2000;

/// Values as short as `1` or `true` are no secrets, and hiding them would garble the log.
const SHORTEST_SECRET: usize = 6;

/// Expands the variables in a text. The error is the name of one that is not set.
pub type Expand = Box<dyn Fn(&str) -> Result<String, String> + Send + Sync>;

/// Starts servers.
pub(crate) struct Launcher {
    pub(crate) expand: Expand,
    /// The tower's token, which no server may inherit under any name.
    pub(crate) token: SecretString,
}

/// A running program, with all that it has started.
pub(super) struct Process {
    child: Box<dyn ChildWrapper>,
    stderr: JoinHandle<()>,
    pub(super) log: Arc<Log>,
}

impl Launcher {
    /// Starts a server. The error is a cause that holds nothing from its variables.
    pub(super) fn start(
        &self,
        server: &ServerConfig,
    ) -> Result<(Process, ChildStdin, ChildStdout), String> {
        let expand = |text: &str| {
            (self.expand)(text).map_err(|name| format!("it uses ${{{name}}}, which is not set"))
        };
        let word = |text: &String| if server.expand_args { expand(text) } else { Ok(text.clone()) };

        let mut command = Command::new(word(&server.command)?);
        command.args(server.args.iter().map(word).collect::<Result<Vec<_>, _>>()?);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let token = self.token.expose_secret();
        for (name, value) in std::env::vars_os() {
            let leaks = token.len() >= SHORTEST_SECRET && value.to_string_lossy().contains(token);
            if leaks || name == "AUTOPILOT_TOKEN" {
                command.env_remove(name);
            }
        }
        let mut secrets = Vec::new();
        for (name, value) in &server.env {
            let value = expand(value.expose())?;
            command.env(name, &value);
            let parts = value.lines().filter(|part| part.len() >= SHORTEST_SECRET);
            secrets.extend(parts.map(SecretString::from));
        }
        if let Some(folder) = &server.cwd {
            if !folder.is_dir() {
                return Err(format!("its folder {} doesn't exist", folder.display()));
            }
            command.current_dir(folder);
        }

        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::KillOnDrop).wrap(process_wrap::tokio::JobObject);
        let mut child = command
            .spawn()
            .map_err(|error| format!("can't start `{}`: {error}", server.command))?;
        let piped = "it was piped";
        let (stdin, stdout) =
            (child.stdin().take().expect(piped), child.stdout().take().expect(piped));
        #[cfg(target_os = "linux")]
        if let Err(error) = widen(&stdin).and(widen(&stdout)) {
            tracing::debug!(%error, "can't widen a server's pipes");
        }
        let log = Arc::new(Log { server: server.id.clone(), secrets, last: Mutex::default() });
        let stderr = tokio::spawn(log.clone().follow(child.stderr().take().expect(piped)));
        Ok((Process { child, stderr, log }, stdin, stdout))
    }
}

#[cfg(target_os = "linux")]
fn widen(pipe: impl std::os::fd::AsFd) -> rustix::io::Result<usize> {
    rustix::pipe::fcntl_setpipe_size(pipe, super::PIPE_BYTES)
}

impl Process {
    pub(super) fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// Waits for the program itself to end, and says how it did.
    pub(super) async fn exited(&mut self) -> String {
        match self.child.inner_mut().wait().await {
            Ok(status) => format!("it ended ({status})"),
            Err(error) => format!("it can't be watched: {error}"),
        }
    }

    /// Asks the whole process group to end, and kills what is left of it.
    pub(super) async fn end(mut self) {
        #[cfg(unix)]
        if let Err(error) = self.child.signal(rustix::process::Signal::TERM.as_raw()) {
            tracing::trace!(%error, "there is nothing left to signal");
        }
        // A wrapper may end at once, but stderr stays open while anything that it started lives.
        let ended = async { (self.child.inner_mut().wait().await, (&mut self.stderr).await) };
        if timeout(GRACE, ended).await.is_err() {
            tracing::debug!(server = self.log.server, "it didn't end when asked, and is killed");
        }
        if self.child.start_kill().is_ok() && timeout(GRACE, self.exited()).await.is_err() {
            tracing::warn!(server = self.log.server, "it outlived being killed");
        }
    }
}

/// Covers a panic, which would otherwise leave the group running.
impl Drop for Process {
    fn drop(&mut self) {
        self.stderr.abort();
        if self.child.id().is_some() {
            drop(self.child.start_kill());
        }
    }
}

/// Puts what a server prints into the bridge's log, under its name and without its secrets.
pub(super) struct Log {
    server: String,
    secrets: Vec<SecretString>,
    last: Mutex<Option<String>>,
}

impl Log {
    const READ_BYTES: usize = 64 * 1024;

    pub(super) fn line(&self, stream: &str, line: &[u8]) {
        let mut text = String::from_utf8_lossy(&line[..line.len().min(Self::READ_BYTES)]);
        for secret in &self.secrets {
            if text.contains(secret.expose_secret()) {
                text = text.replace(secret.expose_secret(), "[hidden]").into();
            }
        }
        let text = printable(&shorten(text.trim(), LOGGED_CHARS)).into_owned();
        if !text.is_empty() {
            tracing::info!(server = self.server, "{stream}: {text}");
            *self.last.lock() = Some(text);
        }
    }

    /// The last line that was logged.
    pub(super) fn last(&self) -> Option<String> {
        self.last.lock().clone()
    }

    async fn follow(self: Arc<Self>, stderr: ChildStderr) {
        let (mut stderr, mut piece, mut starts_line) = (BufReader::new(stderr), Vec::new(), true);
        while let Ok(1..) =
            (&mut stderr).take(Self::READ_BYTES as u64).read_until(b'\n', &mut piece).await
        {
            if starts_line {
                self.line("stderr", &piece);
            }
            starts_line = piece.ends_with(b"\n");
            piece.clear();
        }
    }
}
