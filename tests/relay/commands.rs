//! `autopilot collection`.

use serde_json::json;

use super::plain_client::{PlainClient, SIMPLE, assert_says, each};
use crate::bridge::caller::Caller;
use crate::bridge::rig::Rig;
use crate::support::{Outcome, Sandbox};

fn collection(machine: &Sandbox, line: &str) -> Outcome {
    machine.run(&["collection"].into_iter().chain(line.split(' ')).collect::<Vec<_>>())
}

#[test]
fn a_collection_is_built_used_and_taken_apart() {
    let rig = Rig::new(SIMPLE);
    let laptop = PlainClient::registered(&rig, &["find", "file", "wipe"]);
    let run = |line| collection(&rig.laptop.sandbox, line);
    let names = || each(&run("show papers --json").ok().json()["tools"], "toolName").join(" ");
    assert_says(&run("create Papers").ok().stdout, &["/api/mcp/dev/papers/http"]);
    run("create papers").fails(1, "already");
    run("add papers notes find --display-name Search").ok();
    run("add papers notes/file bridge--notes--wipe").ok();
    assert_says(
        &run("add papers notes").ok().stdout,
        &["Already in `papers`: bridge--notes--find"],
    );
    run("remove papers notes wipe").ok();
    run("add papers notes wipe lost").fails(1, "no server or tool `notes/lost`");
    run("remove all notes").fails(2, "every tool");
    assert_eq!(names(), "find file");

    let printed = run("url papers").ok().stdout;
    let url = printed.lines().next().expect("an address");
    assert_says(
        &printed,
        &[&format!(
            "claude mcp add --transport http papers {url} --header 'Authorization: Bearer ${{AUTOPILOT_TOKEN}}'"
        )],
    );
    let caller = Caller::connect(url, &rig.token);
    assert_eq!(each(&caller.list()["tools"], "title"), ["Search", "null"]);
    run("log --payloads on").ok();
    let reply = caller.call("bridge--notes--find", json!({ "q": "tax" }));
    laptop.answer(&laptop.next_call(), "found");
    assert_eq!(reply.text(), "found");
    assert_says(
        &run("log papers --since 1h").ok().stdout,
        &["dev", "bridge--notes--find", "ok", r#"{"q":"tax"}"#],
    );
    assert_eq!(run("log --outcome error").ok().stdout, "No calls.\n");

    let lead = rig.tower().client(&Sandbox::new(), &rig.tower().user("lead", "member"));
    run("share papers nobody").fails(1, "no user `nobody`");
    assert_says(&run("share papers Lead").ok().stdout, &["bridge grant"]);
    assert_eq!(run("list --json").ok().json()["collections"][1]["sharedWith"], json!(["lead"]));
    assert_eq!(collection(&lead, "url dev/papers --json").ok().json()["url"], url);
    collection(&lead, "delete dev/papers").fails(1, "only its owner");

    let name = run("laptops --json").ok().json()["laptops"][0]["name"].take();
    let forget = format!("forget {}", name.as_str().expect("a name"));
    run(&forget).fails(1, "stop its bridge first");
    laptop.leave();
    run(&forget).ok();
    assert_eq!((names().as_str(), rig.seen_as().as_str()), ("", "never_connected"));
    run("delete papers").ok();
    run("show papers").fails(1, "no collection `papers`");
}

#[test]
fn a_tool_on_two_laptops_is_added_only_once_the_user_chooses() {
    let rig = Rig::new(SIMPLE);
    PlainClient::registered(&rig, &["find"]);
    PlainClient::new(&rig, &rig.tower().token("dev", &["bridge:connect"])).register(&["find"]);
    let run = |line: &str| collection(&rig.laptop.sandbox, line);
    run("create papers").ok();
    run("add papers notes find").fails(2, "--laptop");
    let second = run("laptops --json").ok().json()["laptops"][1].take();
    let added = run(&format!(
        "add papers notes find --json --laptop {}",
        second["name"].as_str().expect("a name")
    ));
    assert_eq!(
        each(&added.ok().json()["added"], "bridgeId"),
        [second["id"].as_str().expect("an id")]
    );
}

#[test]
fn each_way_of_failing_to_reach_the_tower_has_its_exit_code() {
    let mut rig = Rig::new(SIMPLE);
    collection(&Sandbox::new(), "list").fails(7, "autopilot login");
    collection(&rig.laptop.sandbox, "list --token unknown").fails(4, "refused the token");
    let for_state = rig.tower().client(&Sandbox::new(), &rig.tower().token("dev", &[]));
    collection(&for_state, "list").fails(4, "collection:read");
    rig.deployment.replicas[0].kill();
    collection(&rig.laptop.sandbox, "list").fails(3, "connection refused");
}
