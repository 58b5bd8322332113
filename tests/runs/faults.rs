//! Ways in which a run's record could mislead, each closed.

use std::collections::HashSet;

use serde_json::json;

use super::{Run, decision, init_arguments, local, set_policy, silent, started};
use crate::support::Sandbox;
use crate::support::clients::{Client, Sdk};

fn reviewed(reviewer: &str, criticality: &str) -> serde_json::Value {
    json!({ "event": "reviewer_completed", "reviewer": reviewer, "status": "completed", "criticality": criticality })
}

#[test]
fn twenty_runs_started_at_once_for_one_ticket_are_twenty_runs() {
    let sandbox = &Sandbox::new();
    for mode in ["--local", "--without-mcp"] {
        let runs: Vec<_> = std::thread::scope(|scope| {
            let start = |_| scope.spawn(move || Run::start(sandbox, &["--ticket", "41", mode]));
            (0..20)
                .map(start)
                .collect::<Vec<_>>()
                .into_iter()
                .map(|run| run.join().unwrap())
                .collect()
        });
        assert_eq!(runs.iter().map(|run| &run.dir).collect::<HashSet<_>>().len(), 20);
        for run in runs {
            assert_eq!(run.state()["runId"], run.started["runId"]);
        }
    }
    assert_eq!(sandbox.json(&["run", "list"])["runs"].as_array().unwrap().len(), 40);
}

#[test]
fn a_ticket_or_slug_cannot_leave_the_base() {
    let sandbox = local();
    for flag in ["--ticket", "--slug"] {
        for name in ["../../../escape", "..", "a/b", "a\\b", "", ".hidden"] {
            sandbox
                .run(&["run", "init", "--task", "t", flag, name])
                .fails(2, "must be a plain name");
        }
    }
    sandbox.run(&["run", "init", "--task", "t", "--ticket", "##"]).fails(2, "ticketId");
    assert_eq!(sandbox.home.read_dir().unwrap().count(), 0);
    assert_eq!(sandbox.root.read_dir().unwrap().count(), 2);
}

#[test]
fn a_config_that_could_not_be_read_back_is_refused() {
    let sandbox = local();
    for (config, key) in
        [(r#"{"maxReviewRounds":"3"}"#, "maxReviewRounds"), (r#"{"effort":null}"#, "effort")]
    {
        sandbox
            .run(&["run", "init", "--task", "t", "--config", config])
            .fails(2, &format!("config.{key} must be"));
    }
    assert!(!sandbox.path("~/.ai").exists());
}

#[test]
fn a_run_ends_once() {
    let run = Run::local();
    run.emit_all([json!({ "event": "waiting_for_input", "reason": "idle_prompt" })]);
    silent(run.complete("failed"));
    let (state, log) = (run.state(), run.log());
    assert!(state.get("waitingForInput").is_none());
    run.complete("completed").fails(2, "already ended as `failed`");
    run.emit(started("review")).fails(2, "already ended as `failed`");
    silent(run.complete("failed"));
    assert_eq!((run.state(), run.log()), (state, log));
}

#[test]
fn an_emitted_event_cannot_start_or_end_a_run() {
    let run = Run::local();
    run.emit(json!({ "event": "run_started" })).fails(2, "only init_run");
    for event in ["run_completed", "run_failed"] {
        run.emit(json!({ "event": event, "status": "completed" })).fails(2, "complete_run");
    }
    assert_eq!(run.log().len(), 1);
}

#[test]
fn a_folder_that_is_no_run_is_left_alone() {
    let run = Run::local();
    run.sandbox
        .run(&["run", "event", ".", &started("planning").to_string()])
        .fails(1, "is not a run's folder");
    assert_eq!(run.sandbox.project.read_dir().unwrap().count(), 0);
    run.write("run-index.json", "{\n\"version\": 3,");
    run.complete("completed").fails(1, "run-index.json:2");
    assert_eq!(run.log().len(), 1);
}

#[test]
fn an_event_after_a_torn_line_survives_and_the_index_is_replaced_whole() {
    let run = Run::local();
    let torn = r#"{"t":"2026-04-02T08:30:11.402Z","event":"phase_st"#;
    run.write("run-log.jsonl", run.read("run-log.jsonl") + torn);
    run.emit_all([started("planning")]);
    assert_eq!(run.read("run-log.jsonl").lines().nth(1), Some(torn));
    assert_eq!(run.state()["phases"]["planning"]["status"], "in_progress");

    std::fs::hard_link(run.path("run-index.json"), run.path("as-a-reader-has-it")).unwrap();
    silent(run.complete("completed"));
    assert!(
        run.index()["completedAt"].is_string()
            && !run.read("as-a-reader-has-it").contains("completedAt")
    );
}

#[test]
fn a_damaged_log_shows_as_damaged() {
    let run = Run::local();
    run.write(
        "run-log.jsonl",
        run.read("run-log.jsonl") + "\nnoise\n{\"t\":\"x\",\"event\":\"phase_started\"}\n",
    );
    let state = run.state();
    let damage = json!([{ "line": 3, "reason": "the line is not a JSON object" }, { "line": 4, "reason": "phase: required" }]);
    assert_eq!((&state["damagedLines"], &state["damage"]), (&json!(2), &damage));
    assert!(
        run.sandbox
            .run(&["run", "state", &run.dir])
            .ok()
            .stdout
            .contains("run-log.jsonl:4: phase: required")
    );
    assert!(run.sandbox.run(&["run", "list"]).ok().stdout.contains("in progress, damaged"));
}

#[test]
fn tracked_and_untracked_runs_share_a_base_and_broken_preferences_stop_both() {
    let sandbox = Sandbox::new();
    for mode in ["--local", "--without-mcp"] {
        assert!(
            Run::start(&sandbox, &[mode])
                .path("")
                .starts_with(sandbox.path("~/.ai/projects/project"))
        );
    }
    sandbox.write(".agents/preferences.yaml", "artifacts:\n  base_dir: [unclosed\n");
    for mode in ["--local", "--without-mcp"] {
        sandbox.run(&["run", "init", "--task", "t", mode]).fails(7, "preferences.yaml:");
    }
}

#[test]
fn a_phase_may_end_as_needing_manual_review() {
    let run = Run::local();
    run.emit_all([
        json!({ "event": "phase_completed", "phase": "review", "status": "needs_manual_review" }),
    ]);
    assert_eq!(run.state()["phases"]["parallelReview"]["status"], "needs_manual_review");
}

#[test]
fn the_reviews_totals_are_current_in_mid_review() {
    let run = Run::local();
    let totals = || {
        let review = run.state()["phases"]["parallelReview"].take();
        json!([
            review["reviewRoundsUsed"],
            review["aggregatedCriticality"],
            review["selectiveReReview"]["additionalFixCycleRan"]
        ])
    };
    run.emit_all([started("review"), reviewed("code", "high"), reviewed("tests", "low")]);
    assert_eq!(totals(), json!([1, "high", null]));
    run.emit_all([
        json!({ "event": "coder_fix_started", "iteration": 1 }),
        json!({ "event": "re_review_dispatched", "reviewers": ["code"] }),
        json!({ "event": "re_review_completed", "criticalities": { "code": "medium" } }),
    ]);
    assert_eq!(totals(), json!([2, "medium", false]));
    run.emit_all([json!({ "event": "coder_fix_started", "iteration": 2 })]);
    assert_eq!(totals(), json!([2, "medium", true]));
}

#[test]
fn iterations_and_usage_must_make_sense() {
    let run = Run::local();
    for iteration in [json!(0), json!(-1), json!(1.5), json!(1e9)] {
        run.emit(json!({ "event": "coder_fix_started", "iteration": iteration }))
            .fails(2, "from 1 to 100");
    }
    run.emit(json!({ "event": "coder_fix_completed", "iteration": 1, "tokens": -5 }))
        .fails(2, "tokens: must not be negative");
    run.emit_all([json!({ "event": "coder_fix_started", "iteration": 3 })]);
    let rounds = run.state()["phases"]["parallelReview"]["iterations"].take();
    assert_eq!(
        (&rounds[0], &rounds[1]),
        (&json!({ "reviewers": [] }), &json!({ "reviewers": [] }))
    );
    assert!(rounds[2]["coderFixStartedAt"].is_string());
}

#[test]
fn nothing_that_was_accepted_vanishes_from_the_state() {
    let run = Run::local();
    run.emit_all([reviewed("never dispatched", "low"), started("review"), started("review")]);
    assert_eq!(
        run.state()["phases"]["parallelReview"]["reviewers"]["never dispatched"]["criticality"],
        "low"
    );

    let completed = |key: &str, value| json!({ "event": "phase_completed", "phase": "planning", "status": "completed", key: value });
    run.emit(completed("tool_uses", json!(3))).fails(2, "write `toolUses`");
    run.emit(completed("tokns", json!(3))).fails(2, "write `tokens`");
    run.emit(completed("mood", json!(3))).fails(0, "it was dropped: mood");
    run.emit(completed("data", json!({ "stepCount": "4" })))
        .fails(0, "data.stepCount is in the log but not in the state");
}

#[test]
fn an_artifact_is_a_file_in_the_runs_folder_and_is_listed_once() {
    let run = Run::local();
    run.artifact("../01_coder_plan.md").fails(2, "must be a plain name");
    run.artifact("01_coder_plan.md").fails(2, "there is no file");
    run.write("01_coder_plan.md", "Plan");
    silent(run.artifact("01_coder_plan.md"));
    silent(run.artifact(&run.path("01_coder_plan.md").display().to_string()));
    let artifacts = run.state()["artifacts"].take();
    assert_eq!(
        (artifacts.as_array().unwrap().len(), &artifacts[0]["roleType"]),
        (1, &json!("author"))
    );
}

#[test]
fn no_path_depends_on_the_servers_folder_and_the_id_is_the_start_time() {
    let sandbox = Sandbox::new();
    let mut agent = Client::stdio(Sdk::TypeScript1, &sandbox, &["mcp"]);
    let mut relative = init_arguments(&sandbox);
    relative["projectRoot"] = "notes".into();
    for (tool, arguments) in [
        ("init_run", relative),
        ("emit_event", json!({ "runDir": "runs/1", "event": decision("a") })),
        ("get_run_state", json!({ "runDir": "runs/1" })),
    ] {
        let result = agent.call(tool, arguments);
        assert!(
            result["isError"] == true && result.to_string().contains("must be an absolute path"),
            "{result}"
        );
    }
    let run = agent.ok("init_run", init_arguments(&sandbox));
    let digits = |key: &str| {
        run[key].as_str().unwrap().chars().filter(char::is_ascii_digit).take(14).collect::<String>()
    };
    assert_eq!(digits("runId"), digits("timestamp"));
}

#[test]
fn artifact_100_follows_99_and_an_unknown_policy_is_an_error() {
    let run = Run::local();
    run.sandbox.run(&["run", "change-summary", &run.dir]).fails(1, "no change summary yet");
    run.write("99_coder_change-summary.md", "");
    run.write("100_coder_change-summary.md", "");
    assert!(
        run.sandbox
            .run(&["run", "change-summary", &run.dir])
            .ok()
            .stdout
            .ends_with("/100_coder_change-summary.md\n")
    );

    let file = set_policy(&run.sandbox, ".agents/preferences.yaml", "requird");
    let cause = format!(
        "{}: `requird` is not an MCP policy: use required, optional or prompt",
        file.display()
    );
    run.sandbox.run(&["run", "init", "--task", "t"]).fails(7, &cause);
}
