//! Budgets in an interactive session.

use serde_json::{Value, json};

use super::{assert_says, send, send_with};
use crate::support::Sandbox;
use crate::usage::logs::*;

/// Adds a reply that costs so many dollars to a session's transcript.
pub(super) fn spend(sandbox: &Sandbox, session: &str, dollars: u64) {
    let now = jiff::Timestamp::now().to_string();
    append(
        sandbox,
        session,
        &[with(reply(sandbox, &now, dollars * 500_000, 0), "timestamp", now.as_str())],
    );
}

fn after_a_tool(sandbox: &Sandbox) -> Value {
    send_with(sandbox, "PostToolUse", json!({"tool_name": "Bash", "tool_input": {"command": "ls"}}))
}

#[test]
fn without_a_budget_nothing_is_stopped() {
    let sandbox = &machine();
    spend(sandbox, "s1", 900);
    for name in ["SessionStart", "Stop", "UserPromptSubmit", "PostToolUse"] {
        assert_eq!(send(sandbox, name), Value::Null, "{name}");
    }
}

#[test]
fn a_budget_warns_once_at_each_level_and_then_stops_the_session() {
    in_both_modes(|sandbox| {
        sandbox.write(
            ".autopilot/config.yaml",
            "budget: { warn_cost: 2, alert_cost: 4, max_cost: 6 }\n",
        );
        spend(sandbox, "s1", 1);
        assert_eq!(after_a_tool(sandbox), Value::Null);
        for (level, limit) in [("warning", "$2.00"), ("alert", "$4.00")] {
            spend(sandbox, "s1", 2);
            assert_says(&after_a_tool(sandbox)["systemMessage"], &[level, limit]);
            assert_eq!(send(sandbox, "UserPromptSubmit"), Value::Null);
        }
        spend(sandbox, "s1", 2);
        let answer = after_a_tool(sandbox);
        assert_eq!(answer["continue"], false);
        assert_says(&answer["stopReason"], &["$7.00", "$6.00", "--new-flight"]);
        assert_eq!(send(sandbox, "UserPromptSubmit")["decision"], "block");
        for name in ["Stop", "PreCompact", "SessionStart"] {
            let answer = send(sandbox, name);
            assert_eq!([&answer["decision"], &answer["continue"]], [&Value::Null; 2], "{name}");
        }
        sandbox.write(".autopilot/config.yaml", "budget: { max_cost: 60 }\n");
        assert_eq!(send(sandbox, "UserPromptSubmit"), Value::Null);
    });
}

#[test]
fn a_budget_covers_a_flight_across_sessions_until_a_new_one_is_started() {
    in_both_modes(|sandbox| {
        sandbox.write(".autopilot/config.yaml", "budget: { max_cost: 3 }\n");
        send(sandbox, "SessionStart");
        spend(sandbox, "s1", 2);
        send(sandbox, "SessionEnd");
        let path = sandbox.path("~/.claude/projects/app/s2.jsonl");
        let prompt = || {
            send_with(
                sandbox,
                "UserPromptSubmit",
                json!({"session_id": "s2", "transcript_path": path}),
            )
        };
        assert_eq!(prompt(), Value::Null);
        spend(sandbox, "s2", 2);
        assert_says(&prompt()["reason"], &["$4.00"]);
        sandbox.json(&["takeoff", "--new-flight"]);
        assert_eq!(prompt(), Value::Null);
    });
}

#[test]
fn unpriced_usage_is_called_out_and_counts_as_tokens() {
    let sandbox = &machine();
    sandbox.write(".autopilot/config.yaml", "budget: { max_cost: 5, max_tokens: 10K }\n");
    let nova = |id| with(reply(sandbox, id, 6_000, 0), "message/model", "nova-9");
    append(sandbox, "s1", &[nova("m1")]);
    assert_says(&send(sandbox, "Stop")["systemMessage"], &["nova-9 has no price"]);
    append(sandbox, "s1", &[nova("m2")]);
    assert_says(&send(sandbox, "UserPromptSubmit")["reason"], &["12,000 tokens", "2 unpriced"]);
}
