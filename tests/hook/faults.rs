//! A hook never blocks the agent by accident, and never fails without a word.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::{assert_says, context, event, send, send_with, write_todos};
use crate::usage::logs::*;

#[test]
fn bad_input_flags_and_configs_never_exit_with_two() {
    let sandbox = &machine();
    let deep = "[".repeat(100_000);
    for input in ["", "{\"hook_event_name\":", "[]", "{}", "{\"hook_event_name\":7}", &deep] {
        let outcome = sandbox.run_with(&["hook"], input).fails(1, "no hook event");
        assert_eq!(outcome.stdout, "");
    }
    assert_eq!(send(sandbox, "SomethingNew"), Value::Null);
    let stop = event(sandbox, "Stop", Value::Null);
    assert_eq!(sandbox.run_with(&["hook", "--json"], &stop).ok().json(), json!({}));
    sandbox.run_with(&["hook", "--no-such-flag"], &stop).fails(1, "--no-such-flag");
    sandbox.run_with(&["--lane", "", "hook"], &stop).fails(1, "lane");
    sandbox.write(".autopilot/config.yaml", "budget: [\n");
    sandbox.run_with(&["hook"], &stop).fails(7, "config.yaml");
}

#[test]
fn a_typo_in_the_budget_or_the_prices_stops_only_what_needs_them() {
    let sandbox = &machine();
    sandbox.write(".autopilot/config.yaml", "budget: { maxcost: 1 }\n");
    write_todos(sandbox, &[("Page the list", "pending")]);
    let answer = send(sandbox, "PreCompact");
    assert_says(&answer["systemMessage"], &["The budget was not read", "config.yaml:1", "maxcost"]);
    let resumed = sandbox.run(&["cockpit"]).fails(0, "warning: the budget can't be used");
    assert!(resumed.stdout.contains("Page the list"), "{resumed}");
    for args in [&["takeoff"][..], &["takeoff", "--dry-run"], &["takeoff", "--", "touch", "flown"]]
    {
        sandbox.run(args).fails(7, "maxcost");
    }
    assert_eq!(sandbox.run(&["doctor"]).code, 7);

    sandbox.write(".autopilot/config.yaml", "prices: 3\n");
    sandbox.run(&["cockpit"]).fails(0, "warning: the prices can't be used");
    sandbox
        .run(&["cost", "record", "--model=m", "--input-tokens=1", "--output-tokens=1"])
        .fails(7, "config.yaml:1");

    for in_doubt in ["budget:\n  Tower: http://127.0.0.1:1\n", "budget: { maxcost: 1 }\ntowr: x\n"]
    {
        sandbox.write(".autopilot/config.yaml", in_doubt);
        sandbox.run(&["cockpit"]).fails(7, "config.yaml:2");
    }
}

#[test]
fn a_transcript_that_is_missing_or_no_file_harms_nothing() {
    let sandbox = &machine();
    append(sandbox, "s1", &[reply(sandbox, "m1", 1, 1)]);
    for path in [json!(null), json!(""), json!("missing.jsonl")] {
        assert_eq!(send_with(sandbox, "Stop", json!({"transcript_path": path})), Value::Null);
    }
    let answer = send_with(sandbox, "Stop", json!({"transcript_path": "/dev/null"}));
    assert_says(&answer["systemMessage"], &["not an ordinary file"]);
    assert_eq!(total(sandbox)[0], 0);
}

#[test]
fn a_damaged_checkpoint_is_named_and_kept_while_usage_is_still_captured() {
    let sandbox = &machine();
    let conflict = "<<<<<<< ours\n**Phase:** 01\n=======\n**Phase:** 02\n>>>>>>> theirs\n";
    sandbox.write(".autopilot/TRANSPONDER.md", conflict);
    write_todos(sandbox, &[("Merge", "pending")]);
    append(sandbox, "s1", &[reply(sandbox, "m1", 1_000, 300)]);
    assert_says(
        &send(sandbox, "PreCompact")["systemMessage"],
        &["No checkpoint was saved", "TRANSPONDER.md:1"],
    );
    assert_eq!(sandbox.read(".autopilot/TRANSPONDER.md"), conflict);
    assert_eq!(total(sandbox)[3], 5_000);
}

#[test]
fn without_a_usable_home_a_session_still_resumes() {
    let sandbox = &machine();
    let homeless =
        sandbox.with_env("AUTOPILOT_HOME", sandbox.write("~/file", "").join("home").display());
    homeless.json(&["checkpoint", "save", "--phase", "02-plan"]);
    append(sandbox, "s1", &[reply(sandbox, "m1", 1, 1)]);
    let answer = send(&homeless, "SessionStart");
    assert_says(context(&answer), &["02-plan"]);
    assert_says(&answer["systemMessage"], &["Usage was not recorded", "AUTOPILOT_HOME"]);
}

#[test]
fn with_the_tower_silent_the_end_of_a_session_waits_once_briefly_and_loses_nothing() {
    let (mut tower, sandbox) = on_tower();
    let sandbox = &sandbox;
    sandbox.json(&["checkpoint", "save", "--phase", "02-plan"]);
    write_todos(sandbox, &[("Page the list", "pending")]);
    let transcript = append(sandbox, "s1", &[reply(sandbox, "m1", 1_000, 300)]);
    tower.kill();
    let silent = TcpListener::bind(tower.address()).unwrap();
    assert_says(&send(sandbox, "SessionEnd")["systemMessage"], &["no answer within 0.7 s"]);
    silent.set_nonblocking(true).unwrap();
    assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);

    drop(silent);
    std::fs::remove_file(transcript).unwrap();
    tower.restart();
    sandbox.json(&["sync"]);
    assert_eq!(total(sandbox)[3], 5_000);
    let state = sandbox.json(&["checkpoint", "load"])["state"].take();
    assert_eq!([&state["phase"], &state["todos"]], [&json!("02-plan"), &json!(["Page the list"])]);
}
