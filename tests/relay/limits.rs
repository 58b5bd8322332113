//! Limits on calls, and the call log.

use std::io::Read;

use serde_json::{Value, json};

use super::deploy::{last_replica, on_both_deployments, on_postgres, postgres};
use super::plain_client::{PlainClient, SIMPLE, assert_says, each};
use crate::bridge::caller::Caller;
use crate::bridge::rig::{Rig, Setup, on_both_transports};
use crate::support::{Sandbox, wait_for};

const WAIT: &str = "bridge--s--wait";
const FIND: &str = "bridge--notes--find";

on_both_transports!(past_a_limit_the_caller_is_told_and_the_bridge_lives_on);
on_both_deployments!(a_key_over_its_rate_gets_429, the_log_keeps_payloads_only_when_asked);

fn past_a_limit_the_caller_is_told_and_the_bridge_lives_on(setup: Setup) {
    let mut rig =
        Rig::with(setup, &Sandbox::new(), "[relay]\nmax_calls = 2\nmax_message_bytes = 100000");
    let server = rig.laptop.serve("s", &["wait", "echo"]);
    let caller = rig.start(2);
    let waiting = [(); 2].map(|()| (caller.call(WAIT, json!({})), server.next_call()));
    assert_says(&caller.call(WAIT, json!({})).error(), &["limit of 2 calls", "didn't run"]);
    for (reply, call) in waiting {
        call.reply_text("done");
        assert_eq!(reply.text(), "done");
    }
    let echo = |bytes| caller.call("bridge--s--echo", json!({ "text": "x".repeat(bytes) }));
    assert_says(&echo(100_000).error(), &["100000 bytes"]);
    assert_eq!(echo(99_000).text().len(), 99_000);
    assert_eq!(server.received("tools/call").len(), 3);
}

#[test]
fn a_call_times_out_only_once_its_progress_stops() {
    let mut rig = Rig::with(SIMPLE, &Sandbox::new(), "[relay]\ncall_timeout_ms = 3000");
    let server = rig.laptop.serve("s", &["wait"]);
    let caller = rig.start(1);
    let busy =
        caller.send(1, "tools/call", json!({ "name": WAIT, "_meta": { "progressToken": "p" } }));
    let busy_call = server.next_call();
    let (silent, silent_call) = (caller.call(WAIT, json!({})), server.next_call());
    let mut step = 0;
    let cancelled = wait_for("the silent call to be cancelled", || {
        step += 1;
        busy_call.progress(json!({ "progress": step }));
        assert_eq!(busy.next()["params"]["progress"], step);
        server.received("notifications/cancelled").pop()
    });
    assert_eq!(cancelled["requestId"], silent_call.id);
    busy_call.reply_text("done");
    assert_eq!(busy.text(), "done");
    assert_says(&silent.error(), &["timed out after 3 s", "outcome is unknown"]);
}

fn a_key_over_its_rate_gets_429(setup: Setup) {
    let rig = Rig::with(setup, &Sandbox::new(), "rate_limit = 1");
    PlainClient::registered(&rig, &["find"]).leave();
    let call =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": FIND } });
    let at = |tower: &crate::support::tower::Tower| {
        tower.request("POST", "/api/mcp/dev/all/http", &rig.token).json(&call)
    };
    // With replicas, one that lets a call in makes the other refuse the next.
    let mut admitted = 0;
    let refused = wait_for("a refusal", || {
        std::thread::sleep(std::time::Duration::from_millis(1100));
        let [first, second] =
            [rig.tower(), last_replica(&rig)].map(|tower| at(tower).send().expect("an answer"));
        assert_eq!(first.status(), 200);
        admitted += 1 + usize::from(second.status() == 200);
        Some(second).filter(|second| second.status() == 429)
    });
    assert_eq!(refused.headers()["retry-after"], "1");
    assert_eq!(refused.json::<Value>().expect("JSON")["id"], 1);

    let other = Caller::connect(&rig.endpoint("all"), &rig.tower().token("dev", &["mcp:execute"]));
    assert_says(&other.call(FIND, json!({})).error(), &["is not connected"]);
    let log = PlainClient::new(&rig, &rig.token).get("/api/user/bridge/calls");
    assert_eq!(each(&log["items"], "outcome"), vec!["offline"; admitted + 1]);
}

fn the_log_keeps_payloads_only_when_asked(setup: Setup) {
    let mut rig = Rig::new(setup);
    let (dev, caller) = (PlainClient::registered(&rig, &["find"]), rig.caller());
    let call = |text: &str, is_error: bool| {
        let reply = caller.call(FIND, json!({ "q": text }));
        let result = json!({ "content": [], "isError": is_error });
        dev.post(
            json!({ "type": "tool_result", "callId": dev.next_call()["callId"], "result": result }),
        );
        reply.next();
    };
    call("canary-91", false);
    dev.data("PATCH", "/api/user/bridge/preferences", json!({ "logPayloads": true }));
    call("kept", true);
    call(&"€".repeat(30_000), false);
    // Lines that still wait in memory are written as the tower stops.
    rig.deployment.replicas.iter_mut().for_each(|tower| tower.stop());
    rig.restart_tower();

    let log = dev.get("/api/user/bridge/calls")["items"].take();
    assert_eq!(each(&log, "outcome"), ["ok", "error", "ok"]);
    assert_eq!(each(&log, "arguments")[1..], [r#"{"q":"kept"}"#, "null"]);
    assert_eq!(each(&log, "result")[1..], [r#"{"content":[],"isError":true}"#, "null"]);
    assert!(
        each(&log, "arguments")[0].ends_with("€… (24473 more bytes)"),
        "{:.50}",
        log[0]["arguments"]
    );
    assert_eq!(
        (&log[2]["caller"], &log[2]["tool"], &log[2]["collection"]),
        (&json!("dev"), &json!(FIND), &json!("all"))
    );
    assert!(log[2]["durationMicros"].as_u64() > Some(0));

    assert_eq!(dev.get("/api/user/bridge/calls?outcome=error")["items"], json!([log[1]]));
    let page = dev.get("/api/user/bridge/calls?limit=2");
    let rest = dev.get(&format!(
        "/api/user/bridge/calls?cursor={}",
        page["next_cursor"].as_str().expect("a cursor")
    ));
    assert_eq!(rest, json!({ "items": [log[2]], "next_cursor": null }));
}

#[test]
fn the_log_keeps_only_the_latest_calls() {
    let rig = Rig::with(SIMPLE, &Sandbox::new(), "[relay]\nlog_calls = 20");
    let dev = PlainClient::registered(&rig, &["find", "last"]);
    dev.leave();
    let call = |id, name| json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": name } });
    let batch: Vec<_> = (0..50).map(|id| call(id, FIND)).collect();
    dev.send("POST", "/api/mcp/dev/all/http", batch.into());
    dev.send("POST", "/api/mcp/dev/all/http", call(0, "bridge--notes--last"));
    let log = dev.get("/api/user/bridge/calls");
    let tools = each(&log["items"], "tool");
    assert!((20..=22).contains(&tools.len()) && tools[0] == "bridge--notes--last", "{tools:?}");
}

#[test]
fn calls_in_flight_finish_when_the_tower_stops() {
    let mut rig = Rig::new(SIMPLE);
    let server = rig.laptop.serve("s", &["wait"]);
    let caller = rig.start(1);
    let (notices, reply, call) =
        (caller.listen(), caller.call(WAIT, json!({})), server.next_call());
    rig.tower().terminate();
    assert_eq!(notices.next_raw(), None);
    call.reply_text("in time");
    assert_eq!(reply.text(), "in time");
    rig.deployment.replicas[0].wait();
}

#[test]
fn the_log_outlasts_a_database_outage_and_drops_old_calls() {
    let mut rig = Rig::new(Setup { transport: "ws", deploy: on_postgres });
    let (dev, caller) = (PlainClient::registered(&rig, &["find", "last"]), rig.caller());
    let (reply, call) = (caller.call(FIND, json!({})), dev.next_call());
    postgres(&mut rig).stop();
    dev.answer(&call, "found");
    assert_eq!(reply.text(), "found");
    wait_for("a write to fail", || {
        rig.tower().logs().contains("can't write the call log").then_some(())
    });
    postgres(&mut rig).restart();
    wait_for("the line", || {
        (postgres(&mut rig).psql("SELECT COUNT(*) FROM bridge_calls") == "1").then_some(())
    });
    let metrics = rig.tower().request("GET", "/metrics", &rig.tower().admin_token).send();
    assert_says(
        &metrics.and_then(|reply| reply.text()).expect("metrics"),
        &[r#"autopilot_bridge_calls_total{outcome="ok"} 1"#],
    );

    postgres(&mut rig).psql("UPDATE bridge_calls SET at = at - 31 * 86400e6");
    rig.restart_tower();
    caller.call("bridge--notes--last", json!({})).error();
    wait_for("the old line to go", || {
        (each(&dev.get("/api/user/bridge/calls")["items"], "tool") == ["bridge--notes--last"])
            .then_some(())
    });
}

#[test]
fn arguments_that_nest_too_deep_are_refused_at_once() {
    let mut rig = Rig::new(SIMPLE);
    let server = rig.laptop.serve("s", &["echo"]);
    let caller = rig.start(1);
    let brackets = r#"\"[{"#.repeat(200);
    let call = |depth: usize| {
        let nested = "[".repeat(depth - 1) + &"]".repeat(depth - 1);
        let arguments = format!(r#"{{"other":"{brackets}\\","nested":{nested},"text":"read"}}"#);
        caller.send(
            1,
            "tools/call",
            format!(r#"{{"name":"bridge--s--echo","arguments":{arguments}}}"#),
        )
    };
    assert_eq!(call(100).text(), "read");
    for depth in [101, 100_000] {
        assert_says(&call(depth).error(), &["at most 100 levels", "didn't run"]);
    }
    assert_eq!(server.received("tools/call").len(), 1);
}

#[test]
fn progress_for_a_caller_that_doesnt_read_is_dropped() {
    let rig = Rig::new(SIMPLE);
    let client = PlainClient::registered(&rig, &["find"]);
    let params = json!({ "name": FIND, "_meta": { "progressToken": 1 } });
    let request = rig
        .caller()
        .post(json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }));
    let response = std::thread::spawn(|| request.send().expect("an answer"));
    let call = client.next_call();
    let step = json!({ "progress": 1, "message": "x".repeat(1 << 20) });
    for _ in 0..64 {
        client.post(json!({ "type": "progress", "callId": call["callId"], "params": step }));
    }
    client.answer(&call, "done");
    let events = response.join().unwrap().text().unwrap();
    assert!(events.len() < 48 << 20 && events.contains("done"), "{} bytes", events.len());
}

#[test]
fn a_key_that_leaves_its_results_unread_must_catch_up() {
    let rig = Rig::new(SIMPLE);
    let (client, caller) = (PlainClient::registered(&rig, &["find"]), rig.caller());
    let unread = [(); 5].map(|()| {
        let request = caller.post(json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": FIND } }));
        let response = std::thread::spawn(|| request.send().expect("an answer"));
answer_with_mib(&rig, &client.next_call(), 30);
        response.join().unwrap()
    });
    assert_says(&caller.call(FIND, json!({})).error(), &["earlier results", "didn't run"]);
    for mut response in unread {
        assert!(response.read_to_end(&mut Vec::new()).unwrap() > 30 << 20);
    }
    let reply = caller.call(FIND, json!({}));
    client.answer(&client.next_call(), "caught up");
    assert_eq!(reply.text(), "caught up");
}

#[test]
fn a_batch_holds_only_so_much_of_its_replies() {
    let rig = Rig::new(SIMPLE);
    let client = PlainClient::registered(&rig, &["find"]);
    let call = |id| json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": FIND } });
    let request = rig.caller().post(json!([1, 2, 3].map(call)));
    let response = std::thread::spawn(|| request.send().and_then(|response| response.text()));
    let mut calls = Vec::new();
    while calls.len() < 3 {
        calls.extend(client.poll());
    }
    calls.iter().for_each(|call| answer_with_mib(&rig, call, 17));
    let replies = response.join().unwrap().unwrap();
    assert_eq!(replies.len() >> 20, 34);
    assert!(replies.contains("the request ran, but its reply is dropped"));
}

#[test]
fn a_stranger_isnt_told_where_the_database_is() {
    let mut rig = Rig::new(Setup { transport: "ws", deploy: on_postgres });
    rig.tower().get("/api/me", &rig.token);
    postgres(&mut rig).stop();
    let cause = |token: &str| {
        let (status, reply) = rig.tower().call("GET", "/api/projects", token, Value::Null);
        assert_eq!(status, 503);
        reply.to_string()
    };
    assert_says(&cause(&rig.token), &["127.0.0.1"]);
    assert!(!cause("unknown").contains("127.0.0.1"));
}

/// Written as text, since encoding this much takes an unoptimised build seconds.
fn answer_with_mib(rig: &Rig, call: &Value, mib: usize) {
    let (id, text) = (&call["callId"], "x".repeat(mib << 20));
    let message = format!(
        r#"{{"type":"tool_result","callId":{id},"result":{{"content":[],"text":"{text}"}}}}"#
    );
    let posted = rig.tower().request("POST", "/api/bridge", &rig.token).body(message).send();
    assert_eq!(posted.expect("an answer").status(), 200);
}
