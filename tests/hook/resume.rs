//! State across compaction, the end of a session and an outage.

use serde_json::{Value, json};

use super::{assert_says, context, send, send_with, write_todos};
use crate::support::Sandbox;
use crate::usage::logs::{in_both_modes, jsonl, machine, on_tower, reply};

fn save_plan(sandbox: &Sandbox) {
    sandbox.json(&[
        "checkpoint",
        "save",
        "--phase",
        "02-plan",
        "--decision",
        "Use cursors",
        "--todo",
        "Ask the lead",
    ]);
}

fn state(sandbox: &Sandbox) -> Value {
    sandbox.json(&["checkpoint", "load"])["state"].take()
}

fn after_compaction(sandbox: &Sandbox) -> Value {
    send_with(sandbox, "SessionStart", json!({"source": "compact"}))
}

#[test]
fn state_survives_compaction() {
    in_both_modes(|sandbox| {
        assert_eq!(send(sandbox, "SessionStart"), Value::Null);
        save_plan(sandbox);
        let saved = state(sandbox);
        assert_eq!(send_with(sandbox, "PreCompact", json!({"trigger": "auto"})), Value::Null);
        let answer = after_compaction(sandbox);
        assert_eq!(answer["hookSpecificOutput"]["hookEventName"], "SessionStart");
        assert_says(context(&answer), &["Phase: 02-plan", "- Use cursors"]);
        assert_eq!(state(sandbox), saved);
    });
}

#[test]
fn state_survives_compaction_when_the_tower_goes_down_after_the_save() {
    let (mut tower, sandbox) = on_tower();
    save_plan(&sandbox);
    tower.kill();
    let answer = send(&sandbox, "PreCompact");
    assert_eq!(answer.as_object().unwrap().keys().collect::<Vec<_>>(), ["systemMessage"]);
    let answer = after_compaction(&sandbox);
    assert_says(context(&answer), &["02-plan", "Use cursors", "last seen"]);
    assert_says(&answer["systemMessage"], &["Control Tower unavailable"]);

    write_todos(&sandbox, &[("Page the list", "pending")]);
    send(&sandbox, "PreCompact");
    assert_says(context(&after_compaction(&sandbox)), &["Use cursors", "Page the list", "queued"]);
    tower.restart();
    sandbox.json(&["sync"]);
    assert_eq!(state(&sandbox)["todos"], json!(["Ask the lead", "Page the list"]));
    assert!(!sandbox.path(".autopilot").exists());
}

#[test]
fn a_checkpoint_that_any_command_has_shown_is_handed_back_in_an_outage() {
    let (mut tower, sandbox) = on_tower();
    save_plan(&sandbox);
    let commands = [&["checkpoint", "load"][..], &["cockpit"], &["altitude"], &["takeoff"]];
    let machines = commands.map(|args| {
        let machine = sandbox.with_env("AUTOPILOT_HOME", sandbox.home.join(args[0]).display());
        machine.run(args).ok();
        machine
    });
    tower.kill();
    for machine in &machines {
        assert_says(context(&send(machine, "SessionStart")), &["Use cursors", "last seen"]);
    }
}

#[test]
fn what_is_saved_during_an_outage_never_hides_newer_work_on_the_tower() {
    for has_seen_one in [true, false] {
        let (mut tower, laptop) = on_tower();
        let desktop = laptop.with_env("AUTOPILOT_HOME", laptop.path("~/desktop").display());
        if has_seen_one {
            save_plan(&laptop);
        }
        desktop.json(&["checkpoint", "save", "--phase", "03-api"]);
        tower.kill();
        write_todos(&laptop, &[("Page the list", "pending")]);
        send(&laptop, "SessionEnd");
        tower.restart();
        laptop.json(&["sync"]);
        assert_eq!(state(&laptop)["phase"], "03-api");
        let kept = [laptop.json(&["checkpoint", "list"]), laptop.json(&["log"])];
        assert!(kept.iter().any(|list| list.to_string().contains("Page the list")), "{kept:?}");
    }
}

#[test]
fn the_end_of_a_session_goes_on_from_a_checkpoint_that_is_still_queued() {
    let (mut tower, sandbox) = on_tower();
    save_plan(&sandbox);
    write_todos(&sandbox, &[("Page the list", "pending")]);
    tower.kill();
    sandbox.json(&["checkpoint", "save", "--phase", "03-api", "--queue"]);
    tower.restart();
    send(&sandbox, "SessionEnd");
    let state = state(&sandbox);
    assert_eq!([&state["phase"], &state["todos"]], [&json!("03-api"), &json!(["Page the list"])]);
}

#[test]
fn a_checkpoint_gains_the_todos_the_commit_and_the_changed_files() {
    in_both_modes(|sandbox| {
        sandbox.git_init();
        sandbox.json(&[
            "checkpoint",
            "save",
            "--phase",
            "02",
            "--todo",
            "Ask",
            "--todo",
            "Test",
            "--hold",
        ]);
        sandbox.git(&["commit", "--quiet", "--allow-empty", "--message", "More"]);
        sandbox.write("größe 1.rs", "");
        write_todos(sandbox, &[("Test", "in_progress"), ("Dropped", "pending")]);
        write_todos(sandbox, &[("Test", "completed"), ("Document", "pending")]);
        let status = json!({"session_id": "s1", "context_window": {"used_percentage": 83.4}});
        sandbox.run_with(&["statusline"], status.to_string()).ok();
        send(sandbox, "PreCompact");
        send(sandbox, "SessionEnd");

        assert_eq!(
            state(sandbox),
            json!({"phase": "02", "todos": ["Ask", "Document"], "decisions": [], "blockers": [],
                "changed_files": ["größe 1.rs"], "branch": "main"})
        );
        assert_eq!(
            sandbox.json(&["checkpoint", "list"])["checkpoints"].as_array().unwrap().len(),
            2
        );
        let commit = sandbox.git(&["rev-parse", "--short=7", "HEAD"]);
        assert_says(context(&send(sandbox, "SessionStart")), &[commit.trim(), "83%", "paused"]);
    });
}

#[test]
fn tasks_that_are_made_side_by_side_are_all_saved() {
    let sandbox = &machine();
    std::thread::scope(|scope| {
        for id in 1..=6 {
            let call = json!({"tool_name": "TaskCreate", "tool_input": {"subject": format!("Step {id}")},
                "tool_response": {"task": {"id": id.to_string()}}});
            scope.spawn(move || assert_eq!(send_with(sandbox, "PostToolUse", call), Value::Null));
        }
    });
    let update = |id: &str, status: &str| {
        let call =
            json!({"tool_name": "TaskUpdate", "tool_input": {"taskId": id, "status": status}});
        send_with(sandbox, "PostToolUse", call);
    };
    let todos = || {
        send(sandbox, "SessionEnd");
        let mut todos: Vec<String> =
            serde_json::from_value(state(sandbox)["todos"].take()).unwrap();
        todos.sort();
        todos
    };
    update("1", "completed");
    update("2", "deleted");
    update("3", "in_progress");
    assert_eq!(todos(), ["Step 3", "Step 4", "Step 5", "Step 6"]);
    // The session is resumed.
    update("3", "completed");
    assert_eq!(todos(), ["Step 4", "Step 5", "Step 6"]);
}

#[test]
fn a_large_state_is_handed_over_in_under_ten_thousand_characters() {
    let sandbox = &machine();
    let decisions: Vec<_> = (0..2_000).map(|number| format!("Decision {number} stands")).collect();
    let state = json!({"decisions": decisions, "phase": "07", "next": "Ship", "todos": ["Tag it"]});
    sandbox.run_with(&["checkpoint", "save", "--state", "-"], state.to_string()).ok();
    let answer = send(sandbox, "SessionStart");
    assert_says(context(&answer), &["Phase: 07\nNext: Ship", "Decision 0 ", " more\n", "- Tag it"]);
    assert!(context(&answer).as_str().unwrap().chars().count() < 10_000);
}

#[test]
fn the_project_is_the_one_that_the_event_names() {
    let sandbox = &machine();
    let other = sandbox.in_folder("../other");
    save_plan(&other);
    assert_says(
        context(&send_with(sandbox, "SessionStart", json!({"cwd": other.project}))),
        &["02-plan"],
    );
}

#[test]
fn an_agent_that_steps_into_a_submodule_keeps_its_projects_state() {
    let sandbox = &machine();
    sandbox.git_init();
    sandbox.run(&["checkpoint", "save", "--phase", "02-plan", "--task", "02.1"]).ok();
    sandbox.write("vendor/lib/file", "");
    sandbox.git(&["init", "-q", "vendor/lib"]);
    let agent = &sandbox.with_env("CLAUDE_PROJECT_DIR", sandbox.project.display());
    let filed_under =
        sandbox.project.to_string_lossy().replace(|it: char| !it.is_ascii_alphanumeric(), "-");
    let line = reply(&sandbox.in_folder(sandbox.path("vendor/lib")), "m1", 1_000, 300);
    let transcript =
        sandbox.write(&format!("~/.claude/projects/{filed_under}/s1.jsonl"), jsonl(&[line]));
    let inside = json!({ "cwd": sandbox.path("vendor/lib"), "transcript_path": transcript });
    send_with(agent, "PreCompact", inside.clone());
    assert_says(context(&send_with(agent, "SessionStart", inside)), &["02-plan"]);
    assert!(!sandbox.path("vendor/lib/.autopilot").exists());
    assert_eq!(sandbox.json(&["cost", "report"])["total"]["cost"], 0.005);
}
