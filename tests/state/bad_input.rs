//! Input that is refused with one clear error, and changes nothing.

use super::*;

#[test]
fn bad_values_are_refused_before_anything_is_written() {
    let sandbox = Sandbox::new();
    let tokens =
        |count| ["cost", "record", "--model", "m", "--output-tokens", "1", "--input-tokens", count];
    sandbox
        .run(&["progress", "--phase", "1", "--task", "1", "--status", "dnoe", "x"])
        .fails(2, "use pending, in_progress");
    for count in ["-5", "1.5", "12x", "99999999999999999999999"] {
        sandbox.run(&tokens(count)).fails(2, "give a whole number of tokens");
    }
    sandbox.run(&tokens("10000000001")).fails(2, "more than one record may hold");
    for cost in ["lots", "-1", "NaN", "0,25"] {
        sandbox.run(&cost_args(cost, &[])).fails(2, "is not an amount");
    }
    sandbox.run(&["activity", " "]).fails(2, "needs a message");
    sandbox.run(&["log", "--since", "03/10/2026"]).fails(2, "is not a time");
    sandbox
        .run(&["checkpoint", "save", "--phase", "1", "--context", "101"])
        .fails(2, "from 0 to 100");
    sandbox
        .run(&["checkpoint", "save", "--state", "missing.json"])
        .fails(2, "can't read missing.json");
    for (state, cause) in [
        ("[1]".to_owned(), "must be a JSON object"),
        ("{\"phase\":".to_owned(), "stdin is not JSON"),
        (json!({"notes": "x".repeat(1 << 20)}).to_string(), "at most 1 MiB"),
        (" ".repeat(17 << 20), "at most 1 MiB"),
        ("[".repeat(100_000), "recursion limit"),
    ] {
        sandbox
            .capped(100)
            .run_with(&["checkpoint", "save", "--state", "-"], state)
            .fails(2, cause);
    }
    sandbox
        .run_with(&["checkpoint", "save", "--state", "-"], b"{\"phase\":\"caf\xe9\"}")
        .fails(2, "stdin:1: this line is not valid UTF-8");
    assert!(!sandbox.path(".autopilot").exists() && !sandbox.path("~/autopilot").exists());
}

in_both_modes!(
    an_unknown_checkpoint_is_named,
    an_unknown_project_is_named,
    a_time_in_the_future_is_refused,
    the_largest_state_comes_back
);

fn a_time_in_the_future_is_refused(sandbox: &Sandbox) {
    let at = "2099-01-01T00:00:00Z";
    for args in
        [&["checkpoint", "save", "--phase", "1"][..], &["activity", "x"], &cost_args("1", &[])]
    {
        sandbox.run(&[args, &["--at", at]].concat()).fails(2, "is in the future");
    }
    let refused = call_tool(sandbox, "checkpoint_save", json!({"state": {}, "created_at": at}));
    assert_eq!(refused["isError"], true);
    save(sandbox, "01.1", &[]);
    let saved = sandbox.json(&["checkpoint", "load"])["created_at"].take();
    assert!(saved.as_str() < Some("2099"), "{saved}");
}

#[test]
fn an_unknown_time_zone_is_never_taken_for_utc_in_silence() {
    let sandbox = Sandbox::new().with_env("TZ", "Europe/Pariss");
    assert_eq!(sandbox.run(&["activity", "x"]).ok().stderr, "");
    for args in [&["cost", "report", "--by", "day"][..], &["log", "--since", "today"]] {
        spend(&sandbox, "1", &[]);
        sandbox.run(args).fails(7, "TZ is `Europe/Pariss`, which is no time zone");
    }
    sandbox.run(&["log"]).fails(0, "so times were taken as UTC");
    for zone in ["", ":Europe/Paris", "europe/paris", "CET-1CEST,M3.5.0,M10.5.0/3"] {
        assert_eq!(sandbox.with_env("TZ", zone).run(&["log"]).ok().stderr, "", "{zone}");
    }
}

fn an_unknown_project_is_named(sandbox: &Sandbox) {
    let id = "01900000-0000-7000-8000-000000000009";
    save(sandbox, "01.1", &[]);
    for (tool, mut arguments) in [
        ("checkpoint_save", json!({"state": {"task": "lost"}})),
        ("activity_log", json!({"message": "lost"})),
        ("cost_record", json!({"model": "m", "input_tokens": 1, "output_tokens": 1, "cost": 1})),
        ("checkpoint_load", json!({})),
        ("cost_report", json!({})),
    ] {
        arguments["project_id"] = id.into();
        let result = call_tool(sandbox, tool, arguments);
        assert_eq!(result["isError"], true, "{tool}");
        assert_eq!(result["content"][0]["text"], format!("no project `{id}`"), "{tool}");
    }
    assert_eq!(saved_tasks(sandbox), ["01.1"]);
    assert_eq!((messages(sandbox).len(), spent(sandbox)), (0, json!(0.0)));
}

fn an_unknown_checkpoint_is_named(sandbox: &Sandbox) {
    let id = "01900000-0000-7000-8000-000000000009";
    sandbox.run(&["checkpoint", "load", id]).fails(1, &format!("no checkpoint `{id}`"));
    save(sandbox, "01.1", &[]);
    sandbox.run(&["checkpoint", "load", id]).fails(1, &format!("no checkpoint `{id}`"));
    sandbox.run(&["checkpoint", "diff", "nameless"]).fails(1, "no checkpoint `nameless`");
}

fn the_largest_state_comes_back(sandbox: &Sandbox) {
    let large = json!({"todos": vec!["a | b"; 20_000], "notes": "x".repeat((1 << 20) - 170_000)});
    sandbox.run_with(&["checkpoint", "save", "--state", "-"], large.to_string()).ok();
    assert!(state(sandbox) == large);
}

#[test]
fn files_of_a_newer_version_are_refused_untouched() {
    let sandbox = Sandbox::new();
    let (saving, spending) = (["checkpoint", "save", "--phase", "1"], cost_args("1", &[]));
    for (file, write, read) in [
        (TRANSPONDER, &saving[..], &["cockpit"][..]),
        (PROGRESS, &["activity", "x"], &["log"]),
        (TOKEN_USAGE, &spending, &["cost", "report"]),
    ] {
        sandbox.run(write).ok();
        edit(&sandbox, file, "\"version\":1", "\"version\":2");
        let before = sandbox.read(file);
        sandbox.run(write).fails(1, "upgrade autopilot");
        sandbox.run(read).fails(1, "upgrade autopilot");
        assert_eq!(sandbox.read(file), before);
    }
}
