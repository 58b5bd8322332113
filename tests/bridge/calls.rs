//! What happens to a call on the laptop: its limits, its grants and its server's answer.

use serde_json::json;

use super::caller::Caller;
use super::rig::{Rig, Setup, on_both_transports};
use super::stand_in::text_result;
use crate::support::wait_for;

on_both_transports!(
    large_results_arrive_whole_and_larger_ones_name_the_limit,
    a_servers_error_reaches_the_caller_whole,
    a_grant_covers_its_tools_until_it_is_taken_back,
    more_calls_than_are_confirmed_at_once_all_come_back,
);
on_both_transports!(
    on_sqlite:
    calls_past_the_limit_in_flight_are_refused_unrun,
    a_silent_call_times_out_and_is_cancelled,
);

fn large_results_arrive_whole_and_larger_ones_name_the_limit(setup: Setup) {
    let mut rig = Rig::new(setup);
    let server = super::stand_in::StandIn::new(&["echo", "dump"]);
    rig.laptop.add_command(&["big", "--env", "PIECE_BYTES=4093"], &server.command());
    let caller = rig.start(2);

    let (reply, text) = (caller.call("bridge--big--dump", json!({})), "añ€𝄞".repeat(838_861));
    server.next_call().reply_text(&text);
    assert!(reply.text() == text, "the 8 MiB result was changed");

    let (large, small) = (caller.call("bridge--big--dump", json!({})), server.next_call());
    let (waiting, other) = (caller.call("bridge--big--dump", json!({})), server.next_call());
    let around = format!(r#"{{"result":{{"a":""}},"jsonrpc":"2.0","id":{}}}"#, small.id).len();
    small.reply(format!(r#"{{"a":"{}"}}"#, "x".repeat(32 * 1024 * 1024 + 1 - around)));
    assert!(large.error().contains("limit of 33554432 bytes (32 MiB"));
    other.reply_text("unharmed");
    assert_eq!(waiting.text(), "unharmed");
    caller.echoes("big");
}

fn a_servers_error_reaches_the_caller_whole(setup: Setup) {
    let mut rig = Rig::new(setup);
    let server = rig.laptop.serve("notes", &["find"]);
    let reply = rig.start(1).call("bridge--notes--find", json!({}));
    let error = json!({ "code": -32602, "message": "q is missing", "data": { "field": "q" } });
    server.next_call().fail(&error);
    assert_eq!(reply.next()["error"], error);
}

fn calls_past_the_limit_in_flight_are_refused_unrun(setup: Setup) {
    let mut rig = Rig::new(setup);
    rig.laptop.edit(|config| config["limits"]["maxCalls"] = 1.into());
    let server = rig.laptop.serve("slow", &["echo", "wait"]);
    let caller = rig.start(2);
    let (first, held) = (caller.call("bridge--slow--wait", json!({})), server.next_call());
    assert!(caller.call("bridge--slow--wait", json!({})).error().contains("in flight"));
    held.reply_text("done");
    assert_eq!(first.text(), "done");
    caller.echoes("slow");
    assert_eq!(server.received("tools/call").len(), 2);
}

fn a_silent_call_times_out_and_is_cancelled(setup: Setup) {
    let mut rig = Rig::new(setup);
    rig.laptop.edit(|config| config["limits"]["callTimeoutSeconds"] = 1.into());
    let server = rig.laptop.serve("slow", &["wait"]);
    let (reply, call) = (rig.start(1).call("bridge--slow--wait", json!({})), server.next_call());
    let error = reply.error();
    assert!(error.contains("callTimeoutSeconds") && error.contains("unknown"), "{error}");
    let cancel = wait_for("a cancellation", || server.received("notifications/cancelled").pop());
    assert_eq!(cancel["requestId"], call.id);
}

fn a_grant_covers_its_tools_until_it_is_taken_back(setup: Setup) {
    let mut rig = Rig::new(setup);
    let server = rig.laptop.serve("notes", &["echo", "erase"]);
    rig.start(2);
    let guest = rig.tower().user("lead", "member");
    let run = |line: &str| rig.laptop.sandbox.run(&line.split(' ').collect::<Vec<_>>()).ok();
    run("collection create team");
    run("collection add team notes");
    run("collection share team lead");
    let guest = Caller::connect(&rig.endpoint("team"), &guest);

    assert_eq!(run("bridge grant lead notes echo").stdout, "lead may call echo of notes.\n");
    assert_eq!(guest.wait_for_tools(1), ["bridge--notes--echo"]);
    guest.echoes("notes");
    guest.call("bridge--notes--erase", json!({})).error();
    assert!(run("bridge grant lead notes ecko").stderr.contains("no tool `ecko` now"));
    run("bridge grant lead --revoke");
    guest.call("bridge--notes--echo", json!({})).error();
    guest.wait_for_tools(0);
    assert_eq!(server.received("tools/call").len(), 1);
}

fn more_calls_than_are_confirmed_at_once_all_come_back(setup: Setup) {
    let mut rig = Rig::new(setup);
    let server = rig.laptop.serve("notes", &["echo"]);
    let caller = rig.start(1);
    for round in 0..10 {
        let texts = (0..32).map(|index| format!("{round}-{index}"));
        let call = |text| (caller.call("bridge--notes--echo", json!({ "text": text })), text);
        for (reply, text) in texts.map(call).collect::<Vec<_>>() {
            assert_eq!(reply.next()["result"], text_result(&text));
        }
    }
    assert_eq!(server.received("tools/call").len(), 320);
}
