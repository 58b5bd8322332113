//! What a second user can and can't do.

use serde_json::{Value, json};

use super::plain_client::{PlainClient, SIMPLE, assert_says, each};
use crate::bridge::caller::Caller;
use crate::bridge::rig::{Rig, Setup, on_both_transports};
use crate::support::wait_for;

const ECHO: &str = "bridge--s--echo";

on_both_transports!(a_guest_needs_both_the_share_and_the_grant);

fn a_guest_needs_both_the_share_and_the_grant(setup: Setup) {
    let mut rig = Rig::new(setup);
    let server = rig.laptop.serve("s", &["echo", "wait"]);
    rig.laptop.serve("private", &["echo"]);
    rig.start(3);
    let run = |args: &[&str]| rig.laptop.sandbox.json(args);
    let id = run(&["collection", "create", "team"])["id"].as_str().expect("an id").to_owned();
    run(&["collection", "add", "team", "s"]);
    run(&["collection", "add", "team", "private"]);
    let (endpoint, log) = (rig.endpoint("team"), format!("/api/collections/{id}/calls"));
    Caller::connect(&endpoint, &rig.token).echoes("s");

    // Not even an admin gets in.
    let lead = PlainClient::new(&rig, &rig.tower().user("lead", "admin"));
    let assert_shut_out = || {
        for slug in ["team", "all", &id] {
            let list = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
            assert_eq!(lead.send("POST", &format!("/api/mcp/dev/{slug}/http"), list).0, 404);
        }
        assert_eq!(lead.send("GET", &log, Value::Null).0, 403);
        assert_eq!(lead.get("/api/user/bridge/calls")["items"], json!([]));
        assert_eq!(each(&lead.get("/api/collections"), "owner"), ["lead"]);
    };
    assert_shut_out();
    run(&["collection", "share", "team", "lead"]);
    let guest = Caller::connect(&endpoint, &lead.token);
    let assert_ungranted = || {
        guest.wait_for_tools(0);
        assert_says(&guest.call(ECHO, json!({})).error(), &["granted"]);
        assert_eq!(lead.get(&log)["items"], json!([]));
        assert_eq!(lead.get(&format!("/api/collections/{id}"))["tools"], json!([]));
    };
    assert_ungranted();

    run(&["bridge", "grant", "lead", "s"]);
    assert_eq!(guest.wait_for_tools(2), [ECHO, "bridge--s--wait"]);
    guest.echoes("s");
    assert_says(&guest.call("bridge--private--echo", json!({})).error(), &["granted"]);
    assert_eq!(each(&lead.get(&log)["items"], "caller"), ["lead"]);
    assert_eq!(each(&run(&["collection", "log"])["calls"], "caller"), ["dev", "lead"]);
    assert_eq!(
        lead.send("PUT", &format!("/api/collections/{id}/shares/admin"), Value::Null).0,
        403
    );

    let (in_flight, _call) = (guest.call("bridge--s--wait", json!({})), server.next_call());
    let unshared = rig.laptop.sandbox.run(&["collection", "unshare", "team", "lead"]).ok().stdout;
    assert_eq!(unshared, "`team` is no longer shared with lead.\n");
    assert_shut_out();
    assert_says(&in_flight.error(), &["took your access back"]);
    wait_for("the server to be told", || server.received("notifications/cancelled").pop());

    run(&["collection", "share", "team", "lead"]);
    guest.echoes("s");
    run(&["bridge", "grant", "lead", "s", "--revoke"]);
    assert_ungranted();
}

#[test]
fn another_user_cant_answer_a_call() {
    let rig = Rig::new(SIMPLE);
    let dev = PlainClient::registered(&rig, &["find"]);
    let lead = PlainClient::new(&rig, &rig.tower().user("lead", "member"));
    lead.register(&["find"]);
    let (reply, call) = (rig.caller().call("bridge--notes--find", json!({})), dev.next_call());
    lead.answer(&call, "from lead");
    dev.answer(&call, "from dev");
    assert_eq!(reply.text(), "from dev");
}

#[test]
fn a_revoked_token_ends_its_calls_and_streams() {
    let rig = Rig::new(SIMPLE);
    let laptop = PlainClient::registered(&rig, &["find"]);
    let agent = Caller::connect(&rig.endpoint("all"), &rig.tower().token("dev", &["mcp:execute"]));
    let (notices, reply) = (agent.listen(), agent.call("bridge--notes--find", json!({})));
    laptop.next_call();
    rig.tower().revoke(&agent.token);
    assert_says(&reply.error(), &["token no longer works"]);
    assert_eq!(notices.next_raw(), None);
}
