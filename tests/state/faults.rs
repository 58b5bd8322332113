//! Killed writers, full disks, read-only folders and links.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Instant;

use super::*;
use crate::support::Outcome;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

#[test]
fn an_entry_torn_at_any_point_blocks_nothing() {
    let sandbox = Sandbox::new();
    for message in ["one", "two", "three", "föur"] {
        sandbox.run(&["activity", message]).ok();
    }
    sandbox.write(".autopilot/.TRANSPONDER.md.Ab12Cd", "# Proj");
    let whole = sandbox.read(PROGRESS);
    let start = whole.rfind("- `").unwrap();
    for end in (start + 1..whole.len() - 1).step_by(3) {
        let torn = &whole.as_bytes()[..end];
        sandbox.write(PROGRESS, torn);
        sandbox.run(&["activity", "after the crash"]).ok();
        assert_eq!(messages(&sandbox), ["one", "two", "three", "after the crash"], "cut at {end}");
        let kept = std::fs::read(sandbox.path(PROGRESS)).unwrap();
        assert!(kept.starts_with(&[torn, b"\n- `"].concat()));
    }
}

#[test]
fn a_torn_cost_counts_for_nothing_and_its_retry_is_stored() {
    let sandbox = Sandbox::new();
    let id = ["--id", "01900000-0000-7000-8000-000000000001"];
    spend(&sandbox, "12.5", &id);
    let whole = sandbox.read(TOKEN_USAGE);
    for end in [whole.find(".50 ").unwrap(), whole.len() - 3] {
        sandbox.write(TOKEN_USAGE, &whole.as_bytes()[..end]);
        assert_eq!(spent(&sandbox), 0.0);
        spend(&sandbox, "12.5", &id);
        assert_eq!(spent(&sandbox), 12.5);
    }
}

#[test]
fn writers_killed_at_random_points_lose_nothing_that_was_acknowledged() {
    let sandbox = Sandbox::new();
    let mut rng = StdRng::seed_from_u64(9);
    let (mut logged, mut saved) = (Vec::new(), Vec::new());
    for round in 0..60 {
        // Each round ends with a whole run, which shows how long one takes just now.
        let (start, whole) = (Instant::now(), format!("whole-{round}"));
        save(&sandbox, &whole, &["--decision", &whole]);
        let lifetime = start.elapsed();
        saved.push(whole.clone());
        let name = format!("doomed-{round}");
        let saving =
            ["checkpoint", "save", "--phase", "01", "--task", &name, "--decision", &name, "--hold"];
        let runs = [(&saving[..8 + round % 2], &mut saved), (&["activity", &name], &mut logged)];
        for (args, acknowledged) in runs {
            let mut writer = sandbox.command(args).stderr(Stdio::null()).spawn().unwrap();
            std::thread::sleep(lifetime.mul_f64(rng.random_range(0.0..1.1)));
            writer.kill().unwrap();
            if writer.wait().unwrap().success() {
                acknowledged.push(name.clone());
            }
        }
        let state = state(&sandbox);
        assert!(state["task"] == name || state["task"] == *saved.last().unwrap(), "{state}");
        assert_eq!(state["decisions"], json!([state["task"]]));
    }
    let (messages, tasks) = (messages(&sandbox), saved_tasks(&sandbox));
    assert!(
        logged.iter().all(|name| messages.contains(name))
            && saved.iter().all(|name| tasks.contains(name))
    );
}

/// Runs with no room to make a file longer than 512 or 1,024 bytes, depending on the shell.
fn with_no_room(sandbox: &Sandbox, args: &[&str]) -> Outcome {
    let script = "trap '' XFSZ; ulimit -f 1; exec \"$0\" \"$@\"";
    let mut command = sandbox.program("sh");
    command
        .args(["-c", script, crate::support::binary()])
        .args(args)
        .output()
        .expect("sh starts")
        .into()
}

#[test]
fn a_write_that_finds_no_room_fails_and_leaves_the_files_as_they_were() {
    let sandbox = Sandbox::new();
    save(&sandbox, "01.1", &[]);
    sandbox.run(&["activity", "fits"]).ok();
    let files = || {
        (
            sandbox.read(TRANSPONDER),
            sandbox.read(PROGRESS),
            sandbox.path(".autopilot").read_dir().unwrap().count(),
        )
    };
    let (before, long) = (files(), "x".repeat(2000));
    with_no_room(&sandbox, &["activity", &long]).fails(1, "progress.md");
    with_no_room(&sandbox, &["checkpoint", "save", "--phase", "2", "--next", &long])
        .fails(1, "TRANSPONDER.md");
    assert_eq!(files(), before);
    save(&sandbox, "01.2", &[]);
    assert_eq!(saved_tasks(&sandbox), ["01.2", "01.1"]);
}

/// Runs as a user whom permissions bind, which root is not.
fn unprivileged(sandbox: &Sandbox, args: &[&str]) -> Outcome {
    let mut command = sandbox.command(args);
    if rustix::process::geteuid().is_root() {
        // The build folder may be closed to other users.
        let binary = sandbox.root.join("autopilot");
        if !binary.exists() {
            let built = crate::support::binary();
            std::fs::hard_link(built, &binary)
                .or_else(|_| std::fs::copy(built, &binary).map(drop))
                .expect("a copy");
        }
        command = sandbox.program(binary);
        command.args(args).uid(65534).gid(65534);
    }
    command.output().expect("autopilot starts").into()
}

fn set_mode(path: &std::path::Path, mode: u32) {
    std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).expect("our own folder");
}

#[test]
fn a_read_only_home_is_enough_to_save_and_resume() {
    let sandbox = Sandbox::new();
    for (folder, mode) in
        [(&sandbox.root, 0o755), (&sandbox.project, 0o777), (&sandbox.home, 0o555)]
    {
        set_mode(folder, mode);
    }
    let run = |args: &[&str]| unprivileged(&sandbox, args).ok();
    run(&["checkpoint", "save", "--phase", "1", "--task", "1.1"])
        .fails(0, "left out of the history");
    assert_eq!(run(&["activity", "works"]).stderr + &run(&cost_args("1", &[])).stderr, "");
    for (args, shown) in [
        (&["cockpit"][..], "Task 1.1"),
        (&["cockpit", "--lane", "new"], "Task 1.1"),
        (&["checkpoint", "list"], "1.1"),
        (&["log"], "works"),
        (&["cost", "report", "--global"], "$1.00"),
    ] {
        let outcome = run(args);
        assert!(outcome.stdout.contains(shown) && outcome.stderr.is_empty(), "{outcome}");
    }
    let doctor = unprivileged(&sandbox, &["doctor"]).stdout;
    assert!(doctor.contains("warn  home") && doctor.contains("set AUTOPILOT_HOME"), "{doctor}");
}

#[test]
fn a_read_only_project_refuses_writes_and_still_resumes() {
    let sandbox = Sandbox::new();
    sandbox.write(TRANSPONDER, "# Project State\n**Phase:** 7\n");
    let folder = sandbox.path(".autopilot");
    for (folder, mode) in [(&sandbox.root, 0o755), (&sandbox.home, 0o777), (&folder, 0o555)] {
        set_mode(folder, mode);
    }
    for args in
        [&["checkpoint", "save", "--phase", "8"][..], &["activity", "x"], &cost_args("1", &[])]
    {
        unprivileged(&sandbox, args).fails(1, "check that you may read and write there");
    }
    assert!(unprivileged(&sandbox, &["cockpit"]).ok().stdout.contains("Phase 7"));
    assert!(!sandbox.path("~/autopilot").exists());
    set_mode(&folder, 0o755);
}

#[test]
fn a_lost_or_damaged_ledger_stops_no_save() {
    let sandbox = Sandbox::new();
    save(&sandbox, "01.1", &[]);
    let remove_ledger = || {
        for file in sandbox.path("~/autopilot").read_dir().unwrap().flatten() {
            if file.file_name().to_string_lossy().starts_with("ledger") {
                std::fs::remove_file(file.path()).unwrap();
            }
        }
    };
    remove_ledger();
    sandbox.write(
        "~/autopilot/ledger.db",
        "not a database, and long enough to have a header".repeat(99),
    );
    sandbox.run(&["checkpoint", "save", "--phase", "01", "--task", "01.2"]).fails(0, "ledger.db");
    // These never open the ledger, so they have nothing to warn of.
    for args in [&["activity", "x"][..], &cost_args("1", &[]), &["log"], &["cockpit"]] {
        assert_eq!(sandbox.run(args).ok().stderr, "");
    }
    assert_eq!(state(&sandbox)["task"], "01.2");
    remove_ledger();
    save(&sandbox, "01.3", &[]);
    assert_eq!(saved_tasks(&sandbox), ["01.3", "01.2"]);
}
