//! Runs that go on without MCP, and get their record afterwards.

use serde_json::json;

use super::tower::held;
use super::{Run, decision, shaped, silent, started};
use crate::support::Sandbox;
use crate::support::tower::Tower;

fn finished_untracked(sandbox: &Sandbox) -> Run {
    let run = Run::start(sandbox, &["--without-mcp"]);
    run.emit_all([started("implementation")]);
    run.write("02_coder_change-summary.md", "First");
    silent(run.artifact("02_coder_change-summary.md"));
    silent(run.complete("completed"));
    run
}

#[test]
fn an_untracked_run_has_a_folder_and_names_but_no_index_or_log() {
    let run = finished_untracked(&Sandbox::new());
    assert!(shaped(&run.started["runId"], "99999999-999999Z-orchestrated"), "{}", run.started);
    assert!(shaped(&run.started["ticketId"], "99999999-ffff"), "{}", run.started);
    assert!(shaped(&run.started["fileTimestamp"], "99999999-999999Z"), "{}", run.started);
    assert_eq!(run.path("").read_dir().unwrap().count(), 1, "only the artifact is there");

    let state = run.state();
    assert_eq!((&state["status"], &state["tracked"]), (&json!("completed"), &json!(false)));
    assert_eq!(state["phases"]["implementation"]["status"], "in_progress");
    assert_eq!(state["artifacts"][0]["type"], "change-summary");
    run.emit(decision("late")).fails(2, "already ended");

    run.write("07_coder_change-summary.md", "Second");
    run.write("08_reviewer_review.md", "Fine");
    let found = run.sandbox.json(&["run", "change-summary", &run.dir]);
    assert_eq!(found["path"], json!(run.path("07_coder_change-summary.md")));
}

#[test]
fn a_run_made_with_no_tower_goes_up_only_on_sync_in_its_project() {
    let sandbox = Sandbox::new();
    let run = finished_untracked(&sandbox);
    let mut before = run.state();
    sandbox.run(&["sync"]).fails(7, "no Control Tower is configured");

    let tower = Tower::start(&sandbox);
    let client = tower.client(&sandbox, &tower.admin_token);
    client.run(&["activity", "Reached the tower"]).ok();
    assert_eq!(client.in_folder("../other").json(&["sync"])["elsewhere"], 4);
    assert!(!run.path("run-index.json").exists());

    assert_eq!(client.json(&["sync"])["sent"], 4);
    assert_eq!(client.json(&["sync"])["sent"], 0);
    before.as_object_mut().unwrap().remove("tracked");
    assert_eq!(run.state(), before);
    assert_eq!(run.index()["completedAt"], before["completedAt"]);
    let held = held(&tower, &tower.admin_token, &run.dir);
    assert_eq!((held.lines, held.state), (run.log(), before));
    assert_eq!(held.summary["late"], true);
}

#[test]
fn a_run_begun_in_an_outage_is_tracked_from_the_next_command_that_reaches_the_tower() {
    let sandbox = Sandbox::new();
    let mut tower = Tower::start(&sandbox);
    let client = tower.client(&sandbox, &tower.admin_token);
    tower.kill();
    let run = Run::start(&client, &["--without-mcp"]);
    run.emit_all([decision("during")]);
    tower.restart();
    client.run(&["log"]).ok();
    run.emit_all([decision("after")]);
    assert_eq!(run.log().len(), 3);
    assert_eq!(held(&tower, &tower.admin_token, &run.dir).lines, run.log());
}

#[test]
fn sync_local_writes_the_record_with_no_tower() {
    let sandbox = Sandbox::new();
    let run = finished_untracked(&sandbox);
    assert!(sandbox.run(&["sync", "--list"]).ok().stdout.contains("untracked"));
    let synced = sandbox.json(&["sync", "--local"]);
    assert_eq!((&synced["runs_written"], &synced["pending"]), (&json!(1), &json!(0)));
    assert_eq!(run.log().len(), 4);
}
