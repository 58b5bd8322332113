//! Every limit of size and nesting on this machine's files and inputs, tried just past it with little memory.

use std::fs::File;

use super::*;
use crate::runs::Run;

const MIB: usize = 1 << 20;
const ROUTE: &str = ".autopilot/phases/001/ROUTE.md";
const RUN_INIT: &[&str] = &["run", "init", "--local", "--task", "x"];

fn capped() -> Sandbox {
    Sandbox::new().capped(100)
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

/// Makes a file of that length that takes no room.
fn grow(path: std::path::PathBuf, bytes: usize) {
    let file = File::options().append(true).open(path).expect("the file is there");
    file.set_len(bytes as u64).expect("it grows");
}

/// A list whose `levels` each repeat the one before nine times, starting from `seed`.
fn bomb(seed: &str, levels: usize) -> String {
    let level = |n| format!("&a{n} [{}]", format!("*a{},", n - 1).repeat(9));
    format!("[&a0 {seed}, {}]", (1..=levels).map(level).collect::<Vec<_>>().join(", "))
}

#[test]
fn every_yaml_refuses_aliases_nesting_and_size_past_the_limits() {
    let report: &[&str] = &["cost", "record", "--model=m", "--input-tokens=1", "--output-tokens=1"];
    let files = [
        (".autopilot/config.yaml", "budget:\n  max_cost: VALUE\n", &["detect"][..], 7),
        ("~/autopilot/config.yaml", "budget:\n  max_cost: VALUE\n", report, 7),
        (".agents/preferences.yaml", "project:\n  notes: VALUE\n", RUN_INIT, 7),
        (ROUTE, "---\nplan: 1\nnotes: VALUE\n---\n", &["takeoff", "--dry-run"], 1),
        (HOLD, "---\nphase: 1\nnotes: VALUE\n---\n", &["cockpit"], 1),
    ];
    let values = [
        (bomb("x", 30), "limit"),
        (bomb(&"x".repeat(MIB / 2), 5), "limit"),
        (format!("[{}]", "1,".repeat(100_001)), "limit"),
        (nested(65), "limit"),
        (nested(100_000), "limit"),
        ("x".repeat(MIB), "1 MiB"),
    ];
    for (file, text, args, exit) in files {
        for (value, cause) in &values {
            let sandbox = capped();
            sandbox.write(file, text.replace("VALUE", value));
            sandbox.run(args).fails(exit, file.trim_start_matches('~')).fails(exit, cause);
        }
    }
}

#[test]
fn every_json_file_refuses_endless_nesting_or_is_read_around_it() {
    let entry = r#"{"mcpServers":{"autopilot":{"args":VALUE}}}"#;
    let init: &[&str] = &["init", "--yes"];
    let with_tower: &[&str] = &["detect", "--tower", "http://127.0.0.1:1"];
    for (file, text, args, exit) in [
        (".mcp.json", entry, &["detect"][..], 7),
        ("~/.claude.json", entry, &["detect"], 7),
        ("~/.claude/settings.local.json", entry, &["detect"], 7),
        (".claude/settings.json", r#"{"hooks":VALUE}"#, init, 7),
        (".cursor/mcp.json", entry, init, 7),
        (".codex/config.toml", "notes = VALUE", init, 7),
        ("~/autopilot/logins.json", r#"{"version":1,"logins":VALUE}"#, with_tower, 7),
        ("~/autopilot/trust.json", r#"{"version":1,"projects":VALUE}"#, &["trust"], 7),
        ("~/.claude/autopilot/config.json", "VALUE", &["takeoff", "--max-cost", "1"], 7),
        (TRANSPONDER, "## Other State\n```json\n{\"a\":VALUE}\n```\n", &["cockpit"], 1),
        (TRANSPONDER, "Phase: 1\n<!-- autopilot {\"keys\":VALUE} -->\n", &["cockpit"], 0),
        (PROGRESS, "- `2026-03-10T09:00:00.000000Z` x <!-- {\"a\":VALUE} -->\n", &["log"], 0),
        ("package.json", r#"{"name":VALUE}"#, &["activity", "x"], 0),
    ] {
        for depth in [if args == init { 513 } else { 129 }, 100_000] {
            let sandbox = capped();
            sandbox.write(file, text.replace("VALUE", &nested(depth)));
            sandbox
                .run(args)
                .fails(exit, if exit == 0 { "" } else { file.trim_start_matches('~') });
        }
    }
}

#[test]
fn a_file_past_its_size_is_refused_unread() {
    for (file, limit, args, exit) in [
        (TRANSPONDER, 32, &["cockpit"][..], 1),
        (HOLD, 32, &["cockpit"], 1),
        (ROUTE, 32, &["takeoff", "--dry-run"], 1),
        (".autopilot/config.yaml", 1, &["detect"], 7),
        (".claude/settings.json", 256, &["init", "--yes"], 7),
        (".mcp.json", 256, &["detect"], 0),
    ] {
        let sandbox = capped();
        grow(sandbox.write(file, ""), limit * MIB + 1);
        sandbox.run(args).fails(exit, file).fails(exit, &format!("{limit} MiB"));
    }
    let sandbox = capped();
    grow(sandbox.write(PROGRESS, b"\xff\xfe"), 32 * MIB + 2);
    sandbox.run(&["activity", "x"]).fails(1, "32 MiB");
}

#[test]
fn a_record_is_taken_at_each_limit_and_refused_just_past_it() {
    let sandbox = capped();
    let save = ["checkpoint", "save", "--state", "-"];
    for (past, exit) in [(0, 0), (1, 2)] {
        sandbox.run_with(&save, format!(r#"{{"a":{}}}"#, nested(99 + past))).fails(exit, "");
        sandbox
            .run_with(&save, format!(r#"{{"a":"{}"}}"#, "x".repeat(MIB - 8 + past)))
            .fails(exit, "");
        let (name, cause) =
            ("x".repeat(1024 + past), if past == 0 { "" } else { "at most 1024 bytes" });
        for args in [
            &["checkpoint", "save", "--phase", "1", "--name", &name][..],
            &["checkpoint", "save", "--phase", "1", "--lane", &name],
            &["progress", "--status", "failed", "--task", "1", "--phase", &name],
            &["progress", "--status", "failed", "--phase", "1", "--task", &name],
            &["cost", "record", "--input-tokens=1", "--output-tokens=1", "--model", &name],
        ] {
            sandbox.run(args).fails(exit, cause);
        }
        // The system allows no single argument of this length, so it comes as words.
        let (word, last) = ("x".repeat(MIB / 16 - 1), "x".repeat(MIB / 16 + past));
        sandbox.run(&[&["activity"][..], &[word.as_str(); 15], &[&last]].concat()).fails(exit, "");
        sandbox.run(&cost_args(&format!("1000000.0{past}"), &[])).fails(exit, "");
    }
}

#[test]
fn a_huge_line_in_a_log_hides_no_record() {
    let sandbox = capped();
    for file in [PROGRESS, TOKEN_USAGE] {
        sandbox.write(file, "x".repeat(20 * MIB));
    }
    sandbox.run(&["activity", "after"]).ok();
    spend(&sandbox, "1", &[]);
    assert_eq!((messages(&sandbox), spent(&sandbox)), (vec!["after".to_owned()], json!(1.0)));
}

#[test]
fn a_hook_and_the_status_line_bound_their_input() {
    let sandbox = capped();
    let deep = nested(100_000);
    let event = format!(
        r#"{{"hook_event_name":"PostToolUse","tool_name":"TodoWrite","tool_input":{deep}}}"#
    );
    assert_eq!(sandbox.run_with(&["hook"], event).ok().stdout, "");
    assert_eq!(sandbox.run_with(&["statusline"], deep).ok().stdout, "Autopilot\n");
    for command in ["hook", "statusline"] {
        // The buffer doubles as it grows, though the last half is never touched.
        sandbox
            .capped(160)
            .run_with(&[command], " ".repeat(64 * MIB + 1))
            .fails(1, "at most 64 MiB");
    }
}

#[test]
fn a_run_bounds_its_events_names_and_files() {
    let sandbox = capped().with_env("AUTOPILOT_LOCAL", 1);
    let run = Run::start(&sandbox, &[]);
    let emit = |event: String| sandbox.run_with(&["run", "event", &run.dir, "-"], event);
    let with_data = |data: String| {
        emit(format!(
            r#"{{"event":"phase_completed","phase":"review","status":"failed","data":{{"a":{data}}}}}"#
        ))
    };
    with_data(nested(99)).ok();
    with_data(nested(100)).fails(2, "100 levels");
    with_data(nested(100_000)).fails(2, "Event validation failed");
    for size in [MIB, 200 * MIB] {
        with_data(json!("x".repeat(size)).to_string()).fails(2, "an event may be at most");
    }
    emit(json!({"event": "coder_fix_started", "iteration": 101}).to_string()).fails(2, "1 to 100");
    let init = |flag, value: &str| sandbox.run(&[RUN_INIT, &[flag, value]].concat());
    init("--ticket", &"x".repeat(255)).ok();
    init("--ticket", &"x".repeat(256)).fails(2, "1 to 255 bytes");
    init("--config", &format!(r#"{{"a":{}}}"#, nested(100))).fails(2, "100 levels");

    let state = || sandbox.run(&["--json", "run", "state", &run.dir]);
    let file = |name: &str| std::path::Path::new(&run.dir).join(name);
    std::fs::write(file("run-log.jsonl"), format!("{{\"t\":{}}}\n", nested(100_000))).unwrap();
    assert_eq!(state().ok().json()["damagedLines"], 1);
    grow(file("run-log.jsonl"), 256 * MIB + 1);
    state().fails(1, "at most 256 MiB");
    std::fs::write(file("run-index.json"), format!("{{\"a\":{}}}", nested(100_000))).unwrap();
    state().fails(1, "run-index.json:1");
    grow(file("run-index.json"), 32 * MIB + 1);
    state().fails(1, "at most 32 MiB");
}
