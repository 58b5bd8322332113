//! Folders that other tools wrote.

use super::*;

const PROJECT_STATE: &str = "# Project State

**Project:** Notes
**Updated:** 2026-02-03T09:00:00Z

---

## Current Position

| Field | Value |
|-------|-------|
| Phase | 2 of 5 |
| Plan | 1 of 3 |
| Progress | ███░░░░░░░ 35% |

## Performance Metrics

| Metric | Value |
|--------|-------|
| Avg duration | 9 min |

## Accumulated Context

### Recent Decisions
- One table for notes — holds up

### Blockers
- None

---

## Session Continuity

| Field | Value |
|-------|-------|
| Stopped at | Task 2 of 4 |
| Next action | Add the index |
";

const WAYPOINT: &str = "# Context Checkpoint
**Saved:** 2026-02-03 09:00:00
**Chunk:** 2

## Current State
- **Phase:** 2 of 5 - Storage
- **Last Task Completed:** 002.1
- **Next Task:** 002.2
- **Context Used:** ~35%

## Resume Instructions
```bash
# Blockers
- not one
```
";

#[test]
fn a_project_state_file_is_resumed_and_its_other_text_kept() {
    let sandbox = Sandbox::new();
    sandbox.write(TRANSPONDER, PROJECT_STATE);
    let old = state(&sandbox);
    assert_eq!(
        old,
        json!({"phase": "2 of 5", "plan": "1 of 3", "stopped_at": "Task 2 of 4", "next": "Add the index",
               "decisions": ["One table for notes — holds up"]})
    );
    save(&sandbox, "01.9", &["--todo", "Ship"]);
    assert_eq!(
        state(&sandbox),
        json!({"phase": "01", "task": "01.9", "decisions": [], "todos": ["Ship"], "blockers": []})
    );
    let text = sandbox.read(TRANSPONDER);
    for kept in
        ["**Project:** Notes", "35%", "| Avg duration | 9 min |", "| Phase | 01 |\n| Task | 01.9 |"]
    {
        assert!(text.contains(kept), "{text}");
    }
    assert_eq!(sandbox.json(&["checkpoint", "list"])["checkpoints"][1]["state"], old);
}

#[test]
fn a_waypoint_under_an_old_name_is_resumed_and_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.write(".autopilot/STATE.md", WAYPOINT);
    let loaded = sandbox.with_env("TZ", "Asia/Tokyo").json(&["cockpit"]);
    assert_eq!(
        loaded["state"],
        json!({"phase": "2 of 5 - Storage", "task": "002.2", "last_task_completed": "002.1"})
    );
    assert_eq!(
        (&loaded["created_at"], &loaded["context_usage_pct"]),
        (&json!("2026-02-03T00:00:00Z"), &json!(35.0))
    );
    save(&sandbox, "002.3", &["--blocker", "No disk", "--next", "Free some"]);
    assert_eq!(state(&sandbox)["blockers"], json!(["No disk"]));
    assert!(sandbox.read(TRANSPONDER).contains("- **Next Task:** 002.3\n- **Context Used:** ~35%"));
    assert_eq!(sandbox.read(".autopilot/STATE.md"), WAYPOINT);
}

#[test]
fn a_holding_pattern_comes_first_and_is_archived_by_the_next_save() {
    let sandbox = Sandbox::new();
    save(&sandbox, "01.1", &[]);
    let hold = "---\nphase: 2\ntask: 02.10\ncreated: 2026-02-03\n---\n\n## Remaining Work\n- Task 3: the index\n\n\
                ## Decisions Made\nSQLite, as it needs no server\n\n## Next Action\nOpen schema.sql\n";
    sandbox.write(".autopilot/continue-here.md", hold);
    assert_eq!(
        state(&sandbox),
        json!({"phase": "2", "task": "02.10", "next": "Open schema.sql",
               "decisions": ["SQLite, as it needs no server"], "todos": ["Task 3: the index"]})
    );
    save(&sandbox, "02.11", &[]);
    assert_eq!(state(&sandbox)["task"], "02.11");
    let archived =
        sandbox.path(".autopilot/archive").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(std::fs::read_to_string(archived).unwrap(), hold);
}

#[test]
fn every_form_of_progress_is_listed_with_ids_that_last() {
    let sandbox = Sandbox::new();
    sandbox.write(
        PROGRESS,
        "# Log\nSome words.\n\n### [2026-02-03 23:12:40]\n✅ **Task\u{a0}002.1\u{a0}Complete** - Add the table\n**Model:** Sonnet\n\n\
         - This task: +4,000 in\n\n---\n\n### 00:20\n🟢 validator → Gate\n   ✓ Build\n✅ 002.2 | NoteStore | $0.05\n\
         📌 Saved\n📌 Saved\n\n2026-02-04 09:25:00 | Chose SQLite\n\n## Ideas\n- not an entry\n",
    );
    let ids = column(&sandbox.with_env("TZ", "Asia/Tokyo").json(&["log"])["entries"], "/id");
    insta::assert_snapshot!(sandbox.run(&["log"]).ok().stdout, @r"
    2026-02-03 23:12:40  [completed] 002/002.1 Add the table
                         Model: Sonnet
                         - This task: +4,000 in
    2026-02-04 00:20:00  🟢 validator → Gate
                            ✓ Build
    2026-02-04 00:20:00  [completed] 002/002.2 NoteStore | $0.05
    2026-02-04 00:20:00  📌 Saved
    2026-02-04 00:20:00  📌 Saved
    2026-02-04 09:25:00  Chose SQLite
    ");
    sandbox.run(&["activity", "ours"]).ok();
    assert_eq!(column(&sandbox.json(&["log"])["entries"], "/id")[..6], ids);
}

#[test]
fn totals_and_entries_of_a_usage_log_are_counted_once() {
    let summary = "# Token Usage Log\n## Session Summary\n**Started:** 2026-02-03 09:00:00\n### Totals\n\
        | Metric | Value |\n|--|--|\n| Input Tokens | 10,000 |\n| Output Tokens | 5K |\n| Estimated Cost | $1.00 |\n\
        ### Thresholds\n| Type | Limit | Current |\n|--|--|--|\n| Stop | $20.00 | $1.00 |\n\
        ## Usage by Phase\n| Phase | Input | Output | Cost |\n|--|--|--|--|\n| 002 | 6,000 | 3,000 | $0.60 |\n\
        | **Total** | **6,000** | **3,000** | **$0.60** |\n## Event Log\n### 2026-02-03 09:12:00\n**Task:** 002.1\n\
        **Tokens:** +4,000 input, +2,000 output\n**Cost:** +$0.04\n**Running Total:** $1.00\n";
    let lagging = "# Token Usage Log\n## Configuration\n**Model:** Sonnet (primary)\n## Session Totals\n\
        | Metric | Value |\n|--|--|\n| Total Cost | $0.00 |\n## Task Log\n### 2026-02-03 Task 002.1 Complete\n\
        **Phase:** 002 - Storage\n\n| Metric | Estimated | Actual |\n|--|--|--|\n| Input | 1,500 | 1,200 |\n\
        | Output | 2,000 | 1,800 |\n| **Cost** | **$0.02** | **$0.015** |\n";
    for (text, expected) in [
        (summary, json!([["(none)", 5000, 2300, 1.4], ["002", 6000, 3000, 0.6]])),
        (lagging, json!([["(none)", 1000, 300, 1.0], ["002", 1200, 1800, 0.015]])),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(TOKEN_USAGE, text);
        spend(&sandbox, "1", &[]);
        let report = sandbox.json(&["cost", "report", "--by", "phase"]);
        let row = |row: &Value| {
            json!([row["key"], row["input_tokens"], row["output_tokens"], row["cost"]])
        };
        assert_eq!(report["rows"].as_array().unwrap().iter().map(row).collect::<Value>(), expected);
        assert!(sandbox.read(TOKEN_USAGE).starts_with(text));
    }
}

#[test]
fn files_named_in_another_letter_case_are_read_and_written() {
    let sandbox = Sandbox::new();
    sandbox.write(".autopilot/transponder.md", PROJECT_STATE);
    sandbox.write(".autopilot/PROGRESS.md", "2026-02-04 09:25 | Chose SQLite\n");
    sandbox.write(".autopilot/Token-Usage.MD", "- 2026-03-10 opus | 2K in | $1\n");
    assert_eq!(state(&sandbox)["next"], "Add the index");
    sandbox.write(".autopilot/HOLDING-PATTERN.md", "---\nphase: 7\n---\n");
    assert_eq!(state(&sandbox)["phase"], "7");

    save(&sandbox, "01.9", &[]);
    sandbox.run(&["activity", "ours"]).ok();
    assert_eq!(spend(&sandbox, "2", &[])["path"], json!(sandbox.path(".autopilot/Token-Usage.MD")));
    assert_eq!((&state(&sandbox)["task"], spent(&sandbox)), (&json!("01.9"), json!(3.0)));
    assert_eq!(messages(&sandbox), ["Chose SQLite", "ours"]);
    sandbox.git_init();
    for log in [".autopilot/PROGRESS.md", ".autopilot/Token-Usage.MD"] {
        assert_eq!(sandbox.git(&["check-attr", "merge", log]), format!("{log}: merge: union\n"));
    }
    let names = sandbox.path(".autopilot").read_dir().unwrap().flatten();
    assert_eq!(names.filter(|name| name.path().extension().is_some()).count(), 3);
}

#[test]
fn the_front_matter_of_a_holding_pattern_is_yaml() {
    let sandbox = Sandbox::new();
    let yaml = "earlier:\n  phase: 1\nphase: 02 # Storage\ntask: 2.10\nplan: >-\n  One\n  of three\nstatus: 'it''s paused'";
    sandbox.write(HOLD, format!("---\n{yaml}\n---\n"));
    assert_eq!(
        state(&sandbox),
        json!({"phase": "02", "plan": "One of three", "task": "2.10", "status": "it's paused"})
    );
    sandbox.write(HOLD, "---\nphase: 03.2: it's paging # soon\ntask: Fix bug #12 in `read`\n---\n");
    assert_eq!(
        state(&sandbox),
        json!({"phase": "03.2: it's paging", "task": "Fix bug #12 in `read`"})
    );
    sandbox.write(HOLD, "---\nphase: 2\ntask: [open\n---\n");
    sandbox.run(&["cockpit"]).fails(1, "holding-pattern.md:3: the front matter is not valid YAML");

    let long = json!({"phase": "\u{7f}\u{fffe}\u{2028}", "task": "|".repeat(1_000_000)});
    std::fs::remove_file(sandbox.path(HOLD)).unwrap();
    sandbox.run_with(&["checkpoint", "save", "--hold", "--state", "-"], long.to_string()).ok();
    assert!(state(&sandbox) == long);
}
