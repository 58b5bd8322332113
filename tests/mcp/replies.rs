//! Answers that the protocol allows another server to give, and that ours never does.

use serde_json::{Value, json};

use super::patient;
use super::stand_in::StandIn;
use crate::support::{Outcome, Sandbox};

const EVENTS: &str = "200 OK\r\ncontent-type: text/event-stream";

fn response(request: &Value, result: &Value) -> String {
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }).to_string()
}

/// Loads a checkpoint from a server of `revision`. `load` answers that call, and any `GET` after it.
fn load_from(
    revision: &'static str,
    mut load: impl FnMut(&str, &Value) -> (&'static str, String) + Send + 'static,
) -> Outcome {
    let mut last = Value::Null;
    let server = StandIn::answering(move |head, request| {
        let result = match (request["method"].as_str(), request["params"]["name"].as_str()) {
            (Some("initialize"), _) => json!({ "protocolVersion": revision }),
            (Some("tools/list"), _) => {
                json!({ "tools": [{ "name": "project_lookup" }, { "name": "checkpoint_load" }] })
            }
            (_, Some("project_lookup")) => {
                json!({ "structuredContent": { "project_id": "0190b1c2-0000-7000-8000-000000000001" } })
            }
            (Some("notifications/initialized"), _) => {
                return ("202 Accepted".into(), String::new());
            }
            (method, _) => {
                if method.is_some() {
                    last = request;
                }
                let (status, body) = load(head, &last);
                return (status.into(), body);
            }
        };
        ("200 OK".into(), response(&request, &result))
    });
    patient(&Sandbox::new()).with_env("AUTOPILOT_URL", &server.url).run(&[
        "--json",
        "checkpoint",
        "load",
    ])
}

#[test]
fn a_stream_that_ends_early_is_resumed_from_its_last_whole_event() {
    let loaded = load_from("2025-11-25", |head, call| {
        let result = json!({ "structuredContent": { "state": { "task": "03.2" } } });
        match head.lines().find_map(|line| line.strip_prefix("last-event-id: ")) {
            None => (EVENTS, "id: a\nretry: 10\ndata:\n\n".into()),
            Some("a") => (EVENTS, "id: b\ndata:\n\nid: c\ndata: {\"cut\n".into()),
            Some("b") => (EVENTS, format!("id: c\ndata: {}\n\n", response(call, &result))),
            Some(_) => ("400 Bad Request", String::new()),
        }
    });
    assert_eq!(loaded.ok().json()["state"]["task"], "03.2");
}

#[test]
fn a_call_whose_stream_cant_be_resumed_is_not_sent_again() {
    let mut calls = 0;
    let loaded = load_from("2025-11-25", move |head, _| {
        calls += usize::from(head.starts_with("POST"));
        match (head.starts_with("GET"), calls) {
            (true, _) => ("404 Not Found", String::new()),
            (false, 1) => (EVENTS, "id: a\ndata:\n\n".into()),
            (false, _) => ("403 Forbidden", String::new()),
        }
    });
    loaded.fails(3, "closed before the reply");
}

#[test]
fn a_result_that_asks_for_more_does_not_pass_for_no_checkpoint() {
    let result = json!({ "resultType": "input_required", "requestState": "later" });
    load_from("2025-11-25", move |_, call| ("200 OK", response(call, &result)))
        .fails(1, "`checkpoint_load` gave no result, but `input_required`");
}

#[test]
fn a_revision_that_the_client_doesnt_speak_ends_the_handshake() {
    load_from("2031-01-01", |_, _| ("500 Internal Server Error", String::new()))
        .fails(1, "the server speaks MCP revision `2031-01-01`");
}
