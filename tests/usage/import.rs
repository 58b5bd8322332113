//! `cost import` as a command: what it says, and what it does when something is wrong.

use serde_json::json;

use super::logs::*;

#[test]
fn it_says_what_it_found_and_where_it_looked() {
    let sandbox = &machine();
    let text = sandbox.run(&["cost", "import"]).ok().stdout;
    assert!(text.starts_with("No transcripts") && text.contains(".claude/projects"), "{text}");
    append(sandbox, "s1", &[reply(sandbox, "m1", 1, 1), reply(sandbox, "m2", 1, 1)]);
    assert_eq!(
        sandbox.run(&["cost", "import"]).ok().stdout,
        "Imported 2 replies from 1 transcript\n"
    );
    assert_eq!(sandbox.run(&["cost", "import"]).ok().stdout, "Nothing new in 1 transcript\n");
    sandbox.run(&["cost", "import", "missing.jsonl"]).fails(1, "missing.jsonl");
}

#[test]
fn damaged_lines_are_counted_and_the_rest_is_read() {
    let sandbox = &machine();
    let deep = format!("{{\"usage\":{}\n", "[".repeat(100_000));
    let bad = [json!(-1), json!("many"), json!(u64::MAX)]
        .map(|count| with(reply(sandbox, "bad", 1, 1), "message/usage/input_tokens", count));
    append_text(
        sandbox,
        "s1",
        &format!("\u{feff}{}\r\n\r\nnot JSON\n{deep}", reply(sandbox, "m1", 1_000, 0)),
    );
    append(sandbox, "s1", &bad);
    append_text(sandbox, "s1", &reply(sandbox, "m2", 0, 300).to_string());
    sandbox.run(&["cost", "import"]).fails(0, "skipped 4 line(s)");
    assert_eq!(total(sandbox), [2, 1_000, 300, 5_000]);
}

#[test]
fn an_unreadable_file_fails_the_import_but_not_the_other_files() {
    let sandbox = &machine();
    append(sandbox, "s1", &[reply(sandbox, "m1", 1_000, 300)]);
    sandbox.write("~/.codex/sessions/cut.jsonl.zst", "not zstd");
    sandbox.run(&["cost", "import"]).fails(1, "cut.jsonl.zst");
    assert_eq!(total(sandbox)[3], 5_000);
}

#[test]
fn an_outage_loses_nothing() {
    let (mut tower, sandbox) = on_tower();
    let sandbox = &sandbox;
    append(sandbox, "s1", &[reply(sandbox, "m1", 1_000, 300)]);
    tower.kill();
    sandbox.run(&["cost", "import"]).fails(3, "Control Tower MCP unavailable");
    tower.restart();
    assert_eq!(import(sandbox)[3], 5_000);

    tower.kill();
    for output in [4, 300] {
        append(sandbox, "s1", &[reply(sandbox, "m2", 1_000, output)]);
        assert_eq!(sandbox.json(&["cost", "import", "--queue"])["queued"], 1);
    }
    std::fs::remove_dir_all(sandbox.path("~/.claude")).unwrap();
    tower.restart();
    sandbox.json(&["sync"]);
    assert_eq!(total(sandbox), [2, 2_000, 600, 10_000]);
    assert!(!sandbox.path(".autopilot").exists());
}

#[test]
fn many_files_imported_by_several_processes_at_once_count_once() {
    in_both_modes(|sandbox| {
        for file in 0..20 {
            // Each file repeats half of the one before.
            let lines =
                (0..400).map(|line| reply(sandbox, &format!("m{}", file * 200 + line), 1_000, 300));
            append(sandbox, &format!("s{file}"), &lines.collect::<Vec<_>>());
        }
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| sandbox.with_env("AUTOPILOT_TIMEOUT", 60).json(&["cost", "import"]));
            }
        });
        assert_eq!(import(sandbox), [4_200, 4_200_000, 1_260_000, 21_000_000]);
    });
}

#[test]
fn queuing_a_long_history_takes_no_more_memory_than_one_batch() {
    let sandbox = &crate::runs::unreachable(&machine());
    let line = with(reply(sandbox, "ID", 1, 1), "gitBranch", "b".repeat(200)).to_string();
    let lines = (0..100_000).map(|id| line.replace("ID", &id.to_string()) + "\n");
    append_text(sandbox, "s1", &lines.collect::<String>());
    let queued = sandbox.capped(60).run(&["--json", "cost", "import", "--queue"]).ok();
    assert_eq!((&queued.json()["queued"], queued.stderr.lines().count()), (&json!(100_000), 1));
}

#[test]
fn a_line_past_the_limit_is_skipped_without_being_held() {
    let sandbox = &machine();
    append_text(sandbox, "s1", &("x".repeat(128 << 20) + "\n"));
    append(sandbox, "s1", &[reply(sandbox, "m1", 1_000, 300)]);
    sandbox.capped(100).run(&["cost", "import"]).fails(0, "longer than 16 MiB");
    assert_eq!(total(sandbox)[3], 5_000);
}
