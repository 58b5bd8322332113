//! Codex's rollouts.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::logs::*;
use crate::support::Sandbox;

fn opening(sandbox: &Sandbox, thread: &str, time: &str) -> Value {
    json!({"timestamp": time, "type": "session_meta",
        "payload": {"id": thread, "cwd": sandbox.project, "source": "cli", "git": {"branch": "main"}}})
}

fn turn(model: &str) -> Value {
    json!({"type": "turn_context", "payload": {"model": model}})
}

fn count(time: &str, input: u64, cached: u64, output: u64) -> Value {
    json!({"timestamp": time, "type": "event_msg", "payload": {"type": "token_count", "info":
        {"total_token_usage": {"input_tokens": input, "cached_input_tokens": cached, "output_tokens": output}}}})
}

fn rollout(sandbox: &Sandbox, thread: &str, lines: &[Value]) -> PathBuf {
    let name = format!("~/.codex/sessions/2026/05/04/rollout-2026-05-04T10-00-00-{thread}.jsonl");
    sandbox.write(&name, jsonl(lines))
}

fn parent(sandbox: &Sandbox) -> PathBuf {
    let lines = [
        opening(sandbox, "parent", TIME),
        turn("test-model"),
        count("2026-05-04T10:01:00Z", 1_000, 0, 100),
        count("2026-05-04T10:02:00Z", 3_000, 0, 250),
    ];
    rollout(sandbox, "parent", &lines)
}

/// A thread that replays the parent, `gap` seconds between events, and then reaches its own totals.
fn child(sandbox: &Sandbox, thread: &str, link: (&str, Value), gap: f64, own: [u64; 2]) -> PathBuf {
    let at = |step: f64| format!("2026-05-05T09:00:{:06.3}Z", step * gap);
    let lines = [
        with(opening(sandbox, thread, &at(0.0)), link.0, link.1),
        opening(sandbox, "parent", &at(0.0)),
        turn("test-model"),
        count(&at(1.0), 1_000, 0, 100),
        count(&at(2.0), 3_000, 0, 250),
        count("2026-05-05T09:05:00Z", own[0], 0, own[1]),
    ];
    rollout(sandbox, thread, &lines)
}

fn fork(sandbox: &Sandbox, thread: &str, gap: f64) -> PathBuf {
    child(sandbox, thread, ("payload/forked_from_id", json!("parent")), gap, [3_600, 300])
}

#[test]
fn forks_count_their_own_work_alone_in_any_order() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        in_both_modes(|sandbox| {
            let files = [parent(sandbox), fork(sandbox, "one", 5.0), fork(sandbox, "two", 0.001)];
            for index in order {
                sandbox.json(&["cost", "import", files[index].to_str().unwrap()]);
            }
            assert_eq!(import(sandbox), [4, 4_200, 350, 11_900]);
            assert_eq!(
                rows(sandbox, &["--by", "day"]),
                [
                    ("2026-05-04".into(), [2, 3_000, 250, 8_500]),
                    ("2026-05-05".into(), [2, 1_200, 100, 3_400])
                ]
            );
        });
    }
}

#[test]
fn without_its_parent_a_replay_is_known_by_its_speed() {
    let sandbox = &machine();
    fork(sandbox, "one", 0.002);
    assert_eq!(import(sandbox), [1, 600, 50, 1_700]);
    parent(sandbox);
    assert_eq!(import(sandbox), [3, 3_600, 300, 10_200]);
}

#[test]
fn a_subagent_adds_only_its_own_work() {
    in_both_modes(|sandbox| {
        parent(sandbox);
        let source = json!({"subagent": {"thread_spawn": {"parent_thread_id": "parent"}}});
        child(sandbox, "sub", ("payload/source", source), 5.0, [3_400, 270]);
        assert_eq!(import(sandbox), [3, 3_400, 270, 9_500]);
        assert_eq!(rows(sandbox, &["--by", "lane"])[0].0, "main");
    });
}

#[test]
fn running_totals_come_out_to_the_micro_dollar_as_a_rollout_grows() {
    in_both_modes(|sandbox| {
        let no_info =
            json!({"type": "event_msg", "payload": {"type": "token_count", "info": null}});
        let mut lines = vec![
            opening(sandbox, "a", TIME),
            turn("gpt-5"),
            no_info,
            count(TIME, 10_000, 4_000, 500),
        ];
        rollout(sandbox, "a", &lines);
        assert_eq!(import(sandbox)[3], 13_000);
        lines.extend([count(TIME, 10_000, 4_000, 500), count(TIME, 25_000, 14_000, 1_200)]);
        rollout(sandbox, "a", &lines);
        assert_eq!(import(sandbox), [2, 11_000, 1_200, 27_500]);

        lines[0] = with(opening(sandbox, "b", TIME), "payload/forked_from_id", "a");
        lines.push(count(TIME, 31_000, 19_000, 1_500));
        rollout(sandbox, "b", &lines);
        assert_eq!(import(sandbox)[3], 27_500 + 4_875);
    });
}

#[test]
fn a_rollout_that_names_no_model_is_unpriced() {
    let sandbox = &machine();
    rollout(sandbox, "old", &[opening(sandbox, "old", TIME), count(TIME, 100, 0, 10)]);
    import(sandbox);
    assert_eq!(rows(sandbox, &[]), [("unknown".into(), [1, 100, 10, 0])]);
    assert_eq!(sandbox.json(&["cost", "report"])["total"]["unpriced_records"], 1);
}
