//! Everything that a command prints.

pub(crate) mod checkpoint;
mod table;
mod text;

use std::fmt::Display;
use std::io::{BufRead, ErrorKind, IsTerminal, Write};

use serde::Serialize;

pub(crate) use table::{Align, Table, bar};
pub(crate) use text::{Text, style};

use crate::error::{CliError, CliResult, Exit};

/// Stdout for results, and stderr for all else.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Output {
    pub(crate) json: bool,
}

impl Output {
    /// Prints a command's result: `value` under `--json`, else what `render` writes.
    pub(crate) fn result(
        self,
        value: &impl Serialize,
        render: impl FnOnce(&mut Text),
    ) -> CliResult {
        if self.json {
            let json =
                serde_json::to_string(value).map_err(|error| CliError::new(Exit::Failed, error))?;
            return self.raw((json + "\n").as_bytes());
        }
        let mut text = Text::default();
        render(&mut text);
        self.text(&text)
    }

    /// Prints text now, for a command that reports as it goes. Under `--json` it prints nothing.
    pub(crate) fn text(self, text: &Text) -> CliResult {
        if self.json || text.as_str().is_empty() {
            return Ok(());
        }
        write_result(anstream::stdout(), text.as_str().as_bytes())
    }

    /// Prints bytes as they are, for formats that programs read.
    pub(crate) fn raw(self, bytes: &[u8]) -> CliResult {
        write_result(std::io::stdout(), bytes)
    }

    /// Says one line on stderr.
    pub(crate) fn notice(self, notice: impl Display) {
        to_stderr(Text::default().line(notice));
    }

    /// Warns in one line on stderr.
    pub(crate) fn warn(self, warning: impl Display) {
        to_stderr(Text::default().styled(style::WARN, "warning: ").line(warning));
    }

    /// Asks a question whose default is no. `None` means that there is nobody to ask.
    pub(crate) fn confirm(self, question: impl Display) -> Option<bool> {
        if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
            return None;
        }
        to_stderr(Text::default().push(question).push(" [y/N] "));
        let answer =
            std::io::stdin().lock().lines().next().and_then(Result::ok).unwrap_or_default();
        Some(matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes"))
    }
}

fn write_result(mut stdout: impl Write, bytes: &[u8]) -> CliResult {
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        // The reader has seen enough, as `head` has.
        ErrorKind::BrokenPipe => CliError::silent(Exit::Done),
        _ => CliError::new(Exit::Failed, format!("can't write the output: {error}")),
    })
}

/// Prints on stderr. If that fails, there is nowhere left to say so.
pub(crate) fn to_stderr(text: &Text) {
    let mut stderr =
        anstream::AutoStream::new(Vec::new(), anstream::AutoStream::choice(&std::io::stderr()));
    // One write, so that lines from parallel commands don't mix.
    drop(
        stderr
            .write_all(text.as_str().as_bytes())
            .and_then(|()| std::io::stderr().write_all(&stderr.into_inner())),
    );
}
