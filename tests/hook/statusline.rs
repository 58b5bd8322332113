//! The status line.

use serde_json::json;

use super::budget::spend;
use super::send;
use crate::support::Sandbox;
use crate::usage::logs::{in_both_modes, machine, on_tower};

fn line(sandbox: &Sandbox) -> String {
    let status = json!({"session_id": "s1", "workspace": {"current_dir": sandbox.project},
        "cost": {"total_cost_usd": 0.25}, "context_window": {"used_percentage": 41.7}});
    sandbox.run_with(&["statusline"], status.to_string()).ok().stdout
}

#[test]
fn it_shows_the_phase_the_task_the_cost_and_the_budget() {
    in_both_modes(|sandbox| {
        sandbox.json(&["checkpoint", "save", "--phase", "03-api", "--task", "03.2"]);
        sandbox.write(".autopilot/config.yaml", "budget: { warn_cost: 2, max_cost: 25 }\n");
        send(sandbox, "SessionStart");
        spend(sandbox, "s1", 3);
        send(sandbox, "Stop");
        assert_eq!(
            line(sandbox),
            "Phase 03-api · Task 03.2 · flight $3.00 of $25.00 · budget warning · session $0.25 · context 42%\n"
        );
        sandbox.write(".autopilot/config.yaml", "");
        assert_eq!(
            line(sandbox),
            "Phase 03-api · Task 03.2 · project $3.00 · session $0.25 · context 42%\n"
        );
    });
}

#[test]
fn it_stays_one_safe_line_whatever_is_wrong() {
    let sandbox = &machine();
    assert_eq!(sandbox.run_with(&["statusline"], "{").ok().stdout, "Autopilot\n");
    sandbox.run_with(&["checkpoint", "save", "--state", "-"], r#"{"phase":"a\u001b[2J\nb"}"#).ok();
    assert!(line(sandbox).starts_with("Phase a\\u{1b}[2J b · "));
    sandbox.write(".autopilot/config.yaml", "budget: [\n");
    assert!(line(sandbox).contains("config.yaml:"));

    let (mut tower, sandbox) = on_tower();
    sandbox.json(&["checkpoint", "save", "--phase", "03-api"]);
    tower.kill();
    assert_eq!(line(&sandbox), "Phase 03-api · session $0.25 · context 42% · tower unavailable\n");
}
