//! Reading and checking plans.

use serde_json::{Value, json};

use super::write_route;
use crate::support::Sandbox;

fn waves(sandbox: &Sandbox) -> Vec<Vec<String>> {
    let route = |route: &Value| format!("{}.{}", route["phase"], route["plan"]);
    let waves: Vec<Vec<Value>> =
        serde_json::from_value(sandbox.json(&["takeoff", "--dry-run"])["waves"].take())
            .expect("a list of lists");
    waves.iter().map(|wave| wave.iter().map(route).collect()).collect()
}

#[test]
fn dependencies_from_every_kind_of_file_outrank_wave_numbers() {
    let sandbox = Sandbox::new();
    write_route(&sandbox, 1, 8, "wave: 1");
    write_route(&sandbox, 1, 10, "wave: 1\ndepends_on: [08]");
    sandbox.write(".autopilot/phases/001/BRIEFING.md", "Use SQLite.");
    sandbox.write(".autopilot/phases/001/LOGBOOK.md", "---\nwave: 1\n---\n");
    sandbox.write(
        ".autopilot/phases/02-api/ROUTE.md",
        "---\nphase: N\nwave: 1\n---\n## Prerequisites\n- Phase 1 complete\n",
    );
    sandbox.write(".autopilot/phases/3/PLAN.md", "# Phase 3: Pages\n");
    sandbox.write(
        ".autopilot/phases/3/PHASE.md",
        "# Phase 003: Pages\n**Prerequisites:** Phase 002 (API)\n",
    );
    sandbox.write(".autopilot/phases/004/04-02-PLAN.md", "# Phase 4: Docs\n");
    sandbox.write(
        ".autopilot/flightplan.md",
        "| Phase | Name | Dependencies |\n|---|---|---|\n| 004 | Docs | 001 |\n",
    );
    assert_eq!(waves(&sandbox), [&["1.8"][..], &["1.10"], &["2.1", "4.2"], &["3.1"]]);
    assert!(!sandbox.path(".autopilot/progress.md").exists());
}

#[test]
fn a_route_reads_alike_however_it_was_saved() {
    let clean = "---\nplan: 2\nwave: 1\ndepends_on: [\"01\"]\n---\n# Part\n";
    let title_above = format!("# My route\n\n{clean}");
    for text in [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        clean.to_uppercase(),
        title_above,
        clean.replace("depends_on", "dependsOn"),
        clean.replace("wave: 1", "wave:\nmust_haves:\n  truths: [{a: 1}]\nlinks: [[1]]"),
        clean.replace("[\"01\"]", "1"),
    ] {
        let sandbox = Sandbox::new();
        write_route(&sandbox, 1, 1, "");
        sandbox.write(".autopilot/phases/001/second.md", &text);
        assert_eq!(waves(&sandbox), [["1.1"], ["1.2"]], "{text}");
    }
}

#[test]
fn a_plan_that_cannot_be_flown_is_refused_with_the_cause() {
    for (front_matter, cause) in [
        ("depends_on: [1]", "1.1 -> 1.2 -> 1.1"),
        ("depends_on: [7]", "route-02.md: route 1.2 depends on route 1.7, which is missing"),
        ("wave: first", "route-02.md:3: `wave` must be a number, not `first`"),
        ("wave: [1, 5]", "route-02.md:3: `wave` must be a number, not `1, 5`"),
        ("name: [a] b", "route-02.md:3: the front matter is not valid YAML"),
    ] {
        let sandbox = Sandbox::new();
        write_route(&sandbox, 1, 1, "depends_on: [2]");
        write_route(&sandbox, 1, 2, front_matter);
        sandbox.run(&["takeoff", "--", "touch", "flown"]).fails(1, cause);
        assert!(!sandbox.path("flown").exists());
    }
}

#[test]
fn without_an_agent_it_opens_one_flight_and_says_what_is_next() {
    let sandbox = Sandbox::new();
    write_route(&sandbox, 1, 1, "estimated_cost: $0.20");
    write_route(&sandbox, 2, 1, "wave: 2\nautonomous: false");
    insta::assert_snapshot!(sandbox.run(&["takeoff"]).ok().stdout, @r"
    ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━
    AUTOPILOT: TAKEOFF                                      Local
       Execute flight plan with wave-based parallelization
    ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━

    Wave  Route  Name    Estimate  Status
       1  1.1    Part 1     $0.20  pending
       2  2.1    Part 1            pending, asks first

    Next: route 1.1 (Part 1)
    To fly it, name the agent: autopilot takeoff -- claude -p --output-format json
    ");
    let flight = sandbox.json(&["takeoff"])["execution_id"].take();
    assert!(flight.is_string());
    assert_eq!(sandbox.json(&["takeoff"])["execution_id"], flight);
    assert_eq!(
        sandbox.json(&["takeoff", "--phase", "02-api"])["waves"],
        json!([[{ "phase": 2, "plan": 1 }]])
    );
    assert_eq!(sandbox.json(&["log"])["entries"], json!([]));
}

#[test]
fn the_route_one_point_ten_is_not_one_point_one() {
    for depends_on in ["depends_on: 1.10", "depends_on: [1.10]"] {
        let sandbox = Sandbox::new();
        write_route(&sandbox, 1, 1, "");
        write_route(&sandbox, 1, 10, "wave: 2");
        write_route(&sandbox, 2, 1, depends_on);
        assert_eq!(waves(&sandbox), [["1.1"], ["1.10"], ["2.1"]]);
    }
}

#[cfg(unix)]
#[test]
fn a_linked_folder_is_refused_and_not_left_out() {
    for folder in [".autopilot/phases", ".autopilot/phases/001"] {
        let sandbox = Sandbox::new();
        write_route(&sandbox, 1, 1, "");
        std::fs::rename(sandbox.path(folder), sandbox.path("real")).unwrap();
        std::os::unix::fs::symlink(sandbox.path("real"), sandbox.path(folder)).unwrap();
        sandbox
            .run(&["takeoff", "--dry-run"])
            .fails(1, &format!("{folder}: it is a symbolic link"));
    }
}

#[test]
fn keys_outside_the_front_matter_are_not_passed_over() {
    for text in ["---\n---\nwave: 2\n---\n", "\nplan: 1\nwave: 2\n---\n"] {
        let sandbox = Sandbox::new();
        sandbox.write(".autopilot/phases/001/ROUTE.md", text);
        sandbox.run(&["takeoff", "--dry-run"]).fails(1, "ROUTE.md:3: this key counts only");
    }
}

#[test]
fn a_route_that_is_in_no_phase_is_refused_and_not_left_out() {
    let with = |file: &str, text: &str| {
        let sandbox = Sandbox::new();
        write_route(&sandbox, 1, 1, "");
        sandbox.write(&format!(".autopilot/{file}"), text);
        sandbox
    };
    let numbered = "---\nplan: 2\n---\n";
    for file in ["ROUTE.md", "phases/route-02.md", "phases/api/x.md", "phases/001/more/ROUTE.md"] {
        let cause = format!("{file}:1: this route is in no phase");
        with(file, numbered).run(&["takeoff", "--dry-run"]).fails(1, &cause);
    }
    with("phases/001/second.md", "---\nplan: 2\nname: [a] b\n---\n")
        .run(&["takeoff", "--dry-run"])
        .fails(1, "second.md:3");
    with("phases/001/route-02.md", "\n")
        .run(&["takeoff", "--dry-run"])
        .fails(1, "this route is empty");
    for file in [
        "phases/_later/ROUTE.md",
        "phases/001/_route-02.md",
        "phases/archive/001/ROUTE.md",
        "phases/route-template.md",
        "phases/001/route-01-summary.md",
    ] {
        assert_eq!(waves(&with(file, numbered)), [["1.1"]], "{file}");
    }
    assert_eq!(waves(&with("phases/README.md", "# Our phases\n")), [["1.1"]]);
    assert_eq!(waves(&with("phases/001/route-02-summary-page.md", numbered)), [["1.1", "1.2"]]);
}
