//! Usage that hooks capture.

use serde_json::{Value, json};

use super::{assert_says, send};
use crate::usage::logs::*;

#[test]
fn usage_is_tagged_and_counted_once_by_hooks_and_import() {
    in_both_modes(|sandbox| {
        sandbox.json(&["checkpoint", "save", "--phase", "03-api"]);
        append(sandbox, "s1", &[with(reply(sandbox, "m1", 1_000, 300), "gitBranch", "paging")]);
        assert_eq!(send(sandbox, "Stop"), Value::Null);

        append(sandbox, "s1/subagents/agent-a", &[reply(sandbox, "a1", 2_000, 200)]);
        let route = sandbox.with_env("AUTOPILOT_LANE", "route-4-1").with_env("AUTOPILOT_PHASE", 4);
        assert_eq!(send(&route, "SubagentStop"), Value::Null);
        send(sandbox, "SessionEnd");
        assert_eq!(total(sandbox), [2, 3_000, 500, 11_000]);
        assert_eq!(import(sandbox), [2, 3_000, 500, 11_000]);
        let keys = |by| {
            json!(rows(sandbox, &["--by", by]).into_iter().map(|row| row.0).collect::<Vec<_>>())
        };
        assert_eq!(keys("phase"), json!(["03-api", "4"]));
        assert_eq!(keys("lane"), json!(["paging", "route-4-1"]));
    });
}

#[test]
fn only_the_new_part_of_a_transcript_is_read() {
    let sandbox = &machine();
    let lines = |first| [first, "m2", "m3", "m4", "m5"].map(|id| reply(sandbox, id, 1, 0));
    let path = append(sandbox, "s1", &lines("m1"));
    send(sandbox, "Stop");
    std::fs::write(path, jsonl(&lines("mX"))).unwrap();
    append(sandbox, "s1", &[reply(sandbox, "m6", 10, 0)]);
    send(sandbox, "UserPromptSubmit");
    assert_eq!(total(sandbox)[..2], [6, 15]);
}

#[test]
fn usage_is_queued_in_an_outage_or_under_a_refused_token_and_the_user_is_told() {
    let (mut tower, sandbox) = on_tower();
    let sandbox = &sandbox;
    sandbox.json(&["activity", "Starting"]);
    append(sandbox, "s1", &[reply(sandbox, "m1", 1_000, 300)]);
    let answer = send(&sandbox.with_env("AUTOPILOT_TOKEN", "stale"), "Stop");
    assert_says(&answer["systemMessage"], &["queued", "token"]);
    tower.kill();
    append(sandbox, "s1", &[reply(sandbox, "m2", 1_000, 300)]);
    assert_says(&send(sandbox, "Stop")["systemMessage"], &["Control Tower unavailable", "queued"]);
    tower.restart();
    append(sandbox, "s1", &[reply(sandbox, "m3", 1_000, 300)]);
    assert_eq!(send(sandbox, "Stop"), Value::Null);
    assert_eq!(total(sandbox), [3, 3_000, 900, 15_000]);
}
