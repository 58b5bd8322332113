//! The official clients use every state tool, and check each result against its schema.

use serde_json::{Value, json};

use super::{failure, patient};
use crate::support::Sandbox;
use crate::support::clients::{Client, Sdk};
use crate::support::tower::Tower;

/// `project` is the `project_id` to pass, or null to rely on the default.
fn fly(client: &mut Client, project: &Value) {
    let tools = client.tools();
    assert!(
        tools
            .iter()
            .any(|tool| tool["name"] == "checkpoint_save" && tool["outputSchema"].is_object())
    );
    let mut ok = |tool: &str, mut arguments: Value| {
        if !project.is_null() {
            arguments["project_id"] = project.clone();
        }
        client.ok(tool, arguments)
    };
    assert_eq!(ok("checkpoint_load", json!({}))["state"], Value::Null);
    let flight = ok("execution_start", json!({}))["execution_id"].clone();

    let state = json!({ "phase": "03-api", "task": "03.2", "todos": ["añ€𝄞\n## Blockers"], "own": { "n": [1, null] } });
    let saved = ok("checkpoint_save", json!({ "state": state, "name": "paging", "hold": true }));
    let loaded = ok("checkpoint_load", json!({}));
    assert_eq!((&loaded["state"], &loaded["checkpoint_id"]), (&state, &saved["checkpoint_id"]));
    assert_eq!(ok("checkpoint_list", json!({}))["checkpoints"][0]["name"], "paging");

    ok(
        "progress_update",
        json!({ "phase": "03-api", "task": "03.2", "status": "completed", "message": "first" }),
    );
    ok("activity_log", json!({ "message": "second" }));
    let newest = ok("activity_list", json!({ "limit": 1, "since": "1h" }));
    let older = ok("activity_list", json!({ "cursor": newest["next_cursor"] }));
    assert_eq!(
        [&older["entries"][0]["message"], &newest["entries"][0]["message"]],
        ["first", "second"]
    );

    ok("cost_record", json!({ "model": "nova-9", "input_tokens": 900, "output_tokens": 90 }));
    ok(
        "cost_record",
        json!({ "model": "nova-9", "input_tokens": 100, "output_tokens": 10, "cost": 0.25 }),
    );
    let total = &ok("cost_report", json!({ "by": "day" }))["total"];
    assert_eq!(
        json!([total["input_tokens"], total["cost"], total["unpriced_records"]]),
        json!([1000, 0.25, 1])
    );

    let status = ok("project_status", json!({}));
    assert_eq!((&status["state"], &status["tasks"][0]["status"]), (&state, &json!("completed")));
    assert_eq!(ok("execution_finish", json!({ "status": "completed" }))["execution_id"], flight);

    let refused = client.call("checkpoint_save", json!({ "state": [] }));
    assert!(failure(&refused, "invalid").contains("a state must be a JSON object"));
    assert_eq!(client.call("no_such_tool", json!({}))["error"]["code"], -32602);
}

fn over_stdio(sdk: Sdk) {
    let sandbox = Sandbox::new();
    fly(&mut Client::stdio(sdk, &sandbox, &["mcp"]), &Value::Null);
    assert_eq!(sandbox.json(&["checkpoint", "load"])["state"]["task"], "03.2");
}

fn over_http(sdk: Sdk) {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    let mut client = Client::http(sdk, &sandbox, &format!("{}/mcp", tower.url), &tower.admin_token);
    let project = client.ok("project_register", json!({ "name": "app", "path": sandbox.project }));
    assert_eq!(client.ok("project_lookup", json!({ "path": sandbox.project })), project);
    fly(&mut client, &project["project_id"]);
    let loaded = patient(&tower.client(&sandbox, &tower.admin_token)).json(&["checkpoint", "load"]);
    assert_eq!(loaded["state"]["task"], "03.2");
}

#[test]
fn typescript_1_over_stdio() {
    over_stdio(Sdk::TypeScript1);
}

#[test]
fn typescript_2_over_stdio() {
    over_stdio(Sdk::TypeScript2);
}

#[test]
fn python_over_stdio() {
    over_stdio(Sdk::Python);
}

#[test]
fn typescript_1_over_http() {
    over_http(Sdk::TypeScript1);
}

#[test]
fn typescript_2_over_http() {
    over_http(Sdk::TypeScript2);
}

#[test]
fn python_over_http() {
    over_http(Sdk::Python);
}

#[test]
fn stdio_in_front_of_a_tower_writes_nothing_into_the_project() {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    let machine = patient(&sandbox).with_env("AUTOPILOT_TOKEN", &tower.admin_token);
    fly(
        &mut Client::stdio(Sdk::TypeScript1, &machine, &["mcp", "--tower", &tower.url]),
        &Value::Null,
    );
    assert!(!sandbox.path(".autopilot").exists());
}

#[test]
fn a_running_server_follows_a_branch_switch() {
    let sandbox = Sandbox::new();
    sandbox.git_init();
    let mut client = Client::stdio(Sdk::TypeScript2, &sandbox, &["mcp"]);
    client.ok("checkpoint_save", json!({ "state": {}, "task": "on main" }));
    sandbox.git(&["switch", "--quiet", "--create", "search"]);
    client.ok("checkpoint_save", json!({ "state": {}, "task": "on search" }));
    assert_eq!(client.ok("checkpoint_load", json!({}))["lane"], "search");

    sandbox.git(&["switch", "--quiet", "main"]);
    let loaded = client.ok("checkpoint_load", json!({}));
    assert_eq!([&loaded["lane"], &loaded["state"]["task"]], ["main", "on main"]);
    assert_eq!(loaded["commit"], sandbox.git(&["rev-parse", "HEAD"]).trim());
}

#[test]
fn a_server_starts_while_its_tower_is_down_and_works_once_it_is_back() {
    let sandbox = Sandbox::new();
    let mut tower = Tower::start(&sandbox);
    tower.kill();
    let mut client = Client::stdio(
        Sdk::TypeScript1,
        &patient(&tower.client(&sandbox, &tower.admin_token)),
        &["mcp"],
    );
    assert!(!client.tools().is_empty());
    for (tool, arguments) in
        [("checkpoint_load", json!({})), ("activity_log", json!({ "message": "early" }))]
    {
        let result = client.call(tool, arguments);
        let text = failure(&result, "unreachable");
        assert!(text.starts_with("Control Tower MCP unavailable."), "{text}");
        assert!(
            text.contains(&format!("connection refused ({}/mcp, from AUTOPILOT_URL)", tower.url)),
            "{text}"
        );
    }
    assert!(!sandbox.path(".autopilot").exists());

    tower.restart();
    client.ok("activity_log", json!({ "message": "late" }));
    assert_eq!(client.ok("activity_list", json!({}))["entries"][0]["message"], "late");
}

#[test]
fn a_message_over_the_limit_is_refused_under_its_own_id() {
    let mut client = Client::stdio(Sdk::TypeScript1, &Sandbox::new(), &["mcp"]);
    let refused = client.call("activity_log", json!({ "message": "x".repeat(9 << 20) }));
    assert!(refused["error"]["message"].as_str().unwrap().contains("at most 8 MiB"), "{refused}");
    client.ok("activity_log", json!({ "message": "small" }));
}
