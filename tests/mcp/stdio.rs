//! `autopilot mcp`, line by line.

use serde_json::{Value, json};

use super::{answers, call, failure, request};
use crate::support::Sandbox;

fn result(sandbox: &Sandbox, tool: &str, arguments: Value) -> Value {
    answers(sandbox, call(1, tool, arguments).to_string())[0]["result"].take()
}

#[test]
fn bad_arguments_are_named_and_change_nothing() {
    let sandbox = Sandbox::new();
    let cost = |input: Value, cost: Value| json!({ "model": "m", "input_tokens": input, "output_tokens": 1, "cost": cost });
    for (tool, arguments, cause) in [
        (
            "progress_update",
            json!({ "phase": "1", "task": "1", "status": "done", "message": "" }),
            "`done` is not a status",
        ),
        (
            "cost_record",
            cost(json!(-5), json!(1)),
            "`input_tokens`: invalid value: integer `-5`, expected a whole number",
        ),
        ("cost_record", cost(json!(u64::MAX), json!(1)), "more than one record may hold"),
        ("cost_record", cost(json!(1), json!("a lot")), "`cost`: invalid type"),
        ("checkpoint_save", json!({ "state": "text" }), "must be a JSON object"),
        ("checkpoint_save", json!({ "state": { "big": "x".repeat(1 << 20) } }), "at most 1 MiB"),
        ("checkpoint_save", json!({ "state": {}, "context_usage_pct": 140 }), "from 0 to 100"),
        ("checkpoint_load", json!({ "checkpoint_id": "latest" }), "ids are UUIDs"),
        ("activity_log", json!({}), "missing field `message`"),
        ("activity_list", json!({ "since": "03/10/2026" }), "is not a time"),
    ] {
        let result = result(&sandbox, tool, arguments);
        assert!(failure(&result, "invalid").contains(cause), "{result}");
    }
    assert!(!sandbox.path(".autopilot").exists());
}

#[test]
fn an_unknown_id_is_not_found() {
    let sandbox = Sandbox::new();
    let id = "0190b1c2-0000-7000-8000-000000000001";
    for (tool, arguments) in [
        ("activity_log", json!({ "project_id": id, "message": "lost" })),
        ("checkpoint_load", json!({ "checkpoint_id": id })),
        ("activity_log", json!({ "execution_id": id, "message": "lost" })),
        ("checkpoint_save", json!({ "execution_id": id, "state": {} })),
    ] {
        assert!(failure(&result(&sandbox, tool, arguments), "not_found").contains(id));
    }
}

#[test]
fn a_write_may_name_a_finished_flight_or_one_that_no_ledger_holds() {
    let (sandbox, homeless) = (Sandbox::new(), Sandbox::new());
    homeless.write("~/autopilot", "a file, where the data folder should be");
    for sandbox in [sandbox, homeless] {
        let mut flight = result(&sandbox, "execution_start", json!({}))["structuredContent"].take();
        let flight = flight["execution_id"].take();
        result(
            &sandbox,
            "execution_finish",
            json!({ "execution_id": flight, "status": "completed" }),
        );
        let written =
            result(&sandbox, "activity_log", json!({ "execution_id": flight, "message": "late" }));
        assert_eq!(written["structuredContent"]["duplicate"], false, "{written}");
    }
}

#[test]
fn a_misplaced_argument_is_not_dropped_in_silence() {
    let saved = result(
        &Sandbox::new(),
        "checkpoint_save",
        json!({ "state": {}, "decisions": ["Use cursors"] }),
    );
    assert!(saved["structuredContent"]["checkpoint_id"].is_string());
    assert_eq!(
        saved["content"][1]["text"],
        "Warning: `checkpoint_save` has no such argument, and ignored: decisions"
    );
}

#[test]
fn a_cost_without_an_amount_takes_the_configured_price() {
    let sandbox = Sandbox::new();
    sandbox.write(".autopilot/config.yaml", "prices:\n  test-model: { input: 2, output: 10 }\n");
    result(
        &sandbox,
        "cost_record",
        json!({ "model": "test-model", "input_tokens": 1000, "output_tokens": 300 }),
    );
    assert_eq!(
        result(&sandbox, "cost_report", json!({}))["structuredContent"]["total"]["cost"],
        0.005
    );
}

#[test]
fn each_bad_line_gets_an_error_and_the_next_is_served() {
    let ping = |id| request(id, "ping", json!({})).to_string();
    let huge = call(4, "activity_log", json!({ "message": "x".repeat(9 << 20) }));
    let lines = [
        format!("\u{feff}{}\r", ping(1)).into_bytes(),
        b"".into(),
        b"\xff\xfe not JSON".into(),
        br#"{"jsonrpc":"2.0","id":2,"method":"ping","params":7}"#.into(),
        request(3, "resources/list", json!({})).to_string().into(),
        huge.to_string().into(),
        format!("[{},{}]", ping(6), ping(7)).into(),
        ping(8).into(),
    ];
    let replies = answers(&Sandbox::new().with_env("AUTOPILOT_LOG", "trace"), lines.join(&b'\n'));
    let outline: Vec<_> =
        replies.iter().map(|reply| json!([reply["id"], reply["error"]["code"]])).collect();
    assert_eq!(
        json!(outline),
        json!([
            [1, null],
            [null, -32700],
            [2, -32600],
            [3, -32601],
            [4, -32600],
            [null, null],
            [8, null]
        ])
    );
    assert_eq!(replies[4]["error"]["message"], "a message may be at most 8 MiB");
    assert_eq!([&replies[5][0]["id"], &replies[5][1]["id"]], [6, 7]);
}

#[test]
fn a_cancelled_call_gets_no_answer_and_holds_up_no_other() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let machine = super::patient(&Sandbox::new())
        .with_env("AUTOPILOT_URL", format!("http://{}", silent.local_addr().unwrap()));
    let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
    let input = format!(
        "{}\n{}\n{cancel}\n",
        call(1, "checkpoint_load", json!({})),
        request(2, "ping", json!({}))
    );
    assert_eq!(answers(&machine, input), [json!({ "jsonrpc": "2.0", "id": 2, "result": {} })]);
}

#[test]
fn days_are_not_counted_in_a_zone_that_is_unknown() {
    let sandbox = Sandbox::new().with_env("TZ", "Europe/Pariss");
    let report = result(&sandbox, "cost_report", json!({ "by": "day" }));
    assert!(failure(&report, "invalid").contains("TZ is `Europe/Pariss`"));
}
