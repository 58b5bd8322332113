//! Runs on a tower.

use serde_json::{Value, json};

use super::{Run, decision, init_arguments, local, silent, started};
use crate::support::Sandbox;
use crate::support::clients::{Client, Sdk};
use crate::support::postgres::Postgres;
use crate::support::tower::Tower;

/// What a tower has of a run.
pub(crate) struct Held {
    pub(crate) summary: Value,
    pub(crate) lines: Vec<Value>,
    pub(crate) state: Value,
}

/// A tool's whole result, by one plain request.
pub(crate) fn call(tower: &Tower, token: &str, tool: &str, arguments: Value) -> Value {
    let params = json!({ "name": tool, "arguments": arguments });
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let request = tower
        .request("POST", "/mcp", token)
        .header("accept", "application/json, text/event-stream");
    let mut reply: Value =
        request.json(&body).send().and_then(|reply| reply.json()).expect("a JSON reply");
    reply["result"].take()
}

#[track_caller]
pub(crate) fn held(tower: &Tower, token: &str, dir: &str) -> Held {
    let ask = |tool, arguments| {
        let mut result = call(tower, token, tool, arguments);
        assert!(result["isError"] != true, "{result}");
        result["structuredContent"].take()
    };
    let state = ask("get_run_state", json!({ "runDir": dir }));
    let name = json!({ "projectSlug": state["projectSlug"], "ticketId": state["ticketId"], "runId": state["runId"] });
    let mut run = ask("run_load", json!({ "run": { "name": name } }));
    let parse =
        |line: &Value| serde_json::from_str(line["text"].as_str().expect("text")).expect("JSON");
    let lines = run["lines"].as_array().expect("lines").iter().map(parse).collect();
    Held { summary: run["summary"].take(), lines, state }
}

fn survives_a_kill_in_mid_run(sandbox: &Sandbox, mut tower: Tower) {
    let token = tower.user("dev", "member");
    let run = Run::start(&tower.client(sandbox, &token), &["--ticket", "41"]);
    run.emit_all([
        started("planning"),
        json!({ "event": "waiting_for_input", "reason": "idle_prompt" }),
    ]);
    let summary = held(&tower, &token, &run.dir).summary;
    assert_eq!(
        (&summary["phase"], &summary["waitingForInput"]),
        (&json!("planning"), &json!("idle_prompt"))
    );

    tower.kill();
    run.write("01_coder_change-summary.md", "Done");
    let calls = [
        run.emit(started("implementation")),
        run.emit(decision("review")),
        run.artifact("01_coder_change-summary.md"),
        run.complete("completed"),
    ];
    for outcome in calls {
        let outcome = outcome.fails(0, "waits in the outbox");
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    }
    run.sandbox.run(&["run", "state", &run.dir]).fails(0, "the tower was not read");
    run.sandbox.run(&["sync"]).fails(3, "4 still in the outbox");

    tower.restart();
    for sent in [4, 0] {
        let synced = run.sandbox.json(&["sync"]);
        assert_eq!((&synced["sent"], &synced["pending"]), (&json!(sent), &json!(0)));
    }
    let held = held(&tower, &token, &run.dir);
    assert_eq!((held.lines, held.state), (run.log(), run.state()));
    let facts =
        ["status", "phase", "waitingForInput", "events", "late"].map(|key| &held.summary[key]);
    assert_eq!(json!(facts), json!(["completed", "implementation", null, 7, false]));

    let direct = || {
        call(&tower, &token, "init_run", init_arguments(sandbox))["structuredContent"]["runDir"]
            .take()
    };
    let (first, second) = (direct(), direct());
    assert_ne!(first, second);
    let waiting = json!({ "runDir": first, "event": { "event": "waiting_for_input", "reason": "idle_prompt" } });
    assert_eq!(
        call(&tower, &token, "emit_event", waiting)["structuredContent"],
        json!({ "success": true })
    );
    let list = |filter| call(&tower, &token, "run_list", filter)["structuredContent"].take();
    let count = |filter| list(filter)["items"].as_array().map(Vec::len);
    assert_eq!(count(json!({ "waiting": true })), Some(1));
    assert_eq!(count(json!({ "status": "in_progress", "own_direct": true })), Some(2));
    assert_eq!(count(json!({ "project_id": held.summary["projectId"] })), Some(3));
    let rest = list(json!({ "cursor": list(json!({ "limit": 2 }))["next_cursor"] }));
    assert_eq!((&rest["items"], &rest["next_cursor"]), (&json!([held.summary]), &Value::Null));
}

#[test]
fn a_tower_killed_in_mid_run_gives_warnings_and_catches_up_on_sqlite() {
    let sandbox = Sandbox::new();
    survives_a_kill_in_mid_run(&sandbox, Tower::start(&sandbox));
}

#[test]
fn a_tower_killed_in_mid_run_gives_warnings_and_catches_up_on_postgres() {
    let (sandbox, postgres) = (Sandbox::new(), Postgres::start());
    survives_a_kill_in_mid_run(
        &sandbox,
        Tower::start_with(&sandbox, &["--database", &postgres.url]),
    );
}

#[test]
fn a_run_started_on_the_tower_gets_its_folder_from_run_state_and_sync() {
    let (tower_home, sandbox) = (Sandbox::new(), Sandbox::new());
    let tower = Tower::start(&tower_home);
    let client = tower.client(&sandbox, &tower.admin_token);
    let mut agent =
        Client::http(Sdk::TypeScript1, &sandbox, &format!("{}/mcp", tower.url), &tower.admin_token);
    agent.tools();
    let begun = agent.ok("init_run", init_arguments(&sandbox));
    let named = format!("~/.ai/projects/notes/tickets/41/{}", begun["runId"].as_str().unwrap());
    assert_eq!((&begun["runDir"], &begun["folderWritten"]), (&json!(named), &json!(false)));
    assert!(begun["warning"].as_str().unwrap().contains("was not written"));
    assert!(!tower_home.path("~/.ai").exists() && !sandbox.path("~/.ai").exists());

    agent.ok("emit_event", json!({ "runDir": named, "event": started("planning") }));
    let state = client.json(&["run", "state", &named]);
    assert_eq!(state, agent.ok("get_run_state", json!({ "runDir": named })));

    let run =
        Run { sandbox: client, dir: sandbox.path(&named).display().to_string(), started: begun };
    agent.ok("emit_event", json!({ "runDir": named, "event": started("implementation") }));
    run.emit_all([decision("from the folder")]);
    agent.ok("complete_run", json!({ "runDir": named, "status": "failed", "reason": "Red" }));
    let late = agent.call("emit_event", json!({ "runDir": named, "event": started("review") }));
    assert_eq!(
        (&late["isError"], &late["structuredContent"]["success"]),
        (&json!(true), &json!(false))
    );
    let other = agent.ok("init_run", init_arguments(&sandbox));

    assert_eq!(run.sandbox.json(&["sync"])["runs_written"], 2);
    assert_eq!(run.sandbox.json(&["sync"])["runs_written"], 0);
    let offline = run.sandbox.json(&["run", "state", &run.dir, "--local"]);
    assert_eq!(offline, agent.ok("get_run_state", json!({ "runDir": named })));
    assert_eq!((run.log().len(), &offline["reason"]), (5, &json!("Red")));
    assert!(sandbox.path(other["runDir"].as_str().unwrap()).join("run-index.json").exists());
}

#[test]
fn teammates_may_read_a_run_but_not_add_to_it() {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    let run = Run::start(&tower.client(&sandbox, &tower.user("dev", "member")), &[]);
    let lead = tower.user("lead", "member");
    assert_eq!(held(&tower, &lead, &run.dir).summary["user"], "dev");
    let refused =
        call(&tower, &lead, "complete_run", json!({ "runDir": run.dir, "status": "failed" }));
    assert!(refused["structuredContent"]["error"].as_str().unwrap().contains("started by `dev`"));
}

#[test]
fn sync_carries_up_only_this_projects_local_runs() {
    let sandbox = Sandbox::new();
    let ours = Run::start(&sandbox, &["--local"]);
    ours.emit_all([started("planning")]);
    Run::start(&sandbox.in_folder("../other"), &["--local", "--slug", "project"]);
    let tower = Tower::start(&local());
    let client = tower.client(&sandbox, &tower.admin_token);
    assert_eq!(client.json(&["sync"])["sent"], 2);
    silent(client.run(&["run", "complete", &ours.dir, "--status", "completed"]));
    assert_eq!(held(&tower, &tower.admin_token, &ours.dir).lines, ours.log());
}

#[test]
fn an_event_that_never_reached_the_outbox_goes_up_with_the_next() {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    let run = Run::start(&tower.client(&sandbox, &tower.admin_token), &[]);
    // What a writer leaves that is killed between the log and the tower.
    let line =
        json!({ "t": "2026-04-02T08:15:30.120Z", "event": "phase_started", "phase": "planning" });
    run.write("run-log.jsonl", format!("{}{line}\n", run.read("run-log.jsonl")));
    run.emit_all([decision("next")]);
    assert_eq!(held(&tower, &tower.admin_token, &run.dir).lines, run.log());
}

#[test]
fn parallel_writers_leave_the_same_order_in_the_folder_and_on_the_tower() {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    let client = tower.client(&sandbox, &tower.admin_token).with_env("AUTOPILOT_TIMEOUT", 60);
    let run = &Run::start(&client, &[]);
    std::thread::scope(|scope| {
        for writer in 0..4 {
            scope.spawn(move || run.emit_all((0..10).map(|n| decision(format!("{writer}-{n}")))));
        }
    });
    let held = held(&tower, &tower.admin_token, &run.dir);
    assert_eq!((held.lines, &held.summary["events"]), (run.log(), &json!(41)));
}
