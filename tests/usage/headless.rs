//! The usage of an agent that `takeoff` runs counts once, however else it arrives.

use serde_json::{Value, json};

use super::logs::*;
use crate::support::Sandbox;

/// A reply made now, and the output of the headless run that made it.
fn run(sandbox: &Sandbox) -> (Value, String) {
    let now = jiff::Timestamp::now().to_string();
    let usage = json!({"inputTokens": 1_000, "outputTokens": 300, "costUSD": 0.005});
    let output = [
        json!({"type": "system", "subtype": "init", "session_id": "s1"}),
        reply(sandbox, "m1", 1_000, 1),
        json!({"type": "result", "subtype": "success", "modelUsage": {"test-model": usage}}),
    ];
    (with(reply(sandbox, "m1", 1_000, 300), "timestamp", now), jsonl(&output))
}

fn fly(sandbox: &Sandbox, output: &str, script: &str) {
    sandbox.write("~/output", output);
    let script = format!("{script}\ncat \"$HOME/output\"");
    sandbox.run(&["takeoff", "--", "sh", "-c", &script, crate::support::binary()]).ok();
}

#[test]
fn usage_that_arrives_by_takeoff_hook_import_and_the_agents_own_report_counts_once() {
    in_both_modes(|sandbox| {
        let (line, output) = run(sandbox);
        let transcript = sandbox.write("~/elsewhere/s1.jsonl", jsonl(&[line]));
        let event =
            json!({"hook_event_name": "Stop", "session_id": "s1", "transcript_path": transcript});
        sandbox.write("~/event", event.to_string());
        let script = r#"set -e
            "$0" hook < "$HOME/event"
            "$0" cost record --model test-model --input-tokens 1000 --output-tokens 300"#;
        fly(sandbox, &output, script);
        sandbox.json(&["cost", "import", transcript.to_str().unwrap()]);
        assert_eq!(total(sandbox), [1, 1_000, 300, 5_000]);
    });
}

#[test]
fn without_hooks_takeoff_reads_the_sessions_transcript() {
    let sandbox = &machine();
    let (line, output) = run(sandbox);
    append(sandbox, "s1", &[line]);
    fly(sandbox, &output, "");
    assert_eq!(total(sandbox), [1, 1_000, 300, 5_000]);
    assert_eq!(import(sandbox), [1, 1_000, 300, 5_000]);
}

#[test]
fn a_transcript_that_turns_up_after_the_output_was_counted_adds_only_later_replies() {
    in_both_modes(|sandbox| {
        let (line, output) = run(sandbox);
        fly(sandbox, &output, "");
        assert_eq!(total(sandbox)[1..], [1_000, 300, 5_000]);
        let later = with(run(sandbox).0, "message/id", "m2");
        append(sandbox, "s1", &[line, later]);
        assert_eq!(import(sandbox)[1..], [2_000, 600, 10_000]);
    });
}
