//! Clients that speak only the plain polling protocol.

use serde_json::{Value, json};

use super::deploy::on_both_deployments;
use super::plain_client::{PlainClient, SIMPLE, assert_says};
use crate::bridge::rig::{Rig, Setup};
use crate::support::Sandbox;
use crate::support::tower::HTTP;

const FIND: &str = "bridge--notes--find";

on_both_deployments!(
    a_plain_client_serves_calls,
    a_plain_client_registers_once_for_all_restarts,
    a_call_whose_result_cant_come_ends_early
);

fn a_plain_client_serves_calls(setup: Setup) {
    let rig = Rig::new(setup);
    let client = PlainClient::new(&rig, &rig.token);
    assert_eq!(
        client.get("/api/user/bridge"),
        json!({ "status": "never_connected", "tools": [], "lastSeen": null })
    );
    assert_eq!(
        client.register(&["find"]),
        json!({ "success": true, "message": "Registered 1 tools" })
    );
    assert_eq!(client.post(json!({ "type": "heartbeat" })), json!({ "success": true }));
    let status = client.get("/api/user/bridge");
    assert_eq!(
        (&status["status"], &status["clientOS"], &status["toolCount"]),
        (&json!("connected"), &json!("linux"), &json!(1))
    );
    assert_eq!(
        (&status["servers"][0]["name"], &status["servers"][0]["tools"]),
        (&json!("My notes"), &json!(["find"]))
    );

    let caller = rig.caller();
    let schema = json!({ "type": "object", "properties": { "q": { "type": "string" } } });
    assert_eq!(
        caller.list()["tools"],
        json!([{ "name": FIND, "description": "Find a note", "inputSchema": schema }])
    );

    let (reply, call) = (caller.call(FIND, json!({ "q": "tax" })), client.next_call());
    assert_eq!(
        (&call["serverId"], &call["toolName"], &call["args"]),
        (&json!("notes"), &json!("find"), &json!({ "q": "tax" }))
    );
    client.answer(&call, "2 notes");
    client.answer(&call, "again");
    assert_eq!(reply.text(), "2 notes");

    let (reply, call) = (caller.send(2, "tools/call", json!({ "name": FIND })), client.next_call());
    assert_eq!(call["args"], json!({}));
    client.post(json!({ "type": "result", "callId": call["callId"], "result": { "count": 2 } }));
    assert_eq!(reply.text(), r#"{"count":2}"#);

    let (reply, call) = (caller.call(FIND, json!({})), client.next_call());
    let error = json!({ "code": "EXECUTION_FAILED", "message": "Server notes not connected" });
    client.post(json!({ "type": "tool_result", "callId": call["callId"], "error": error }));
    assert_eq!(reply.error(), "Error: Server notes not connected");

    let (reply, _taken) = (caller.call(FIND, json!({})), client.next_call());
    client.leave();
    assert_says(&reply.error(), &["outcome is unknown"]);
    client.post(json!({ "type": "heartbeat" }));
    assert_eq!(rig.seen_as(), "disconnected");
    assert!(caller.names().is_empty());
    assert_says(&caller.call(FIND, json!({})).error(), &["is not connected", "didn't run"]);
}

fn a_plain_client_registers_once_for_all_restarts(setup: Setup) {
    let mut rig = Rig::new(setup);
    let client = PlainClient::registered(&rig, &["find"]);
    rig.restart_tower();
    assert_eq!(rig.seen_as(), "stale");
    client.post(json!({ "type": "heartbeat" }));
    let caller = rig.caller();
    caller.wait_for_tools(1);
    let reply = caller.call(FIND, json!({}));
    client.answer(&client.next_call(), "still here");
    assert_eq!(reply.text(), "still here");
}

fn a_call_whose_result_cant_come_ends_early(setup: Setup) {
    let settings = "[relay]\nmax_message_bytes = 1000\nreconnect_grace_ms = 100";
    let rig = Rig::with(setup, &Sandbox::new(), settings);
    let (client, caller) = (PlainClient::registered(&rig, &["find"]), rig.caller());

    let (reply, call) = (caller.call(FIND, json!({})), client.next_call());
    let large =
        json!({ "callId": call["callId"], "result": "x".repeat(70_000), "type": "tool_result" });
    // The tower may hang up before all of it is sent.
    drop(
        HTTP.post(format!("{}/api/bridge", rig.deployment.laptop_url))
            .bearer_auth(&rig.token)
            .json(&large)
            .send(),
    );
    assert_says(&reply.error(), &["the call ran", "1000 bytes"]);

    let (reply, _taken_before_a_crash) = (caller.call(FIND, json!({})), client.next_call());
    client.register(&["find"]);
    assert_says(&reply.error(), &["outcome is unknown"]);
    let reply = caller.call(FIND, json!({}));
    client.answer(&client.next_call(), "back");
    assert_eq!(reply.text(), "back");
}

#[test]
fn each_key_is_a_laptop_of_its_own() {
    let rig = Rig::new(SIMPLE);
    let first = PlainClient::registered(&rig, &["find"]);
    let second = PlainClient::new(&rig, &rig.tower().token("dev", &["bridge:connect"]));
    second.register(&["file"]);
    let caller = rig.caller();
    assert_eq!(caller.names(), [FIND, "bridge--notes--file"]);
    first.leave();
    let reply = caller.call("bridge--notes--file", json!({}));
    second.answer(&second.next_call(), "filed");
    assert_eq!(reply.text(), "filed");
    for path in ["/api/user/bridge", "/api/collections", "/api/mcp/dev/all/http"] {
        assert_eq!(second.send("GET", path, Value::Null).0, 403, "{path}");
    }
}

#[test]
fn a_call_that_timed_out_is_never_handed_out() {
    let rig = Rig::with(SIMPLE, &Sandbox::new(), "[relay]\ncall_timeout_ms = 200");
    let client = PlainClient::registered(&rig, &["find"]);
    assert_says(&rig.caller().call(FIND, json!({})).error(), &["timed out", "didn't run"]);
    assert!(client.poll().is_empty());
}

#[test]
fn mistakes_get_a_4xx_that_names_them() {
    let rig = Rig::new(SIMPLE);
    let client = PlainClient::new(&rig, &rig.token);
    let refused = |client: &PlainClient, method, body, status, cause| {
        let (got, reply) = client.send(method, "/api/bridge", body);
        assert_eq!((got, reply.get("success")), (status, None), "{reply}");
        assert_says(reply["error"].as_str().expect("a text"), &[cause]);
    };
    refused(&client, "GET", Value::Null, 409, "register first");
    refused(&client, "POST", json!({ "type": "other" }), 400, "Invalid type");
    refused(&client, "POST", json!("text"), 400, "expected a message");
    refused(&client, "POST", json!({ "type": "tool_result" }), 400, "callId");
    let register = |tool| json!({ "type": "register", "tools": [tool] });
    refused(&client, "POST", register(json!({ "serverId": "a", "name": "" })), 400, "`name`");
    refused(
        &client,
        "POST",
        register(json!({ "serverId": "a", "name": "b", "inputSchema": 5 })),
        400,
        "JSON object",
    );
    let grants = vec![json!({ "user": "lead", "server": "a" }); 10_001];
    refused(&client, "POST", json!({ "type": "register", "grants": grants }), 400, "10000 grants");
    refused(&PlainClient::new(&rig, "unknown"), "GET", Value::Null, 401, "token");
    refused(
        &PlainClient::new(&rig, &rig.tower().token("dev", &[])),
        "GET",
        Value::Null,
        403,
        "bridge:connect",
    );
    assert_eq!(rig.seen_as(), "never_connected");
}
