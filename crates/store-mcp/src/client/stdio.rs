//! A server that runs as a child process.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use autopilot_core::text::shorten;
use autopilot_core::{StoreError, StoreResult};
use secrecy::{ExposeSecret, SecretString};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

use super::MAX_REPLY_BYTES;
use super::session::Failure;
use crate::protocol::message::{self, Message};

/// How long a program that has closed its stdout gets to exit and finish its last words.
const LAST_WORDS: Duration = Duration::from_millis(250);

pub(super) struct Program {
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    /// The part of a line that has been read. It outlives a call that is cancelled.
    line: Vec<u8>,
    last_words: Option<JoinHandle<String>>,
    child: Child,
}

impl Program {
    pub(super) fn command(
        program: &str,
        args: &[String],
        env: &[(String, SecretString)],
        cwd: &Path,
    ) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .envs(env.iter().map(|(name, value)| (name, value.expose_secret())))
            .current_dir(cwd);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    pub(super) fn start(command: &mut Command) -> StoreResult<Self> {
        let mut child = command
            .spawn()
            .map_err(|error| StoreError::Unreachable(format!("can't start the server: {error}")))?;
        Ok(Self {
            stdin: child.stdin.take().expect("stdin is piped"),
            stdout: BufReader::new(child.stdout.take().expect("stdout is piped")),
            line: Vec::new(),
            last_words: child.stderr.take().map(|stderr| tokio::spawn(last_words(stderr))),
            child,
        })
    }

    pub(super) async fn send(&mut self, message: String) -> Result<(), Failure> {
        let line = message::one_line(message) + "\n";
        match self.stdin.write_all(line.as_bytes()).await {
            Ok(()) => Ok(()),
            Err(_) => Err(Failure::Stale(self.ended().await)),
        }
    }

    /// The response to the request with this `id`. Anything else that the program prints is passed over.
    pub(super) async fn request(&mut self, id: u64, request: String) -> Result<Message, Failure> {
        self.send(request).await?;
        loop {
            let read = (&mut self.stdout)
                .take(MAX_REPLY_BYTES as u64)
                .read_until(b'\n', &mut self.line)
                .await;
            let line = std::mem::take(&mut self.line);
            match read {
                Ok(0) | Err(_) => return Err(self.ended().await.into()),
                Ok(MAX_REPLY_BYTES..) => return Err(super::reply_too_large().into()),
                Ok(_) => {}
            }
            let Ok(message) = Message::parse(&line) else { continue };
            if message.answers(id) {
                return Ok(message);
            }
            if let Some(reply) = message::reply_as_client(&message) {
                self.send(reply).await?;
            }
        }
    }

    /// Closes its stdin, and waits for it to end. Dropping the future kills it.
    pub(super) async fn close(mut self) {
        drop(self.stdin);
        drop(self.child.wait().await);
    }

    async fn ended(&mut self) -> StoreError {
        let mut text = String::from("the server stopped before it answered");
        if let Ok(Ok(status)) = tokio::time::timeout(LAST_WORDS, self.child.wait()).await {
            text = format!("{text}, with {status}");
        }
        if let Some(task) = self.last_words.take()
            && let Ok(Ok(words)) = tokio::time::timeout(LAST_WORDS, task).await
            && !words.is_empty()
        {
            text = format!("{text}: {words}");
        }
        StoreError::Unreachable(text)
    }
}

/// Reads stderr to its end, so that the program never waits on it, and gives the line that best says why it ended.
async fn last_words(stderr: ChildStderr) -> String {
    let mut stderr = BufReader::new(stderr);
    let (mut line, mut best) = (Vec::new(), String::new());
    let is_error = |text: &str| text.to_ascii_lowercase().contains("error");
    while (&mut stderr).take(4096).read_until(b'\n', &mut line).await.is_ok_and(|read| read > 0) {
        let text = autopilot_core::text::decode(line.trim_ascii());
        if !text.is_empty() && (is_error(&text) || !is_error(&best)) {
            best = shorten(&text, 300).into_owned();
        }
        line.clear();
    }
    best
}
