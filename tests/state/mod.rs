//! Flight state: checkpoints, the log and costs, on files and on a tower.

mod bad_input;
mod both_modes;
mod commands;
mod existing_files;
mod faults;
mod git;
mod hand_edits;
mod limits;
mod links;
mod long_log;

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::tower::Tower;

const TRANSPONDER: &str = ".autopilot/TRANSPONDER.md";
const HOLD: &str = ".autopilot/holding-pattern.md";
const PROGRESS: &str = ".autopilot/progress.md";
const TOKEN_USAGE: &str = ".autopilot/token-usage.md";

/// A machine whose user `dev` works on a new tower.
fn on_tower() -> (Tower, Sandbox) {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    let client = tower.client(&sandbox, &tower.user("dev", "member"));
    (tower, client)
}

/// Makes a test on files and a test on a tower of each function that takes a sandbox.
macro_rules! in_both_modes {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn on_files() {
                super::$name(&crate::support::Sandbox::new());
            }

            #[test]
            fn on_a_tower() {
                let (_tower, sandbox) = crate::state::on_tower();
                super::$name(&sandbox);
                assert!(!sandbox.path(".autopilot").exists());
            }
        }
    )+};
}
use in_both_modes;

/// Saves a checkpoint at `task`, and gives its id.
#[track_caller]
fn save(sandbox: &Sandbox, task: &str, more: &[&str]) -> String {
    let saved =
        sandbox.json(&[&["checkpoint", "save", "--phase", "01", "--task", task], more].concat());
    saved["id"].as_str().expect("an id").to_owned()
}

#[track_caller]
fn state(sandbox: &Sandbox) -> Value {
    sandbox.json(&["checkpoint", "load"])["state"].take()
}

/// One field of each item in a list.
fn column(list: &Value, pointer: &str) -> Vec<String> {
    let text =
        |item: &Value| item.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
    list.as_array().expect("a list").iter().map(text).collect()
}

/// The task of every checkpoint, newest first.
#[track_caller]
fn saved_tasks(sandbox: &Sandbox) -> Vec<String> {
    column(&sandbox.json(&["checkpoint", "list", "--limit", "0"])["checkpoints"], "/state/task")
}

/// Every message in the log, oldest first.
#[track_caller]
fn messages(sandbox: &Sandbox) -> Vec<String> {
    column(&sandbox.json(&["log", "--limit", "0"])["entries"], "/message")
}

fn cost_args<'a>(dollars: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    let args = [
        "cost",
        "record",
        "--model",
        "test-model",
        "--input-tokens",
        "1000",
        "--output-tokens",
        "300",
        "--cost",
    ];
    [&args, [dollars].as_slice(), more].concat()
}

#[track_caller]
fn spend(sandbox: &Sandbox, dollars: &str, more: &[&str]) -> Value {
    sandbox.json(&cost_args(dollars, more))
}

#[track_caller]
fn spent(sandbox: &Sandbox) -> Value {
    sandbox.json(&["cost", "report"])["total"]["cost"].take()
}

/// The result of one call to `autopilot mcp`.
#[track_caller]
fn call_tool(sandbox: &Sandbox, tool: &str, arguments: Value) -> Value {
    let params = json!({"name": tool, "arguments": arguments});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    sandbox.run_with(&["mcp"], call.to_string()).ok().json()["result"].take()
}

/// Changes a file as an editor would.
#[track_caller]
fn edit(sandbox: &Sandbox, path: &str, from: &str, to: &str) {
    let text = sandbox.read(path);
    assert!(text.contains(from), "{from:?} is not in\n{text}");
    sandbox.write(path, text.replacen(from, to, 1));
}
