//! What the state commands show.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::*;

in_both_modes!(
    the_log_is_filtered_and_followed,
    checkpoints_are_found_by_name_and_compared,
    a_named_lane_keeps_its_own,
    a_cost_is_filed_under_the_current_phase
);

fn a_cost_is_filed_under_the_current_phase(sandbox: &Sandbox) {
    spend(sandbox, "1", &[]);
    save(sandbox, "01.1", &[]);
    spend(sandbox, "1.5", &[]);
    call_tool(
        sandbox,
        "cost_record",
        json!({"model": "m", "input_tokens": 1, "output_tokens": 1, "cost": 0.5}),
    );
    spend(sandbox, "4", &["--at", "3d"]);
    let flown = sandbox.with_env("AUTOPILOT_PHASE", "02");
    spend(&flown, "8", &[]);
    spend(&flown, "16", &["--phase", "03"]);
    let report = sandbox.json(&["cost", "report", "--by", "phase"]);
    let rows = report["rows"].as_array().expect("rows").iter();
    assert_eq!(
        rows.map(|row| json!([row["key"], row["cost"]])).collect::<Value>(),
        json!([["(none)", 5.0], ["01", 2.0], ["02", 8.0], ["03", 16.0]])
    );
}

fn the_log_is_filtered_and_followed(sandbox: &Sandbox) {
    for (message, at) in
        [("Paging one", "3d"), ("other", "2h"), ("paging two", "2s"), ("last", "1s")]
    {
        sandbox.run(&["activity", message, "--at", at]).ok();
    }
    let log =
        |more: &[&str]| column(&sandbox.json(&[&["log"], more].concat())["entries"], "/message");
    assert_eq!(log(&["--limit", "2"]), ["paging two", "last"]);
    assert_eq!(log(&["--grep", "PAGING"]), ["Paging one", "paging two"]);
    assert_eq!(log(&["--since", "1d", "--grep", "paging"]), ["paging two"]);

    let mut follower = sandbox
        .command(&["log", "--follow", "-n", "1"])
        .stdout(Stdio::piped())
        .spawn()
        .expect("it starts");
    let mut lines =
        BufReader::new(follower.stdout.take().expect("a pipe")).lines().map_while(Result::ok);
    let mut seen = Vec::from_iter(lines.next());
    for message in ["news", "more"] {
        sandbox.run(&["activity", message]).ok();
        seen.extend(lines.next());
    }
    follower.kill().and_then(|()| follower.wait()).expect("it ends");
    assert_eq!(
        seen.iter().filter_map(|line| line.get(21..)).collect::<Vec<_>>(),
        ["last", "news", "more"]
    );
}

fn checkpoints_are_found_by_name_and_compared(sandbox: &Sandbox) {
    let first = save(sandbox, "01.1", &["--name", "start", "--todo", "a", "--todo", "b"]);
    sandbox.run(&["checkpoint", "diff"]).fails(1, "not two checkpoints");
    save(sandbox, "01.2", &["--todo", "b"]);
    let last = save(sandbox, "01.3", &["--todo", "b", "--decision", "c"]);
    assert_eq!(sandbox.json(&["checkpoint", "load", "start"])["checkpoint_id"], first);
    assert_eq!(sandbox.json(&["checkpoint", "load", &first])["state"]["task"], "01.1");
    let shown = sandbox.run(&["checkpoint", "diff"]).ok().stdout;
    assert!(shown.ends_with("\n\nTask:\n  - 01.2\n  + 01.3\nDecisions:\n  + c\n"), "{shown}");
    let changes = &sandbox.json(&["checkpoint", "diff", "start", &last])["changes"];
    assert_eq!(changes[2], json!({"key": "todos", "removed": ["a"], "added": []}));
}

fn a_named_lane_keeps_its_own(sandbox: &Sandbox) {
    save(sandbox, "main", &[]);
    let lane = sandbox.with_env("AUTOPILOT_LANE", "../../up");
    assert_eq!(state(&lane)["task"], "main");
    let saved = lane.json(&["checkpoint", "save", "--phase", "01", "--task", "apart"]);
    assert_eq!((&state(sandbox)["task"], &state(&lane)["task"]), (&json!("main"), &json!("apart")));
    if saved["source"] == "local" {
        assert_eq!(
            saved["path"],
            json!(sandbox.path(".autopilot/lanes/%2E.%2F..%2Fup/TRANSPONDER.md"))
        );
    }
}

#[test]
fn a_report_shows_unpriced_usage_as_such_until_it_has_a_price() {
    let sandbox = Sandbox::new();
    spend(&sandbox, "1.5", &[]);
    sandbox
        .run(&[
            "cost",
            "record",
            "--model",
            "=nova-9",
            "--input-tokens",
            "9K",
            "--output-tokens",
            "900",
        ])
        .ok();
    insta::assert_snapshot!(sandbox.run(&["cost", "report"]).ok().stdout, @r"
    MODEL        INPUT  OUTPUT            COST
    =nova-9      9,000     900        unpriced
    test-model   1,000     300           $1.50  ████████████████
    Total       10,000   1,200  at least $1.50

    The total is incomplete. Unpriced: =nova-9 (1 record).
    Add a price under `prices:` in .autopilot/config.yaml to count them.
    ");
    insta::assert_snapshot!(sandbox.run(&["cost", "report", "--csv"]).ok().stdout, @r"
    model,records,input_tokens,output_tokens,cache_read_tokens,cache_write_5m_tokens,cache_write_1h_tokens,cost,unpriced_records,note
    '=nova-9,1,9000,900,0,0,0,,1,unpriced
    test-model,1,1000,300,0,0,0,1.500000,0,
    total,2,10000,1200,0,0,0,1.500000,1,incomplete
    ");
    sandbox.write(
        ".autopilot/config.yaml",
        "prices:\n  '=nova-9': {input: '100', output: '$1,000'}\n",
    );
    assert_eq!(spent(&sandbox), 3.3);
}

#[test]
fn global_reports_cover_every_project_that_the_user_wrote_in() {
    let sandbox = Sandbox::new();
    let (app, site) = (sandbox.in_folder("../app"), sandbox.in_folder("../café site"));
    spend(&app, "1", &[]);
    spend(&site, "2", &[]);
    save(&site, "01.7", &[]);
    let report = sandbox.json(&["cost", "report", "--global", "--by", "project"]);
    assert_eq!(column(&report["rows"], "/key"), ["app", "café site"]);
    assert_eq!((&report["total"]["cost"], spent(&app)), (&json!(3.0), json!(1.0)));
    let listed = sandbox.run(&["cockpit", "--list"]).ok().stdout;
    assert!(listed.contains("café site") && listed.contains("Task 01.7"), "{listed}");

    app.write(TRANSPONDER, "<<<<<<< ours\n");
    let shown = sandbox.run(&["altitude", "--global"]).fails(0, "app is left out").stdout;
    assert!(shown.contains("café site"), "{shown}");
}

#[test]
fn terminal_escapes_are_shown_as_text() {
    let sandbox = Sandbox::new();
    let evil = "\x1b]0;title\x07\x1b[2J";
    save(&sandbox, "01.1", &[]);
    save(&sandbox, evil, &["--decision", evil, "--next", evil]);
    sandbox.run(&["progress", "--phase", evil, "--task", evil, "--status", "failed", evil]).ok();
    for args in [&["cockpit"][..], &["log"], &["checkpoint", "list"], &["checkpoint", "diff"]] {
        let shown = sandbox.with_env("CLICOLOR_FORCE", 1).run(args).ok().stdout;
        assert!(
            shown.contains("\\u{1b}]0;") && !shown.contains("\x1b]") && !shown.contains("\x1b[2J"),
            "{shown:?}"
        );
    }
    assert!(!(sandbox.read(TRANSPONDER) + &sandbox.read(PROGRESS)).contains('\x1b'));
}
