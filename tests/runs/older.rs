//! Indexes of other versions.

use serde_json::{Value, json};

use super::{Run, local, started};

fn run_with(file: &str, index: &Value) -> Run {
    let sandbox = local();
    let path = sandbox.write(&format!("old/{file}"), index.to_string());
    Run { sandbox, dir: path.with_file_name("").display().to_string(), started: Value::Null }
}

fn context() -> Value {
    json!({
        "runId": "20260110-080000Z", "projectSlug": "notes", "projectRoot": "/notes", "branch": "main",
        "task": "Add search", "startedAt": "2026-01-10T08:00:00Z", "completedAt": null, "status": "in_progress",
        "phases": { "planning": null, "review": { "status": "rework", "rounds": 2 } },
    })
}

#[test]
fn versions_1_and_2_are_read_but_never_changed() {
    let decisions = json!({ "planning": { "run": false, "disposition": "absent" } });
    let (mut first, mut second) = (context(), context());
    first["phaseDecision"] = decisions.clone();
    first["maxReviewRounds"] = 2.into();
    second["phaseDecisions"] = decisions.clone();
    let second = json!({ "version": 2, "context": second, "config": { "maxReviewRounds": 2, "pipeline": [] } });
    let expected = json!({
        "runId": "20260110-080000Z", "projectSlug": "notes", "projectRoot": "/notes", "branch": "main",
        "task": "Add search", "startedAt": "2026-01-10T08:00:00Z", "status": "in_progress", "maxReviewRounds": 2,
        "phases": { "review": { "status": "rework", "rounds": 2 } }, "phaseDecisions": decisions, "artifacts": [],
    });
    for run in [run_with("status.json", &first), run_with("run-index.json", &second)] {
        assert_eq!(run.state(), expected);
        run.emit(started("planning")).fails(2, "version 1 or 2");
        assert_eq!(run.path("").read_dir().unwrap().count(), 1);
    }
}

#[test]
fn a_newer_version_is_refused_untouched() {
    let index = json!({ "version": 4, "context": context(), "config": {} });
    let run = run_with("run-index.json", &index);
    run.complete("completed").fails(1, "upgrade autopilot");
    assert_eq!(run.index(), index);
}
