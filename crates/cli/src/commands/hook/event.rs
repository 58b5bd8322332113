//! What Claude Code sends to a hook, and what it takes back.

use std::io::{IsTerminal, Read};
use std::path::PathBuf;
use std::time::Duration;

use autopilot_core::session::TodoChange;
use autopilot_core::text::{self, printable, shorten};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::error::{CliError, CliResult, Exit};
use crate::output::Output;

/// The largest event. One holds a tool's whole result.
const MAX_BYTES: u64 = 64 * 1024 * 1024;

/// The longest notice, in characters.
const MAX_NOTICE: usize = 2_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Kind {
    SessionStart,
    UserPromptSubmit,
    PostToolUse,
    PreCompact,
    Stop,
    SubagentStop,
    SessionEnd,
    #[serde(other)]
    Other,
}

impl Kind {
    /// How long a silent tower is waited for, before all that is left is queued.
    pub(super) fn patience(self) -> Duration {
        match self {
            Self::SessionStart | Self::PreCompact => Duration::from_secs(3),
            // All the hooks at a session's end share 1.5 s.
            Self::SessionEnd => Duration::from_millis(700),
            _ => Duration::from_millis(1500),
        }
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct Event<'a> {
    #[serde(rename = "hook_event_name")]
    pub(super) kind: Kind,
    pub(super) session_id: Option<String>,
    pub(super) cwd: Option<PathBuf>,
    pub(super) transcript_path: Option<PathBuf>,
    pub(super) agent_transcript_path: Option<PathBuf>,
    agent_id: Option<String>,
    tool_name: Option<String>,
    #[serde(borrow)]
    tool_input: Option<&'a RawValue>,
    #[serde(borrow)]
    tool_response: Option<&'a RawValue>,
}

/// All of stdin, where Claude Code puts `what` as JSON.
pub(crate) fn read_stdin(what: &str) -> CliResult<String> {
    let mut bytes = Vec::new();
    let stdin = std::io::stdin();
    if !stdin.is_terminal() {
        let read = stdin.lock().take(MAX_BYTES + 1).read_to_end(&mut bytes);
        read.map_err(|error| CliError::new(Exit::Failed, format!("can't read {what}: {error}")))?;
    }
    if bytes.len() as u64 > MAX_BYTES {
        return Err(CliError::new(Exit::Failed, format!("{what} may be at most 64 MiB")));
    }
    Ok(text::decode(&bytes).into_owned())
}

impl<'a> Event<'a> {
    pub(super) fn parse(input: &'a str) -> CliResult<Self> {
        serde_json::from_str(input).map_err(|error| {
            let why = if input.trim().is_empty() { "it is empty".into() } else { error.to_string() };
            CliError::new(Exit::Failed, format!("stdin holds no hook event: {why}"))
                .hint("Claude Code runs this command with the event as JSON; `autopilot init` sets that up")
        })
    }

    /// What this tool call did to the session's todo list.
    pub(super) fn todo_change(&self) -> Option<TodoChange> {
        let tool = self.tool_name.as_deref().filter(|_| self.kind == Kind::PostToolUse)?;
        // A subagent's `TodoWrite` list is its own, while tasks are shared.
        if !(tool.starts_with("Task") || (tool == "TodoWrite" && self.agent_id.is_none())) {
            return None;
        }
        let value = |raw: Option<&RawValue>| serde_json::from_str(raw?.get()).ok();
        TodoChange::of_tool(
            tool,
            &value(self.tool_input)?,
            &value(self.tool_response).unwrap_or_default(),
        )
    }
}

/// What a hook tells Claude Code.
#[derive(Debug, Default)]
pub(super) struct Answer {
    /// For the model, at a session's start.
    pub(super) context: Option<String>,
    /// For the user.
    pub(super) notices: Vec<String>,
    /// Why the agent must stop.
    pub(super) stop: Option<String>,
}

impl Answer {
    /// Prints nothing if there is nothing to say, since some events take any output for context.
    pub(super) fn print(self, out: Output, kind: Kind) -> CliResult {
        let mut json = json!({});
        if let Some(context) = self.context {
            json["hookSpecificOutput"] =
                json!({"hookEventName": kind, "additionalContext": context});
        }
        if !self.notices.is_empty() {
            let message = format!("Autopilot: {}", self.notices.join("\n"));
            json["systemMessage"] = shorten(&printable(&message), MAX_NOTICE).into();
        }
        match self.stop {
            Some(reason) if kind == Kind::UserPromptSubmit => {
                json["decision"] = "block".into();
                json["reason"] = reason.into();
            }
            // Elsewhere `block` would mean "keep working".
            Some(reason) => {
                json["continue"] = false.into();
                json["stopReason"] = Value::from(reason);
            }
            None => {}
        }
        if json == json!({}) && !out.json {
            return Ok(());
        }
        out.raw(format!("{json}\n").as_bytes())
    }
}
