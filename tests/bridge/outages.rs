//! Lost links, restarted towers and bridges that end.

use serde_json::json;

use super::link::Link;
use super::rig::{Rig, Setup, on_both_transports};
use crate::support::{Sandbox, wait_for};

on_both_transports!(
    a_laptop_that_slept_comes_back_with_the_same_tools,
    a_result_that_the_link_lost_arrives_and_the_call_runs_once,
    a_call_that_the_link_lost_runs_once,
    the_bridge_outlasts_a_restart_of_the_tower,
    stopping_the_bridge_ends_its_calls_and_tells_the_tower,
    a_call_on_a_killed_bridge_is_not_run_by_the_next,
    a_revoked_token_stops_the_bridge,
    a_copy_of_the_laptop_replaces_it,
);

fn rig_with_link(setup: Setup, settings: &str) -> (Rig, Link) {
    let mut rig = Rig::with(setup, &Sandbox::new(), &format!("[relay]\n{settings}"));
    let link = Link::start(rig.tower().address());
    rig.laptop.sandbox = rig.laptop.sandbox.with_env("AUTOPILOT_URL", &link.url);
    (rig, link)
}

fn a_laptop_that_slept_comes_back_with_the_same_tools(setup: Setup) {
    let (mut rig, link) = rig_with_link(setup, "heartbeat_ms = 600");
    rig.laptop.serve("notes", &["echo"]);
    let caller = rig.start(1);
    let names = caller.names();

    link.go_dark();
    wait_for("the tower to notice", || (rig.seen_as() != "connected").then_some(()));
    caller.wait_for_tools(0);
    assert!(caller.call(&names[0], json!({})).error().contains("desk"));
    let status = rig.laptop.status_when("the bridge to notice", |it| it["connected"] == false);
    assert!(status["cause"].is_string(), "{status}");

    link.come_back();
    assert_eq!(caller.wait_for_tools(1), names);
    link.close_dead();
    for _ in 0..20 {
        caller.echoes("notes");
        assert_eq!(rig.seen_as(), "connected");
    }
}

fn a_result_that_the_link_lost_arrives_and_the_call_runs_once(setup: Setup) {
    let (mut rig, link) = rig_with_link(setup, "reconnect_grace_ms = 60000");
    let server = rig.laptop.serve("counter", &["echo", "bump"]);
    let caller = rig.start(2);
    let (reply, call) = (caller.call("bridge--counter--bump", json!({})), server.next_call());

    link.go_dark();
    let before = link.sent().len();
    call.reply_text("bumped");
    wait_for("the result to be lost", || (link.sent().len() > before).then_some(()));
    link.come_back();
    link.close_dead();
    assert_eq!(reply.text(), "bumped");
    assert_eq!(server.received("tools/call").len(), 1);
}

fn a_call_that_the_link_lost_runs_once(setup: Setup) {
    let (mut rig, link) = rig_with_link(setup, "heartbeat_ms = 600\nreconnect_grace_ms = 60000");
    let server = rig.laptop.serve("counter", &["echo"]);
    let caller = rig.start(1);

    link.go_dark();
    let reply = caller.call("bridge--counter--echo", json!({ "text": "once" }));
    link.come_back();
    let result = reply.next()["result"].take();
    // On a slow machine the tower may have given the laptop up before the call came.
    let runs = usize::from(result["isError"] != true);
    assert!(runs == 0 || result["content"][0]["text"] == "once", "{result}");
    caller.wait_for_tools(1);
    assert_eq!(server.received("tools/call").len(), runs, "{result}");
}

fn the_bridge_outlasts_a_restart_of_the_tower(setup: Setup) {
    let mut rig = Rig::new(setup);
    let server = rig.laptop.serve("notes", &["echo", "wait"]);
    let caller = rig.start(2);
    caller.echoes("notes");
    let (_orphaned, call) = (caller.call("bridge--notes--wait", json!({})), server.next_call());

    rig.restart_tower();
    let cancel = wait_for("a cancellation", || server.received("notifications/cancelled").pop());
    assert_eq!(cancel["requestId"], call.id);
    // For a moment, a replica may still list the tools that it had from one that was killed.
    wait_for("a call to get through", || {
        let reply = caller.call("bridge--notes--echo", json!({ "text": "back" })).next();
        (reply["result"]["content"][0]["text"] == "back").then_some(())
    });
    assert_eq!(server.received("initialize").len(), 1);
    rig.laptop.status_when("the transport", |status| status["transport"] == setup.transport);
}

fn stopping_the_bridge_ends_its_calls_and_tells_the_tower(setup: Setup) {
    let mut rig = Rig::new(setup);
    let server = rig.laptop.serve("notes", &["wait"]);
    let reply = rig.start(1).call("bridge--notes--wait", json!({}));
    server.next_call();

    rig.laptop.stop();
    assert!(reply.error().contains("unknown"));
    wait_for("the tower to hear of it", || (rig.seen_as() == "disconnected").then_some(()));
    assert_eq!(rig.laptop.status()["running"], false);
}

fn a_call_on_a_killed_bridge_is_not_run_by_the_next(setup: Setup) {
    let mut rig = Rig::new(setup);
    let server = rig.laptop.serve("notes", &["echo", "wait"]);
    let reply = rig.start(2).call("bridge--notes--wait", json!({}));
    server.next_call();

    rig.laptop.kill();
    assert_eq!(rig.laptop.status()["running"], false);
    let caller = rig.start(2);
    assert!(reply.error().contains("unknown"));
    caller.echoes("notes");
    assert_eq!(server.received("tools/call").len(), 2);
}

fn a_revoked_token_stops_the_bridge(setup: Setup) {
    let mut rig = Rig::new(setup);
    rig.start(0);
    rig.tower().revoke(&rig.token);
    assert_eq!(rig.laptop.wait(), Some(4));
    assert!(rig.laptop.logs().contains("the tower refused the token"));
}

fn a_copy_of_the_laptop_replaces_it(setup: Setup) {
    let mut rig = Rig::new(setup);
    rig.start(0);
    let (mut copy, identity) =
        (rig.another_laptop("copy", &rig.token), "~/autopilot/bridge-id.json");
    copy.sandbox.write(identity, rig.laptop.sandbox.read(identity));
    copy.start();
    assert_eq!(rig.laptop.wait(), Some(1));
    assert!(rig.laptop.logs().contains("bridge-id.json was copied"));
}
