//! Just within and just past each limit of the tools, on stdio and at `/mcp`, under a cap on memory.

use serde_json::{Value, json};

use super::stand_in::StandIn;
use super::{answers, call, failure, patient, request};
use crate::support::Sandbox;
use crate::support::tower::Tower;

const MEGABYTES: u64 = 200;
const MIB: usize = 1024 * 1024;

/// Runs `check` on both servers. It gets a way to send one message, and the id of a project.
fn on_both(check: impl Fn(&dyn Fn(String) -> Value, &Value)) {
    let sandbox = Sandbox::new().capped(MEGABYTES);
    let tower = Tower::start(&sandbox);
    let stdio = |message: String| answers(&sandbox, message + "\n").remove(0);
    let http = |message: String| {
        let sent = tower.request("POST", "/mcp", &tower.admin_token).body(message).send();
        sent.and_then(reqwest::blocking::Response::json).expect("the tower answers in JSON")
    };
    for send in [&stdio as &dyn Fn(String) -> Value, &http] {
        let register =
            call(1, "project_register", json!({ "name": "app", "path": sandbox.project }));
        check(send, &send(register.to_string())["result"]["structuredContent"]["project_id"]);
    }
}

fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}

fn entries(count: usize) -> Value {
    let stamp = || (autopilot_core::RecordId::generate(), "2026-03-10T09:00:00Z");
    let entry = |(id, at)| json!({ "entry": { "id": id, "created_at": at, "kind": "activity", "message": "m" } });
    std::iter::repeat_with(stamp).map(entry).take(count).collect()
}

/// Whether a reply, or the first record of its batch, is a refusal.
fn is_refusal(reply: &Value) -> bool {
    let result = &reply["result"];
    reply["error"].is_object()
        || result["isError"] == true
        || result["structuredContent"]["results"][0]["kind"] == "invalid"
}

#[test]
fn json_nested_100_000_deep_is_refused_wherever_it_is_read() {
    on_both(|send, project| {
        let run = |key: &str| json!({ "projectSlug": "app", "projectRoot": "/src/app", "branch": "main", "task": "t", key: { "a": "DEEP" } });
        let event = json!({ "event": "phase_completed", "phase": "review", "status": "completed", "data": { "a": "DEEP" } });
        let checkpoint = json!({ "id": project, "created_at": "2026-03-10T09:00:00Z", "state": { "a": "DEEP" } });
        for message in [
            json!({ "jsonrpc": "2.0", "id": 1, "method": "DEEP" }),
            request(1, "tools/call", json!("DEEP")),
            call(1, "activity_log", json!({ "project_id": project, "message": "DEEP" })),
            call(1, "checkpoint_save", json!({ "project_id": project, "state": { "a": "DEEP" } })),
            call(
                1,
                "records_write",
                json!({ "project_id": project, "records": [{ "checkpoint": checkpoint }] }),
            ),
            call(1, "init_run", run("config")),
            call(1, "init_run", run("pipeline")),
            call(1, "emit_event", json!({ "runDir": "/runs/1", "event": event })),
            call(1, "register_artifact", json!({ "runDir": "/runs/1", "note": "DEEP" })),
        ] {
            let reply = send(message.to_string().replace(r#""DEEP""#, &nested(100_000)));
            assert!(is_refusal(&reply), "{message}: {reply}");
        }
        // The outermost level makes it a batch of one.
        let whole = send(nested(100_000));
        assert!(is_refusal(whole.get(0).unwrap_or(&whole)), "{whole}");
        // What no tool reads is passed over, however deep.
        let unread = request(1, "ping", json!({ "_meta": { "a": "DEEP" } })).to_string();
        assert_eq!(send(unread.replace(r#""DEEP""#, &nested(100_000)))["result"], json!({}));
    });
}

#[test]
fn each_size_is_taken_up_to_its_limit_and_no_further() {
    on_both(|send, project| {
        let tool = |name, mut arguments: Value| {
            arguments["project_id"] = project.clone();
            call(1, name, arguments).to_string()
        };
        let ping = request(1, "ping", json!({}));
        let padded = |bytes: usize| ping.to_string() + &" ".repeat(bytes - ping.to_string().len());
        let batch = |count| json!(vec![&ping; count]).to_string();
        let records = |count| tool("records_write", json!({ "records": entries(count) }));
        let message = |bytes| tool("activity_log", json!({ "message": "m".repeat(bytes) }));
        let state = |value: &str| {
            tool("checkpoint_save", json!({ "state": { "a": "VALUE" } }))
                .replace(r#""VALUE""#, value)
        };
        let large =
            |bytes: usize| state(&format!(r#""{}""#, "s".repeat(bytes - r#"{"a":""}"#.len())));
        let deep = |levels: usize| state(&nested(levels - 1));
        let register = |name: usize, path: usize| {
            let arguments =
                json!({ "name": "n".repeat(name), "path": format!("/{}", "p".repeat(path - 1)) });
            call(1, "project_register", arguments).to_string()
        };
        let limits: [(_, _, &dyn Fn(usize) -> String); 8] = [
            ("a message of the protocol", 8 * MIB, &padded),
            ("a batch", 100, &batch),
            ("records", 1000, &records),
            ("a log message", MIB, &message),
            ("a state", MIB, &large),
            ("a state's nesting", 100, &deep),
            ("a project's name", 1024, &|bytes| register(bytes, 9)),
            ("a project's path", 2048, &|bytes| register(9, bytes)),
        ];
        for (what, limit, make) in limits {
            let [within, past] = [limit, limit + 1].map(|size| send(make(size)));
            assert!(!is_refusal(&within), "{what}: {within}");
            assert!(is_refusal(&past), "{what}: {past}");
        }
    });
}

#[test]
fn a_page_holds_at_most_1000_items() {
    on_both(|send, project| {
        for count in [1000, 1] {
            let records = entries(count);
            send(
                call(1, "records_write", json!({ "project_id": project, "records": records }))
                    .to_string(),
            );
        }
        let listed = send(
            call(1, "activity_list", json!({ "project_id": project, "limit": 1001 })).to_string(),
        );
        let page = &listed["result"]["structuredContent"];
        assert_eq!(page["entries"].as_array().map(Vec::len), Some(1000));
        assert!(page["next_cursor"].is_string());
    });
}

#[test]
fn a_search_goes_on_past_pages_with_no_match() {
    on_both(|send, project| {
        let tool = |name, arguments| send(call(1, name, arguments).to_string());
        let needle = json!({ "project_id": project, "message": "needle", "created_at": "2026-03-09T09:00:00Z" });
        tool("activity_log", needle);
        for _ in 0..5 {
            tool("records_write", json!({ "project_id": project, "records": entries(1000) }));
        }
        let found = tool("activity_list", json!({ "project_id": project, "grep": "needle" }));
        assert_eq!(found["result"]["structuredContent"]["entries"][0]["message"], "needle");
    });
}

#[test]
fn large_records_end_a_towers_page_at_2_mib_and_its_batch_at_32() {
    let tower = Tower::start(&Sandbox::new().capped(400));
    let send = |message: Value| tower.call("POST", "/mcp", &tower.admin_token, message).1;
    let registered = send(call(1, "project_register", json!({ "name": "app", "path": "/app" })));
    let project = &registered["result"]["structuredContent"]["project_id"];
    for _ in 0..3 {
        send(call(1, "activity_log", json!({ "project_id": project, "message": "m".repeat(MIB) })));
    }
    // Each reply has its page twice: as structured content, and as text.
    let list = |id| call(id, "activity_list", json!({ "project_id": project }));
    let replies = send((0..100).map(list).collect());
    let answered: Vec<_> =
        replies.as_array().unwrap().iter().filter(|it| !is_refusal(it)).collect();
    assert_eq!(answered.len(), 8, "replies of 4 MiB");
    let page = &answered[0]["result"]["structuredContent"];
    assert!(page["entries"].as_array().unwrap().len() == 2 && page["next_cursor"].is_string());
}

#[test]
fn a_line_longer_than_the_memory_allowed_is_passed_over() {
    let input = format!("{}\n{}\n", "x".repeat(80 * MIB), request(2, "ping", json!({})));
    let replies = answers(&Sandbox::new().capped(64), input);
    assert_eq!(replies[0]["error"]["message"], "a message may be at most 8 MiB");
    assert_eq!(replies[1]["id"], 2);
}

#[test]
fn the_257th_waiting_call_is_refused() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let machine = patient(&Sandbox::new().capped(MEGABYTES))
        .with_env("AUTOPILOT_URL", format!("http://{}", silent.local_addr().unwrap()));
    let calls = (1..=257).map(|id| call(id, "checkpoint_load", json!({})));
    let cancel = |id| json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } });
    let input: String =
        calls.chain((1..=256).map(cancel)).map(|line| format!("{line}\n")).collect();
    let replies = answers(&machine, input);
    assert_eq!((replies.len(), &replies[0]["id"]), (1, &json!(257)));
    assert!(replies[0]["error"]["message"].as_str().unwrap().contains("256 calls are waiting"));
}

#[test]
fn a_full_batch_of_slow_calls_is_answered() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let machine = Sandbox::new()
        .with_env("AUTOPILOT_TIMEOUT", 0.5)
        .with_env("AUTOPILOT_URL", format!("http://{}", silent.local_addr().unwrap()));
    let batch: Value = (1..=100).map(|id| call(id, "checkpoint_load", json!({}))).collect();
    let replies = answers(&machine, batch.to_string()).remove(0);
    let failed = replies.as_array().unwrap().iter().map(|it| failure(&it["result"], "unreachable"));
    assert_eq!(failed.count(), 100);
}

#[test]
fn a_reply_past_256_mib_is_not_read_on() {
    let server = StandIn::start("200 OK", &" ".repeat(256 * MIB + 1));
    let machine = patient(&Sandbox::new().capped(700)).with_env("AUTOPILOT_URL", &server.url);
    machine.run(&["log"]).fails(1, "the reply is over 256 MiB");
}
