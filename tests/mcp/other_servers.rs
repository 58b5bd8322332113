//! Our client against servers that others built, with the official SDKs or with none.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::{SAVE, failure, patient, with_entry};
use crate::support::Sandbox;
use crate::support::clients::{self, Client, Sdk, node, python, script};
use crate::support::tower::HTTP;

struct Server {
    child: Child,
    url: String,
}

impl Server {
    fn start(sandbox: &Sandbox, mut program: Command, file: &str) -> Self {
        Self::of(program.arg(script(file)).arg("http").arg(sandbox.path("~/calls.json")))
    }

    fn of(program: &mut Command) -> Self {
        let mut child = program.stdout(Stdio::piped()).spawn().expect("the server starts");
        let port = BufReader::new(child.stdout.take().expect("a pipe"))
            .lines()
            .next()
            .and_then(Result::ok);
        Self { child, url: format!("http://127.0.0.1:{}", port.expect("a port")) }
    }

    fn client(&self, sandbox: &Sandbox) -> Sandbox {
        patient(sandbox).with_env("AUTOPILOT_URL", &self.url)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

fn over_stdio(sandbox: &Sandbox, without: &str) -> Sandbox {
    let args = json!([script("basic-server.mjs"), "stdio", sandbox.path("~/calls.json"), without]);
    let env = json!({ "AUTOPILOT_TEST_TOOLS": clients::tools() });
    with_entry(
        &patient(sandbox),
        json!({ "command": clients::node_path(), "args": args, "env": env }),
    )
}

fn saves_loads_and_records(machine: &Sandbox) {
    let saved = machine.json(&SAVE);
    let loaded = machine.json(&["checkpoint", "load"]);
    assert_eq!(
        (&loaded["checkpoint_id"], &loaded["state"]["task"]),
        (&saved["id"], &json!("03.2"))
    );
    assert!(
        machine
            .run(&["cockpit"])
            .ok()
            .stdout
            .contains("Checkpoint loaded: Phase 03-api, Task 03.2")
    );
    machine
        .run(&["progress", "--phase", "03-api", "--task", "03.2", "--status", "completed", "paged"])
        .ok();
    machine.run(&["activity", "reviewed"]).ok();
    machine
        .run(&[
            "cost",
            "record",
            "--model",
            "m",
            "--input-tokens",
            "10",
            "--output-tokens",
            "2",
            "--cost",
            "0.5",
        ])
        .ok();
    machine.run(&["log"]).fails(7, "no `activity_list` tool");

    let calls: Vec<Value> = serde_json::from_str(&machine.read("~/calls.json")).expect("a list");
    let once =
        |tool: &str| match calls.iter().filter(|call| call["tool"] == tool).collect::<Vec<_>>()[..]
        {
            [call] => &call["args"],
            _ => panic!("{tool} wasn't called once: {calls:#?}"),
        };
    assert_eq!(once("project_register")["name"], "project");
    assert_eq!(once("checkpoint_save")["phase"], "03-api");
    assert_eq!(once("progress_update")["status"], "completed");
    assert_eq!(once("activity_log")["message"], "reviewed");
    assert_eq!(once("cost_record")["cost"], 0.5);
    assert!(!machine.path(".autopilot").exists());
}

#[test]
fn a_typescript_server_over_http() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, node(&sandbox), "basic-server.mjs");
    saves_loads_and_records(&server.client(&sandbox));
}

#[test]
fn a_python_server_over_http() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, python(&sandbox), "basic_server.py");
    saves_loads_and_records(&server.client(&sandbox));
}

#[test]
fn a_typescript_server_over_stdio() {
    saves_loads_and_records(&over_stdio(&Sandbox::new(), ""));
}

#[test]
fn a_session_that_the_server_has_lost_is_started_again() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, node(&sandbox), "basic-server.mjs");
    let mut client = Client::stdio(Sdk::TypeScript1, &server.client(&sandbox), &["mcp"]);
    client.ok("checkpoint_save", json!({ "state": { "task": "01.1" } }));
    HTTP.post(format!("{}/forget", server.url)).send().unwrap();
    assert_eq!(client.ok("checkpoint_load", json!({}))["state"]["task"], "01.1");
    failure(&client.call("cost_report", json!({})), "missing_tool");
}

#[test]
fn a_server_that_replaces_our_tower_gets_a_handshake() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, node(&sandbox), "basic-server.mjs");
    let machine = server.client(&sandbox);
    machine.run(&SAVE).ok();
    let cache =
        sandbox.path("~/autopilot/towers").read_dir().unwrap().next().unwrap().unwrap().path();
    let known = std::fs::read_to_string(&cache).unwrap();
    assert!(known.contains(r#""ours":false"#));
    std::fs::write(&cache, known.replace(r#""ours":false"#, r#""ours":true"#)).unwrap();
    assert_eq!(machine.json(&["checkpoint", "load"])["state"]["task"], "03.2");
}

#[test]
fn a_missing_tool_is_no_outage() {
    let failed = over_stdio(&Sandbox::new(), "checkpoint_save")
        .run(&SAVE)
        .fails(7, "the server has no `checkpoint_save` tool");
    assert!(!failed.stderr.contains("unavailable"), "{failed}");
}

#[test]
fn servers_of_older_revisions_work_and_are_left_with_no_session() {
    let manners: [&[&str]; 4] =
        [&[], &["events"], &["sessions"], &["events", "sessions", "strict"]];
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18"] {
        for options in manners {
            let sandbox = Sandbox::new();
            let mut program = python(&sandbox);
            let server = Server::of(
                program.arg(script("older_server.py")).args(["http", revision]).args(options),
            );
            let machine = server.client(&sandbox);
            let saved = machine.json(&SAVE);
            assert_eq!(machine.json(&["checkpoint", "load"])["state"]["task"], "03.2");
            assert_eq!(machine.json(&["checkpoint", "list"])["checkpoints"][0]["id"], saved["id"]);
            assert_eq!(machine.json(&["log"])["entries"][0]["message"], "reviewed");
            let open = HTTP.get(&server.url).send().unwrap().text().unwrap();
            assert_eq!(open, "0", "{revision} {options:?}");
        }
    }
}

#[test]
fn a_program_gets_to_save_its_work_before_it_is_ended() {
    let sandbox = Sandbox::new();
    let args = json!(["-S", script("older_server.py"), "stdio", "2024-11-05", "strict"]);
    with_entry(&patient(&sandbox), json!({ "command": "python3", "args": args })).run(&SAVE).ok();
    assert!(sandbox.read("~/kept.json").contains("03.2"));
}
