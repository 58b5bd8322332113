//! Which back end is used, and that the two behave alike.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::support::free_port;

in_both_modes!(
    parallel_writers_lose_nothing,
    worktrees_are_one_project_with_two_lanes,
    users_text_comes_back_exactly,
    days_follow_the_callers_zone,
    a_save_after_the_clock_was_set_back_is_the_latest,
    a_late_replay_hides_no_newer_work,
    the_next_save_ends_a_hold,
    a_retry_is_stored_once,
);

fn parallel_writers_lose_nothing(sandbox: &Sandbox) {
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut has_loaded = false;
            while !done.load(Ordering::Relaxed) {
                let state = state(sandbox);
                has_loaded |= !state.is_null();
                assert!(
                    !has_loaded
                        || state["decisions"] == json!([state["task"].as_str().expect("a task")]),
                    "{state}"
                );
            }
        });
        let writer = |writer| {
            scope.spawn(move || {
                for step in 1..=50 {
                    let name = format!("w{writer}-{step}");
                    sandbox.run(&["activity", &name]).ok();
                    if step % 10 == 0 {
                        save(sandbox, &name, &["--decision", &name]);
                    }
                }
            })
        };
        let writers: Vec<_> = (1..=8).map(writer).collect();
        let failures = writers.into_iter().filter_map(|writer| writer.join().err()).count();
        done.store(true, Ordering::Relaxed);
        assert_eq!(failures, 0);
    });
    let messages = messages(sandbox);
    assert_eq!(messages.len(), 400);
    for writer in 1..=8 {
        let own = messages.iter().filter(|message| message.starts_with(&format!("w{writer}-")));
        assert!(own.cloned().eq((1..=50).map(|step| format!("w{writer}-{step}"))));
    }
    let tasks = saved_tasks(sandbox);
    assert_eq!(tasks.len(), 40);
    assert_eq!(state(sandbox)["task"], tasks[0]);
}

fn worktrees_are_one_project_with_two_lanes(main: &Sandbox) {
    main.git_init();
    main.git(&["worktree", "add", "--quiet", "-b", "search", "../search"]);
    let search = main.in_folder("../search");
    save(main, "01.1", &[]);
    spend(main, "1", &[]);
    let before = std::fs::read(main.path(TRANSPONDER)).ok();

    let borrowed = search.run(&["cockpit"]).ok().stdout;
    assert!(
        borrowed.contains("Task 01.1") && borrowed.contains("by dev in lane main"),
        "{borrowed}"
    );
    save(&search, "02.4", &[]);
    spend(&search, "2", &[]);

    assert_eq!((&state(main)["task"], &state(&search)["task"]), (&json!("01.1"), &json!("02.4")));
    assert_eq!(saved_tasks(main), ["02.4", "01.1"]);
    assert_eq!(
        column(&main.json(&["cost", "report", "--by", "lane"])["rows"], "/key"),
        ["main", "search"]
    );
    assert_eq!(main.json(&["cockpit", "--list"])["projects"].as_array().map(Vec::len), Some(1));
    assert_eq!(std::fs::read(main.path(TRANSPONDER)).ok(), before);
    assert_eq!(main.git(&["ls-files", "-v"]) + &search.git(&["ls-files", "-v"]), "");
}

fn users_text_comes_back_exactly(sandbox: &Sandbox) {
    let (decision, blocker, todo) =
        ("Cap is $1,200 ($& and $1 stay)", "None of the 3 hosts answer", "Split it\n## Blockers");
    save(
        sandbox,
        "01.1",
        &["--decision", decision, "--blocker", blocker, "--todo", todo, "--next", ""],
    );
    let expected = json!({"phase": "01", "task": "01.1", "decisions": [decision], "todos": [todo], "blockers": [blocker], "next": ""});
    let notes = "## My notes\n\n| Phase | Mine |\n|---|---|\n| Task | 7 |\n\n- Blockers: ask ops\n";
    let file = || std::fs::read_to_string(sandbox.path(TRANSPONDER)).ok();
    if let Some(text) = file() {
        sandbox.write(TRANSPONDER, format!("{text}\n{notes}"));
    }
    let size = file().map(|text| text.len());
    for _ in 0..10 {
        let state = state(sandbox).to_string();
        assert_eq!(state, expected.to_string());
        sandbox.run_with(&["checkpoint", "save", "--state", "-"], state).ok();
    }
    assert!(file().is_none_or(|text| text.contains(notes)));
    // The time in the file's mark has up to seven characters of fraction.
    assert!(file().map(|text| text.len()) <= size.map(|size| size + 7));

    let message = " two\r\n### 2026-01-01 lines | <!-- x --> \\ **bold** ";
    sandbox.run(&["activity", message]).ok();
    sandbox
        .run(&["progress", "--phase", "a|b", "--task", "None", "--status", "failed", message])
        .ok();
    assert_eq!(messages(sandbox), [message, message]);
    let progress = &sandbox.json(&["log"])["entries"][1];
    assert_eq!(
        json!([progress["phase"], progress["task"], progress["status"]]),
        json!(["a|b", "None", "failed"])
    );
}

fn days_follow_the_callers_zone(sandbox: &Sandbox) {
    spend(sandbox, "1", &["--at", "2026-03-10T03:30:00Z"]);
    spend(sandbox, "2", &["--at", "2026-03-10T07:00:00Z"]);
    let days = |zone: &str, more: &[&str]| -> Value {
        let report =
            sandbox.with_env("TZ", zone).json(&[&["cost", "report", "--by", "day"], more].concat());
        report["rows"]
            .as_array()
            .expect("rows")
            .iter()
            .map(|row| json!([row["key"], row["cost"]]))
            .collect()
    };
    assert_eq!(days("America/Denver", &[]), json!([["2026-03-09", 1.0], ["2026-03-10", 2.0]]));
    assert_eq!(days("America/Denver", &["--since", "2026-03-10"]), json!([["2026-03-10", 2.0]]));
    assert_eq!(days("Asia/Kolkata", &[]), json!([["2026-03-10", 3.0]]));
}

fn a_save_after_the_clock_was_set_back_is_the_latest(sandbox: &Sandbox) {
    // What a machine whose clock ran ahead has replayed.
    let ahead = json!({"id": "01900000-0000-7000-8000-000000000009", "created_at": "2099-01-01T00:00:00Z", "state": {"task": "before"}});
    call_tool(sandbox, "records_write", json!({"records": [{"checkpoint": ahead}]}));
    for task in ["after", "later"] {
        save(sandbox, task, &[]);
        assert_eq!(state(sandbox)["task"], task);
    }
    assert_eq!(saved_tasks(sandbox), ["later", "after", "before"]);
}

fn a_late_replay_hides_no_newer_work(sandbox: &Sandbox) {
    save(sandbox, "new", &[]);
    save(sandbox, "old", &["--at", "2h"]);
    assert_eq!(state(sandbox)["task"], "new");
    assert_eq!(saved_tasks(sandbox), ["new", "old"]);
}

fn the_next_save_ends_a_hold(sandbox: &Sandbox) {
    save(sandbox, "01.1", &["--hold", "--next", "Finish the parser"]);
    let resumed = sandbox.run(&["cockpit"]).ok().stdout;
    assert!(
        resumed.contains("Holding pattern") && resumed.contains("Next: Finish the parser"),
        "{resumed}"
    );
    save(sandbox, "01.2", &[]);
    let loaded = sandbox.json(&["cockpit"]);
    assert_eq!((&loaded["hold"], &loaded["state"]["task"]), (&json!(false), &json!("01.2")));
    assert!(!sandbox.path(HOLD).exists() && !sandbox.path(".autopilot/archive").exists());
}

const ID: &str = "01900000-0000-7000-8000-000000000001";

fn a_retry_is_stored_once(sandbox: &Sandbox) {
    for _ in 0..2 {
        assert_eq!(spend(sandbox, "0.40", &["--id", ID])["id"], ID);
        sandbox.run(&["activity", "once", "--id", ID]).ok();
        save(sandbox, "first", &["--id", ID]);
    }
    assert_eq!((spent(sandbox), messages(sandbox)), (json!(0.4), vec!["once".to_owned()]));
    spend(sandbox, "0.40", &[]);
    assert_eq!(spent(sandbox), 0.8);
    save(sandbox, "second", &[]);
    save(sandbox, "first", &["--id", ID]);
    assert_eq!(state(sandbox)["task"], "second");
    assert_eq!(saved_tasks(sandbox), ["second", "first"]);
}

#[test]
fn a_retry_across_a_towers_restart_is_stored_once() {
    let (mut tower, sandbox) = on_tower();
    spend(&sandbox, "0.40", &["--id", ID]);
    tower.restart();
    assert_eq!(spend(&sandbox, "0.40", &["--id", ID])["id"], ID);
    assert_eq!(spent(&sandbox), 0.4);
}

const RULE: &str = "━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━";
const LOCAL: &str = "AUTOPILOT: COCKPIT                                      Local";
const TOWER: &str = "AUTOPILOT: COCKPIT                              Control Tower";

#[test]
fn with_nothing_configured_the_files_are_used_silently() {
    let sandbox = Sandbox::new();
    let fresh = sandbox.run(&["cockpit"]).ok();
    let purpose = "   Return to cockpit - resume flight from waypoint";
    assert_eq!(
        fresh.stdout,
        format!("{RULE}\n{LOCAL}\n{purpose}\n{RULE}\n\nNo checkpoint found - starting fresh\n")
    );
    assert_eq!(fresh.stderr, "");
    assert!(
        !sandbox.path(".autopilot").exists() && !sandbox.path("~/autopilot").exists(),
        "reading creates nothing"
    );

    let saved = sandbox.run(&["checkpoint", "save", "--phase", "03-api", "--task", "03.2"]).ok();
    assert_eq!((saved.stdout.as_str(), saved.stderr.as_str()), ("", "State saved locally\n"));
    assert_eq!(sandbox.run(&["activity", "quiet"]).to_string(), "exit: 0\nstdout:\nstderr:\n");
    assert_eq!(sandbox.json(&["activity", "again"])["path"], json!(sandbox.path(PROGRESS)));
    assert!(
        sandbox.run(&["cockpit"]).stdout.contains("\nCheckpoint loaded: Phase 03-api, Task 03.2\n")
    );
}

#[test]
fn a_tower_that_is_down_halts_unless_the_files_are_forced() {
    let sandbox =
        Sandbox::new().with_env("AUTOPILOT_URL", format!("http://127.0.0.1:{}", free_port()));
    for args in [
        &["cockpit"][..],
        &["activity", "lost?"],
        &["checkpoint", "save", "--phase", "1"],
        &["cost", "report"],
    ] {
        sandbox.run(args).fails(3, "Control Tower MCP unavailable.");
    }
    assert!(!sandbox.path(".autopilot").exists());
    save(&sandbox, "01.1", &["--local"]);
    let forced = sandbox
        .run(&["cockpit", "--local"])
        .fails(0, "Using local file-based state (--local flag)");
    assert!(
        forced.stdout.contains(LOCAL)
            && forced.stdout.contains("Task 01.1")
            && !forced.stdout.contains("dashboard")
    );
}

#[test]
fn output_differs_only_in_the_source_and_the_link() {
    let (tower, remote) = on_tower();
    assert!(
        !remote.run(&["cockpit"]).ok().stdout.contains("dashboard"),
        "an unregistered project has no page"
    );
    let session = |sandbox: &Sandbox| {
        let second = "01900000-0000-7000-8000-000000000002";
        save(sandbox, "01.1", &["--todo", "a", "--id", ID, "--at", "2026-03-10T09:00:00Z"]);
        save(
            sandbox,
            "01.2",
            &["--blocker", "b", "--name", "two", "--id", second, "--at", "2026-03-10T10:00:00Z"],
        );
        sandbox.run(&["activity", "Chose SQLite", "--at", "2026-03-10T09:30:00Z"]).ok();
        sandbox
            .run(&[
                "progress",
                "--phase",
                "01",
                "--task",
                "01.1",
                "--status",
                "completed",
                "--at",
                "2026-03-11",
            ])
            .ok();
        spend(sandbox, "0.25", &[]);
        let reads = [
            "cockpit",
            "checkpoint load",
            "checkpoint list",
            "checkpoint diff",
            "log",
            "cost report",
            "cost report --csv",
        ];
        reads
            .map(|command| sandbox.run(&command.split(' ').collect::<Vec<_>>()).ok().stdout)
            .concat()
    };
    let (local, on_tower) = (session(&Sandbox::new()), session(&remote));
    let link = on_tower.lines().find(|line| line.starts_with("View in dashboard: ")).unwrap();
    assert!(link.starts_with(&format!("View in dashboard: {}/projects/", tower.url)), "{link}");
    assert!(on_tower.contains(TOWER));
    assert_eq!(on_tower.replace(&format!("\n{link}\n"), "").replace(TOWER, LOCAL), local);

    remote
        .run(&["checkpoint", "save", "--phase", "2"])
        .fails(0, "Checkpoint saved via Control Tower");
    remote.run(&["checkpoint", "load"]).fails(0, "Checkpoint loaded from Control Tower");
    let teammate = tower.client(&remote, &tower.user("lead", "member"));
    remote.git_init();
    remote.git(&["remote", "add", "origin", "https://example.com/team/app"]);
    save(&remote, "01.3", &[]);
    assert!(teammate.run(&["cockpit"]).ok().stdout.contains("saved by dev in lane main"));
}
