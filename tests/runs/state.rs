//! The fold, and how a run is shown.

use serde_json::{Value, json};

use super::{Run, local};

/// A finished run with all 15 kinds of event, one a minute from 09:00, as another tool would have written it.
fn every_event() -> Run {
    let events = json!([
        { "event": "run_started" },
        { "event": "phase_decision", "phase": "architecture", "run": false, "reason": "Small change" },
        { "event": "phase_started", "phase": "planning" },
        { "event": "phase_completed", "phase": "planning", "status": "completed", "data": { "stepCount": 4, "artifacts": "wrong type", "unlisted": 1 }, "tokens": 9100 },
        { "event": "waiting_for_input", "reason": "permission_prompt" },
        { "event": "input_received" },
        { "event": "artifact_written", "filename": "01_planner_plan.md", "role": "planner", "roleType": "planner", "agent": "p", "type": "plan", "phase": "planning", "iteration": 1 },
        { "event": "phase_started", "phase": "review" },
        { "event": "reviewer_dispatched", "reviewer": "tests" },
        { "event": "reviewer_completed", "reviewer": "tests", "status": "completed", "criticality": "high", "toolUses": 3 },
        { "event": "coder_fix_started", "iteration": 1 },
        { "event": "coder_fix_completed", "iteration": 1, "durationMs": 1.5 },
        { "event": "re_review_dispatched", "reviewers": ["tests"] },
        { "event": "re_review_completed", "criticalities": { "tests": "low" }, "tokens": 70 },
        { "event": "phase_completed", "phase": "review", "status": "approved", "data": { "aggregatedCriticality": "none" } },
        { "event": "phase_completed", "phase": "simplifier", "status": "skipped" },
        { "event": "run_completed", "status": "completed" },
        { "event": "run_failed", "status": "failed", "reason": "Merge conflict" },
    ]);
    let sandbox = local();
    let dir = sandbox.path("~/.ai/projects/project/tickets/41/20260402-090000Z");
    std::fs::create_dir_all(&dir).expect("a new folder");
    let run = Run { sandbox, dir: dir.display().to_string(), started: Value::Null };
    let context = json!({ "runId": "20260402-090000Z", "projectSlug": "project", "ticketId": "41", "projectRoot": "/notes", "branch": "main", "task": "Add \u{1b}[2Jsearch", "startedAt": at(0) });
    let index =
        json!({ "version": 3, "context": context, "config": { "effort": "low", "models": {} } });
    run.write("run-index.json", index.to_string());
    let lines = events.as_array().into_iter().flatten().enumerate().map(|(minute, event)| {
        let mut event = event.clone();
        event["t"] = at(minute).into();
        format!("{event}\r\n\r\n")
    });
    run.write("run-log.jsonl", lines.collect::<String>());
    run
}

fn at(minute: usize) -> String {
    format!("2026-04-02T09:{minute:02}:00Z")
}

#[test]
fn all_fifteen_events_fold_into_one_state() {
    let expected = json!({
        "runId": "20260402-090000Z", "projectSlug": "project", "ticketId": "41", "projectRoot": "/notes",
        "branch": "main", "task": "Add \u{1b}[2Jsearch", "startedAt": at(0), "effort": "low",
        "status": "failed", "reason": "Merge conflict", "completedAt": at(17),
        "phaseDecisions": { "architecture": { "run": false, "reason": "Small change" } },
        "artifacts": [{ "filename": "01_planner_plan.md", "role": "planner", "roleType": "planner", "agent": "p", "type": "plan", "phase": "planning", "iteration": 1, "createdAt": at(6) }],
        "phases": {
            "planning": { "status": "completed", "startedAt": at(2), "completedAt": at(3), "stepCount": 4, "usage": { "tokens": 9100 } },
            "parallelReview": {
                "status": "approved", "startedAt": at(7), "completedAt": at(14),
                "aggregatedCriticality": "none", "reviewRoundsUsed": 2, "coderFixCycleRan": true,
                "reviewers": { "tests": { "ran": true, "status": "completed", "criticality": "high", "reReviewCriticality": "low", "usage": { "toolUses": 3 } } },
                "selectiveReReview": { "ran": true, "reviewersDispatched": ["tests"], "additionalFixCycleRan": false },
                "iterations": [
                    { "reviewers": ["tests"], "dispatchedAt": at(8), "reviewsCompletedAt": at(9), "coderFixStartedAt": at(10), "coderFixCompletedAt": at(11), "usage": { "durationMs": 1.5 } },
                    { "reviewers": ["tests"], "dispatchedAt": at(12), "reviewsCompletedAt": at(13), "reReviewUsage": { "tokens": 70 } },
                ],
            },
            "codeSimplifier": { "status": "skipped", "completedAt": at(15), "ran": false, "actionableFindings": false, "coderFixCycleRan": false },
        },
    });
    assert_eq!(every_event().state(), expected);
}

#[test]
fn the_state_reads_well_as_text() {
    let run = every_event();
    insta::assert_snapshot!(run.sandbox.run(&["run", "state", &run.dir]).ok().stdout, @r"
    Run 20260402-090000Z: failed
    Task     Add \u{1b}[2Jsearch
    Project  project
    Ticket   41
    Branch   main
    Started  2026-04-02 09:00:00
    Took     17m
    Reason   Merge conflict

    Phase           Status     Took  Tokens  Details
    planning        completed    1m   9,100  stepCount 4
    parallelReview  approved     7m          aggregatedCriticality none, reviewRoundsUsed 2, coderFixCycleRan
    codeSimplifier  skipped
    architecture    not run                  Small change

    Reviewer  Status     Findings  Re-review  Tokens
    tests     completed  high      low

    Artifact            Role     Phase     Written
    01_planner_plan.md  planner  planning  2026-04-02 09:06:00
    ");
}

#[test]
fn the_list_finds_runs_in_both_bases_and_shows_what_is_wrong_with_each() {
    let sandbox = every_event().sandbox;
    let other = "~/ai-artifacts/projects/project/7";
    sandbox.write(&format!("{other}/20260403-090000Z-orchestrated/01_coder_plan.md"), "");
    sandbox.write(&format!("{other}/20260404-090000Z/run-index.json"), "{");
    sandbox.write(&format!("{other}/20260405-090000Z-interactive/notes.md"), "");
    sandbox.write("~/.ai/projects/elsewhere/tickets/1/20260406-090000Z/notes.md", "");
    insta::assert_snapshot!(sandbox.run(&["run", "list"]).ok().stdout, @r"
    Started              Ticket  Status      Task                 Folder
                         7       unreadable                       ~/ai-artifacts/projects/project/7/20260404-090000Z
                         7       untracked                        ~/ai-artifacts/projects/project/7/20260403-090000Z-orchestrated
    2026-04-02 09:00:00  41      failed      Add \u{1b}[2Jsearch  ~/.ai/projects/project/tickets/41/20260402-090000Z
    ");
    let count = |args: &[&str]| {
        sandbox.json(&[&["run", "list"], args].concat())["runs"].as_array().map(Vec::len)
    };
    assert_eq!(
        [count(&["--global"]), count(&["--ticket", "#41"]), count(&["--limit", "2"])],
        [4, 1, 2].map(Some)
    );
}

#[test]
fn an_event_past_the_limits_is_refused() {
    let run = Run::local();
    let emit = |json: String| run.sandbox.run_with(&["run", "event", &run.dir, "-"], json);
    let with_data = |data: String| {
        format!(
            r#"{{"event":"phase_completed","phase":"planning","status":"completed","data":{{"a":{data}}}}}"#
        )
    };
    emit(with_data(format!("\"{}\"", "x".repeat(1024 * 1024)))).fails(2, "at most 1048576 bytes");
    emit(with_data("[".repeat(100_000) + &"]".repeat(100_000))).fails(2, "Event validation failed");
    emit(with_data(format!("\"{}\"", "x".repeat(1000 * 1000)))).ok();
    run.complete("completed").ok();
    assert_eq!(run.log().len(), 3);
}
