//! Guarded runs.

mod faults;
mod guard;
mod older;
mod preferences;
mod state;
mod tools;
pub(crate) mod tower;
mod untracked;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox, free_port};

/// A run, driven through the commands.
pub(crate) struct Run {
    pub(crate) sandbox: Sandbox,
    pub(crate) dir: String,
    /// What `run init` gave.
    pub(crate) started: Value,
}

impl Run {
    #[track_caller]
    pub(crate) fn start(sandbox: &Sandbox, args: &[&str]) -> Self {
        let started = sandbox.json(&[&["run", "init", "--task", "Add search"], args].concat());
        let dir = started["runDir"].as_str().expect("a runDir").to_owned();
        Self { sandbox: sandbox.clone(), dir, started }
    }

    /// A run on a new machine, tracked in its files alone.
    fn local() -> Self {
        Self::start(&local(), &[])
    }

    fn path(&self, name: &str) -> PathBuf {
        PathBuf::from(&self.dir).join(name)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).expect("the file is there")
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).expect("the file is written");
    }

    fn index(&self) -> Value {
        serde_json::from_str(&self.read("run-index.json")).expect("the index is JSON")
    }

    pub(crate) fn log(&self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).expect("a line of JSON");
        self.read("run-log.jsonl").lines().map(parse).collect()
    }

    pub(crate) fn emit(&self, event: Value) -> Outcome {
        self.sandbox.run(&["run", "event", &self.dir, &event.to_string()])
    }

    #[track_caller]
    fn emit_all(&self, events: impl IntoIterator<Item = Value>) {
        events.into_iter().for_each(|event| silent(self.emit(event)));
    }

    fn artifact(&self, name: &str) -> Outcome {
        self.sandbox.run(&["run", "artifact", &self.dir, name, "--phase", "implementation"])
    }

    fn complete(&self, status: &str) -> Outcome {
        self.sandbox.run(&["run", "complete", &self.dir, "--status", status])
    }

    #[track_caller]
    pub(crate) fn state(&self) -> Value {
        self.sandbox.json(&["run", "state", &self.dir])
    }
}

fn local() -> Sandbox {
    Sandbox::new().with_env("AUTOPILOT_LOCAL", 1)
}

/// The same machine, with a tower configured where nothing listens.
pub(crate) fn unreachable(sandbox: &Sandbox) -> Sandbox {
    sandbox.with_env("AUTOPILOT_URL", format!("http://127.0.0.1:{}", free_port()))
}

#[track_caller]
pub(crate) fn silent(outcome: Outcome) {
    assert!(
        outcome.code == 0 && outcome.stdout.is_empty() && outcome.stderr.is_empty(),
        "{outcome}"
    );
}

fn started(phase: &str) -> Value {
    json!({ "event": "phase_started", "phase": phase })
}

/// An event that leaves `name` in the state.
pub(crate) fn decision(name: impl ToString) -> Value {
    json!({ "event": "phase_decision", "phase": name.to_string(), "run": true })
}

fn init_arguments(sandbox: &Sandbox) -> Value {
    json!({ "projectSlug": "notes", "projectRoot": sandbox.project, "branch": "41-search", "task": "Add search", "ticketId": "#41" })
}

fn set_policy(sandbox: &Sandbox, file: &str, policy: &str) -> PathBuf {
    sandbox.write(file, format!("orchestration:\n  mcp_policy: {policy}\n"))
}

/// Whether `text` has the form of `pattern`, in which `9` is a digit and `f` a lower-case hex digit.
fn shaped(text: &Value, pattern: &str) -> bool {
    let text = text.as_str().unwrap_or_default();
    text.len() == pattern.len()
        && text.chars().zip(pattern.chars()).all(|(c, wanted)| match wanted {
            '9' => c.is_ascii_digit(),
            'f' => matches!(c, '0'..='9' | 'a'..='f'),
            _ => c == wanted,
        })
}
