//! `autopilot hook` and `autopilot statusline`, sent what Claude Code sends them.

mod budget;
mod capture;
mod faults;
mod resume;
mod statusline;

use serde_json::{Value, json};

use crate::support::Sandbox;

/// An event of the session `s1`, with `more` fields.
fn event(sandbox: &Sandbox, name: &str, more: Value) -> String {
    let mut event = json!({"hook_event_name": name, "session_id": "s1", "cwd": sandbox.project,
        "transcript_path": sandbox.path("~/.claude/projects/app/s1.jsonl")});
    for (key, value) in more.as_object().into_iter().flatten() {
        event[key] = value.clone();
    }
    event.to_string()
}

/// Sends an event, which must succeed. The answer is null if nothing was printed.
#[track_caller]
fn send_with(sandbox: &Sandbox, name: &str, more: Value) -> Value {
    let outcome = sandbox.run_with(&["hook"], event(sandbox, name, more)).ok();
    if outcome.stdout.is_empty() { Value::Null } else { outcome.json() }
}

#[track_caller]
fn send(sandbox: &Sandbox, name: &str) -> Value {
    send_with(sandbox, name, Value::Null)
}

#[track_caller]
fn write_todos(sandbox: &Sandbox, todos: &[(&str, &str)]) -> Value {
    let todos: Value =
        todos.iter().map(|(text, status)| json!({"content": text, "status": status})).collect();
    send_with(
        sandbox,
        "PostToolUse",
        json!({"tool_name": "TodoWrite", "tool_input": {"todos": todos}}),
    )
}

/// Asserts that `text` is a string that holds each of `parts`.
#[track_caller]
fn assert_says(text: &Value, parts: &[&str]) {
    for part in parts {
        assert!(text.as_str().is_some_and(|text| text.contains(part)), "no {part:?} in {text}");
    }
}

/// What a session that starts is handed.
fn context(answer: &Value) -> &Value {
    &answer["hookSpecificOutput"]["additionalContext"]
}
