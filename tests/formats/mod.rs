//! What each release has stored must open in every later one.
//!
//! A folder beside this file holds what that release wrote, with its databases repacked in small
//! pages. Never change one: a release with a new format adds its own.

use std::path::Path;

use autopilot_store_local::ledger::Ledger;
use autopilot_store_local::sql;
use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::postgres::Postgres;
use crate::support::tower::Tower;

/// The folder that the fixtures were written in.
const WRITTEN_IN: &str = "/tmp/fixture";

const RUN: &str = "~/.ai/projects/app/tickets/41/20270103-153858Z";
const UNTRACKED_RUN: &str = "~/.ai/projects/app/tickets/42/20270103-153858Z-orchestrated";

/// A machine with a copy of the fixtures, working in a clone of their project.
fn machine() -> Sandbox {
    let sandbox = Sandbox::new().in_folder("../app");
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/formats/0.1.0");
    for entry in walkdir::WalkDir::new(&fixtures) {
        let from = entry.expect("a fixture").into_path();
        let to = sandbox.root.join(from.strip_prefix(&fixtures).expect("a path below"));
        let copied = if from.is_dir() {
            std::fs::create_dir_all(to)
        } else {
            std::fs::copy(from, to).map(drop)
        };
        copied.expect("the fixture is copied");
    }
    sandbox.git_init();
    sandbox.git(&["remote", "add", "origin", "https://example.com/team/app.git"]);
    sandbox
}

/// The stored token of the user `dev`, which only the fixtures' tower knows.
fn token(sandbox: &Sandbox) -> String {
    let logins: Value =
        serde_json::from_str(&sandbox.read("~/autopilot/logins.json")).expect("JSON");
    logins["logins"][0]["token"].as_str().expect("a token").to_owned()
}

/// Checks the records that were written both to the files and to the tower.
fn assert_flight_state(dev: &Sandbox) {
    let state = json!({
        "phase": "03-api", "task": "03.2", "decisions": ["Cap is $1,200"],
        "todos": ["Page the list"], "blockers": ["No test data"], "next": "Add cursors",
    });
    assert_eq!(dev.json(&["checkpoint", "load"])["state"], state);
    let listed = dev.json(&["checkpoint", "list"])["checkpoints"].take();
    assert_eq!(listed.as_array().map(Vec::len), Some(2), "{listed}");
    let log = dev.json(&["log"])["entries"].take();
    assert_eq!(
        [&log[0]["status"], &log[0]["message"], &log[1]["message"], &log[2]],
        [&json!("completed"), &json!("Routes are in"), &json!("Chose cursors: añ€𝄞"), &Value::Null]
    );
    let spent = dev.json(&["cost", "report", "--since", "2026-03-10T09:49:00Z"])["total"].take();
    assert_eq!([&spent["input_tokens"], &spent["cost"]], [&json!(1000), &json!(0.4)]);
    dev.run(&["checkpoint", "save", "--phase", "04", "--task", "04.1"]).ok();
    assert_eq!(dev.json(&["checkpoint", "load"])["state"]["task"], "04.1");
}

fn assert_tower(sandbox: &Sandbox, database: &str) {
    let tower = Tower::start_with(sandbox, &["--database", database]);
    let dev = tower.client(sandbox, &token(sandbox));
    assert!(dev.run(&["collection", "list"]).ok().stdout.contains("notes"));
    assert_flight_state(&dev);
}

#[test]
fn state_files_and_the_ledger_open() {
    let sandbox = machine();
    let spent = sandbox.json(&["cost", "report"])["total"].take();
    assert_eq!([&spent["input_tokens"], &spent["unpriced_records"]], [10_000, 1]);
    assert_flight_state(&sandbox);
}

#[test]
fn the_outbox_is_replayed() {
    let sandbox = machine();
    // A queued run names its folders, which are elsewhere now.
    let relocate = sql!(
        "UPDATE outbox SET root = replace(root, $1, $2), subject = replace(subject, $1, $2), payload = replace(payload, $1, $2)",
        WRITTEN_IN,
        sandbox.root.to_str()
    );
    Ledger::open(&sandbox.path("~/autopilot")).unwrap().write(vec![relocate]).unwrap();
    std::fs::create_dir_all(sandbox.path(UNTRACKED_RUN)).unwrap();
    let tower = Tower::start(&sandbox);
    assert_eq!(tower.client(&sandbox, &tower.user("dev", "member")).json(&["sync"])["pending"], 0);
    assert!(sandbox.read(&format!("{UNTRACKED_RUN}/run-index.json")).contains("Add paging"));
}

#[test]
fn a_towers_database_opens() {
    assert_tower(&machine(), "../tower.db");
}

#[test]
fn a_backup_restores_into_both_databases() {
    let postgres = Postgres::start();
    for database in ["restored.db", &postgres.url] {
        let sandbox = machine();
        sandbox.run(&["admin", "restore", "../tower.backup", "--database", database]).ok();
        assert_tower(&sandbox, database);
    }
}

#[test]
fn a_run_folder_the_bridges_config_and_logins_open() {
    let sandbox = machine();
    let run = sandbox.json(&["--local", "run", "state", sandbox.path(RUN).to_str().unwrap()]);
    assert_eq!(
        [&run["task"], &run["status"], &run["phases"]["planning"]["status"]],
        ["Add search", "completed", "in_progress"]
    );
    let bridge = sandbox.json(&["bridge", "list"]);
    assert_eq!(
        [&bridge["servers"][0]["command"], &bridge["servers"][0]["args"][0]],
        ["notes-mcp", "--read-only"]
    );
    assert_eq!(bridge["grants"], json!([{ "user": "lead", "server": "notes" }]));
    assert!(sandbox.run(&["--json", "logout"]).ok().stdout.contains("127.0.0.1:38647"));
}

/// The same file, as a much later release would mark it.
fn from_the_future(mut bytes: Vec<u8>) -> Vec<u8> {
    if bytes.starts_with(b"SQLite") {
        // The last byte of `user_version`.
        bytes[63] = 91;
        return bytes;
    }
    let text =
        String::from_utf8(bytes).expect("text").replacen(r#""version": "#, r#""version":"#, 1);
    text.replacen(r#""version":"#, r#""version":9"#, 1).into_bytes()
}

#[test]
fn a_newer_version_of_each_is_refused_untouched() {
    let index = format!("{RUN}/run-index.json");
    for (file, command) in [
        (".autopilot/TRANSPONDER.md", "checkpoint save --phase 04 --task 04.1"),
        (".autopilot/progress.md", "activity more"),
        (".autopilot/token-usage.md", "cost record --model m --input-tokens 1 --output-tokens 1"),
        ("~/autopilot/ledger.db", "cost import"),
        ("../tower.db", "admin user add lead --database ../tower.db"),
        ("../tower.backup", "admin restore ../tower.backup"),
        (&index, "--local run complete RUN --status failed"),
        ("~/autopilot/bridge.json", "bridge add more -- more-mcp"),
        ("~/autopilot/logins.json", "logout"),
    ] {
        let sandbox = machine();
        let newer = from_the_future(std::fs::read(sandbox.path(file)).unwrap());
        let (path, run) = (sandbox.write(file, &newer), sandbox.path(RUN));
        let args =
            command.split(' ').map(|arg| if arg == "RUN" { run.to_str().unwrap() } else { arg });
        let refused = sandbox.run(&args.collect::<Vec<_>>());
        let says_upgrade = refused.stderr.to_lowercase().contains("upgrade autopilot");
        assert!(refused.code != 0 && says_upgrade, "{file}: {refused}");
        assert!(std::fs::read(path).unwrap() == newer, "{file} was changed");
    }
}
