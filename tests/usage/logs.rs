//! Transcripts as the agents write them, and what a report makes of them.

use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::tower::Tower;

pub(crate) const TIME: &str = "2026-05-04T10:00:00.000Z";

/// A machine that knows the price of `test-model`: $2 for input and $10 for output.
pub(crate) fn machine() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("~/autopilot/config.yaml", "prices:\n  test-model: { input: 2, output: 10 }\n");
    sandbox
}

/// A tower, and a machine that uses it as `dev`.
pub(crate) fn on_tower() -> (Tower, Sandbox) {
    let sandbox = machine();
    let tower = Tower::start(&sandbox);
    let client = tower.client(&sandbox, &tower.user("dev", "member"));
    (tower, client)
}

/// Runs `test` on local files, and then on a tower.
pub(crate) fn in_both_modes(test: impl Fn(&Sandbox)) {
    test(&machine());
    let (_tower, client) = on_tower();
    test(&client);
}

/// A line of Claude Code's transcript, from the sandbox's working folder.
pub(crate) fn reply(sandbox: &Sandbox, id: &str, input: u64, output: u64) -> Value {
    json!({"type": "assistant", "timestamp": TIME, "cwd": sandbox.project, "isSidechain": false,
        "message": {"id": id, "model": "test-model", "content": [{"type": "text", "text": "canary-91"}],
            "usage": {"input_tokens": input, "output_tokens": output}}})
}

/// `line` with the value at `path`, such as `message/model`, set.
pub(crate) fn with(mut line: Value, path: &str, value: impl Into<Value>) -> Value {
    *path.split('/').fold(&mut line, |line, key| &mut line[key]) = value.into();
    line
}

pub(crate) fn jsonl(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

/// Adds `text` to a file below Claude Code's folder for one project.
pub(crate) fn append_text(sandbox: &Sandbox, name: &str, text: &str) -> PathBuf {
    let path = sandbox.path(&format!("~/.claude/projects/app/{name}.jsonl"));
    std::fs::create_dir_all(path.parent().expect("a folder")).expect("a new folder");
    let file = std::fs::File::options().create(true).append(true).open(&path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).expect("the text is written");
    path
}

pub(crate) fn append(sandbox: &Sandbox, name: &str, lines: &[Value]) -> PathBuf {
    append_text(sandbox, name, &jsonl(lines))
}

/// Records, input tokens, output tokens and micro-dollars.
pub(crate) fn sums(totals: &Value) -> [u64; 4] {
    let cost: autopilot_core::Money =
        serde_json::from_value(totals["cost"].clone()).expect("a cost");
    let count = |key: &str| totals[key].as_u64().expect("a count");
    [count("records"), count("input_tokens"), count("output_tokens"), cost.micros()]
}

#[track_caller]
pub(crate) fn total(sandbox: &Sandbox) -> [u64; 4] {
    sums(&sandbox.json(&["cost", "report"])["total"])
}

/// Each row of a report, with its [`sums`].
#[track_caller]
pub(crate) fn rows(sandbox: &Sandbox, args: &[&str]) -> Vec<(String, [u64; 4])> {
    let report = sandbox.json(&[&["cost", "report"], args].concat());
    let rows = report["rows"].as_array().expect("rows").iter();
    rows.map(|row| (row["key"].as_str().expect("a key").to_owned(), sums(row))).collect()
}

/// Imports, checks that importing again changes nothing, and gives the project's total.
#[track_caller]
pub(crate) fn import(sandbox: &Sandbox) -> [u64; 4] {
    sandbox.json(&["cost", "import"]);
    let first = total(sandbox);
    assert_eq!(sandbox.json(&["cost", "import"])["imported"], 0);
    assert_eq!(total(sandbox), first);
    first
}
