//! Our own files, after a person has changed them.

use super::*;

#[test]
fn a_new_transponder_reads_well() {
    let sandbox = Sandbox::new();
    let state = json!({"phase": 3, "task": "03.2", "decisions": ["Page with `cursor`"], "todos": ["Test it"], "risk": ["high"]});
    sandbox
        .run_with(
            &["checkpoint", "save", "--state", "-", "--at", "2026-03-10T09:00:00Z"],
            state.to_string(),
        )
        .ok();
    insta::assert_snapshot!(sandbox.read(TRANSPONDER).split("<!--").next().unwrap(), @r#"
    # Project State

    **Updated:** 2026-03-10T09:00:00Z

    ## Current Position

    | Field | Value |
    |-------|-------|
    | Phase | 3 |
    | Task | 03.2 |

    ## Accumulated Context

    ### Recent Decisions
    - Page with `cursor`

    ### Pending Todos
    - [ ] Test it

    ### Blockers
    - None

    ## Session Continuity

    | Field | Value |
    |-------|-------|
    | Next action | - |

    ## Other State

    ```json
    {
      "risk": [
        "high"
      ]
    }
    ```
    "#);
}

#[test]
fn edits_win_and_stay_in_the_history() {
    let sandbox = Sandbox::new();
    save(&sandbox, "01.1", &["--todo", "done soon", "--todo", "still open"]);
    edit(&sandbox, TRANSPONDER, "| 01.1 |", "|01.2|");
    edit(&sandbox, TRANSPONDER, "[ ] done soon", "[x] done soon");
    edit(&sandbox, TRANSPONDER, "### Blockers\n- None", "### BLOCKERS 🚧\n\n* No keys\n  ask ops");
    edit(&sandbox, TRANSPONDER, "action | - |", "action | Ship |");
    assert_eq!(
        state(&sandbox),
        json!({"phase": "01", "task": "01.2", "decisions": [], "todos": ["still open"], "blockers": ["No keys\nask ops"], "next": "Ship"})
    );
    assert_eq!(saved_tasks(&sandbox), ["01.2", "01.1"]);
    save(&sandbox, "01.3", &[]);
    assert_eq!(saved_tasks(&sandbox), ["01.3", "01.2", "01.1"]);
    assert!(sandbox.read(TRANSPONDER).contains("- [x] done soon"));
}

#[test]
fn an_edit_to_either_file_of_a_hold_wins() {
    for file in [HOLD, TRANSPONDER] {
        let sandbox = Sandbox::new();
        save(&sandbox, "01.1", &["--hold", "--next", "Run it"]);
        edit(&sandbox, file, "Run it", "Read it first");
        let loaded = sandbox.json(&["cockpit"]);
        assert_eq!(
            (&loaded["state"]["next"], &loaded["hold"]),
            (&json!("Read it first"), &json!(true)),
            "{file}"
        );
    }
}

#[test]
fn broken_json_is_named_by_its_line() {
    let sandbox = Sandbox::new();
    sandbox.run_with(&["checkpoint", "save", "--state", "-"], r#"{"risk":"high"}"#).ok();
    edit(&sandbox, TRANSPONDER, "\"high\"", "high");
    let line =
        sandbox.read(TRANSPONDER).lines().position(|line| line.contains(": high")).unwrap() + 1;
    sandbox
        .run(&["cockpit"])
        .fails(1, &format!("TRANSPONDER.md:{line}: `Other State` must hold a JSON object"));
}

#[test]
fn an_unclosed_fence_costs_neither_the_save_nor_the_notes() {
    let sandbox = Sandbox::new();
    sandbox.write(TRANSPONDER, "# Notes\n```\nkeep me\n");
    sandbox.run(&["cockpit"]).fails(0, "names no phase, task");
    let saved = json!({"phase": "1", "risk": "high"});
    sandbox.run_with(&["checkpoint", "save", "--state", "-"], saved.to_string()).ok();
    assert_eq!(state(&sandbox), saved);
    let archived =
        sandbox.path(".autopilot/archive").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(std::fs::read_to_string(archived).unwrap(), "# Notes\n```\nkeep me\n");
}

#[test]
fn lines_in_the_logs_can_be_changed_and_added() {
    let sandbox = Sandbox::new();
    sandbox.run(&["activity", "teh plan"]).ok();
    edit(&sandbox, PROGRESS, "teh", "the");
    sandbox.write(PROGRESS, sandbox.read(PROGRESS) + "- and a note");
    sandbox.run(&["activity", "next"]).ok();
    assert_eq!(messages(&sandbox), ["the plan", "and a note", "next"]);

    spend(&sandbox, "0.40", &[]);
    edit(&sandbox, TOKEN_USAGE, "$0.40", "$0.50");
    sandbox.write(
        TOKEN_USAGE,
        sandbox.read(TOKEN_USAGE) + &"- 2026-03-10 opus | 2K in | $1\n".repeat(2),
    );
    assert_eq!(spent(&sandbox), 2.5);
    edit(&sandbox, TOKEN_USAGE, "$0.50", "$0,50");
    sandbox.run(&["cost", "report"]).fails(0, "token-usage.md:4: `$0,50` is not counted");
}

#[test]
fn files_saved_as_utf16_with_crlf_go_on_working() {
    let sandbox = Sandbox::new();
    let id = save(&sandbox, "año", &[]);
    sandbox.run(&["activity", "año"]).ok();
    spend(&sandbox, "1", &[]);
    for file in [TRANSPONDER, PROGRESS, TOKEN_USAGE] {
        let text = format!("\u{feff}{}", sandbox.read(file).replace('\n', "\r\n"));
        sandbox.write(file, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    }
    assert_eq!(sandbox.json(&["cockpit"])["checkpoint_id"], id);
    assert_eq!((messages(&sandbox).len(), spent(&sandbox)), (1, json!(1.0)));
    save(&sandbox, "next", &[]);
    sandbox.run(&["activity", "next"]).ok();
    spend(&sandbox, "1", &[]);
    assert_eq!(
        (messages(&sandbox), spent(&sandbox)),
        (vec!["año".into(), "next".into()], json!(2.0))
    );
    assert_eq!(saved_tasks(&sandbox), ["next", "año"]);
}

#[test]
fn logs_with_bare_carriage_returns_are_read() {
    let sandbox = Sandbox::new();
    for _ in 0..2 {
        sandbox.run(&["activity", "one"]).ok();
        spend(&sandbox, "1", &[]);
    }
    for file in [PROGRESS, TOKEN_USAGE] {
        sandbox.write(file, sandbox.read(file).replace('\n', "\r"));
    }
    assert_eq!((messages(&sandbox).len(), spent(&sandbox)), (2, json!(2.0)));
}

#[test]
fn a_row_that_the_saved_state_lacks_counts_once_it_is_edited() {
    let sandbox = Sandbox::new();
    sandbox.write(TRANSPONDER, "# State\n- Phase: 1\n- Plan: 2 of 4\n- Status: Going\n");
    let id = save(&sandbox, "01.1", &[]);
    assert_eq!(sandbox.json(&["cockpit"])["checkpoint_id"], id);
    edit(&sandbox, TRANSPONDER, "Status: Going", "Status: Blocked\n- Stopped at: step 3");
    let edited = state(&sandbox);
    assert_eq!(
        [&edited["plan"], &edited["status"], &edited["stopped_at"]],
        [&Value::Null, &json!("Blocked"), &json!("step 3")]
    );

    save(&sandbox, "01.2", &["--hold"]);
    assert_eq!(state(&sandbox).get("status"), None);
    edit(&sandbox, HOLD, "status: in_progress", "status: blocked");
    edit(&sandbox, HOLD, "## Blockers", "## Context\nHalf way\n\n## Blockers");
    let edited = state(&sandbox);
    assert_eq!([&edited["status"], &edited["context"]], ["blocked", "Half way"]);
}

#[test]
fn a_ticked_decision_stands() {
    let sandbox = Sandbox::new();
    sandbox.write(TRANSPONDER, "## Decisions\n- [x] Use SQLite\n");
    assert_eq!(state(&sandbox)["decisions"], json!(["Use SQLite"]));
    save(&sandbox, "01.1", &["--decision", "Use PostgreSQL"]);
    assert_eq!(state(&sandbox)["decisions"], json!(["Use PostgreSQL"]));
}

#[test]
fn a_file_that_is_not_utf8_loads_with_a_warning_and_is_never_rewritten() {
    for file in [TRANSPONDER, HOLD] {
        let sandbox = Sandbox::new();
        let bytes = b"## Blockers\n- The caf\xe9 is shut\n";
        sandbox.write(file, bytes);
        let cause = format!("{file}:2: this line is not valid UTF-8");
        assert!(sandbox.run(&["cockpit"]).fails(0, &cause).stdout.contains("is shut"));
        sandbox.run(&["checkpoint", "save", "--phase", "2"]).fails(1, &cause);
        assert_eq!(std::fs::read(sandbox.path(file)).unwrap(), bytes);
        assert_eq!(saved_tasks(&sandbox).len(), 1);
    }
}

#[test]
fn a_comment_that_starts_like_ours_stays() {
    let sandbox = Sandbox::new();
    let comment = "<!-- autopilot keeps this file -->\n";
    sandbox.write(TRANSPONDER, format!("{comment}# State\n- Phase: 1\n"));
    let id = save(&sandbox, "01.1", &[]);
    assert!(sandbox.read(TRANSPONDER).starts_with(comment));
    assert_eq!(sandbox.json(&["cockpit"])["checkpoint_id"], id);
}

#[test]
fn with_no_history_to_keep_it_a_written_state_is_archived() {
    let sandbox = Sandbox::new();
    sandbox.write("~/file", "");
    let sandbox = sandbox.with_env("AUTOPILOT_HOME", sandbox.path("~/file/data").display());
    let written = "## Decisions\n- Only here\n";
    sandbox.write(TRANSPONDER, written);
    for task in ["01.1", "01.2"] {
        save(&sandbox, task, &[]);
    }
    let archived = sandbox.path(".autopilot/archive").read_dir().unwrap();
    let texts = archived.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    assert_eq!(texts.collect::<Vec<_>>(), [written]);
}
