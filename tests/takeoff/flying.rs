//! Routes in the air.

use std::io::{BufRead, BufReader};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{
    HANGS, lines, routes_that, start, takeoff_args, wait_until_trees_are_gone, write_route,
};
use crate::support::tower::Tower;
use crate::support::{Outcome, Sandbox, wait_for};

/// Twelve routes in four waves are killed in the third, and resumed.
fn killed_halfway_and_resumed(sandbox: &Sandbox) {
    let all: Vec<_> = (1..=4).flat_map(|phase| (1..=3).map(move |plan| (phase, plan))).collect();
    all.iter()
        .for_each(|&(phase, plan)| write_route(sandbox, phase, plan, &format!("wave: {phase}")));
    // No route ends until all three of its wave have started, so flying them one by one would never finish.
    sandbox.write(
        "every.sh",
        r#"touch "up-$route"; for n in 1 2 3; do wait_for "up-$AUTOPILOT_PHASE.$n"; done"#,
    );
    for route in ["3.1", "3.2", "3.3"] {
        sandbox.write(&format!("{route}.sh"), format!("[ -e resumed ] || {{ {HANGS}; }}"));
    }
    let mut takeoff = start(sandbox, &["--jobs", "3"]);
    wait_for("the third wave", || (lines(sandbox, "pids").len() == 3).then_some(()));
    takeoff.kill().and_then(|()| takeoff.wait()).expect("takeoff is killed");

    sandbox.write("resumed", "");
    sandbox.run(&takeoff_args(&["--jobs", "3"])).ok();
    wait_until_trees_are_gone(sandbox);
    let names: Vec<_> = all.iter().map(|(phase, plan)| format!("{phase}.{plan}")).collect();
    assert_eq!(routes_that(sandbox, "end"), names);
    assert_eq!(routes_that(sandbox, "start").len(), 15);

    sandbox.run(&takeoff_args(&[])).ok();
    assert_eq!(routes_that(sandbox, "start").len(), 15);
}

#[test]
fn a_killed_takeoff_resumes_and_flies_no_finished_route_again() {
    killed_halfway_and_resumed(&Sandbox::new());
}

#[test]
fn a_killed_takeoff_resumes_on_a_tower() {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    killed_halfway_and_resumed(&tower.client(&sandbox, &tower.admin_token));
    assert!(!sandbox.path(".autopilot/progress.md").exists());
}

#[test]
fn the_agent_gets_its_route_the_briefing_and_earlier_decisions() {
    let sandbox = Sandbox::new();
    write_route(&sandbox, 1, 1, "estimated_cost: $0.20");
    write_route(&sandbox, 2, 1, "wave: 2");
    sandbox.write(".autopilot/phases/002/BRIEFING.md", "No new dependencies.");
    sandbox
        .run(&["checkpoint", "save", "--phase", "0", "--task", "0.1", "--decision", "Use SQLite"])
        .ok();
    sandbox.write(
        "1.1.sh",
        r#"echo "in $AUTOPILOT_LANE"; echo complaint >&2
        "$0" checkpoint save --phase 1 --task 1.1 --decision "Use cursors" 2>/dev/null
        "$0" cost record --model m --input-tokens 10 --output-tokens 1 --cost 0.25"#,
    );
    sandbox.run(&takeoff_args(&[])).ok();

    let prompt = sandbox.read("prompt-2.1");
    for expected in ["Build part 2.1.", "No new dependencies.", "Use SQLite", "Use cursors"] {
        assert!(prompt.contains(expected), "{expected} is not in\n{prompt}");
    }
    let mut logged = lines(&sandbox, ".autopilot/logs/route-1-1.log");
    logged.sort();
    assert_eq!(logged, ["complaint", "in route-1-1"]);
    let phase = json!({ "phase": "1 Part 1", "done": 1, "failed": 0, "total": 1, "estimate": 0.2, "actual": 0.25 });
    assert_eq!(sandbox.json(&["altitude"])["phases"][0], phase);
    assert!(
        sandbox
            .run(&["altitude"])
            .ok()
            .stdout
            .contains("1 Part 1  ██████████   1/1     $0.20   $0.25      +25%")
    );
    write_route(&sandbox, 1, 2, "");
    let shown = sandbox.run(&["altitude"]).ok().stdout;
    assert!(shown.contains("1/2     $0.20   $0.25         -"), "{shown}");
}

#[test]
fn with_no_plan_a_failure_names_no_route() {
    let sandbox = Sandbox::new();
    sandbox.run(&["takeoff", "--", "./no-such-agent"]).fails(1, "");
    assert_eq!(
        sandbox.json(&["cockpit"])["state"]["blockers"],
        json!(["Takeoff: the agent failed"])
    );
}

#[test]
fn a_failed_route_stops_its_dependents_and_nothing_else() {
    let sandbox = Sandbox::new();
    for (plan, front_matter) in [(1, ""), (2, ""), (3, "depends_on: [1]"), (4, "depends_on: [2]")] {
        write_route(&sandbox, 1, plan, front_matter);
    }
    sandbox.write("1.1.sh", "exit 3");
    let result = sandbox.run(&takeoff_args(&["--json"])).fails(1, "not every route").json();
    let statuses: Vec<_> =
        result["routes"].as_array().unwrap().iter().map(|route| &route["status"]).collect();
    assert_eq!(statuses, ["failed", "completed", "blocked", "completed"]);
    assert_eq!(
        sandbox.json(&["cockpit"])["state"]["blockers"],
        json!(["Takeoff: route 1.1 (Part 1) failed"])
    );

    sandbox.write("1.1.sh", "");
    sandbox.run(&takeoff_args(&[])).ok();
    assert_eq!(routes_that(&sandbox, "end"), ["1.1", "1.2", "1.3", "1.4"]);
    assert_eq!(sandbox.json(&["cockpit"])["state"]["blockers"], json!([]));
}

#[test]
fn routes_that_share_a_file_and_two_takeoffs_never_fly_together() {
    let sandbox = Sandbox::new();
    (1..=3).for_each(|plan| write_route(&sandbox, 1, plan, "files_modified: [src/app.rs]"));
    sandbox.write("every.sh", "mkdir busy || exit 1; sleep 0.2; rmdir busy");
    for takeoff in [start(&sandbox, &[]), start(&sandbox, &[])] {
        Outcome::from(takeoff.wait_with_output().unwrap()).ok();
    }
    assert_eq!(routes_that(&sandbox, "start"), ["1.1", "1.2", "1.3"]);
}

#[test]
fn ctrl_c_ends_the_agents_trees_and_leaves_a_holding_pattern() {
    let sandbox = Sandbox::new();
    write_route(&sandbox, 1, 1, "");
    sandbox.write("every.sh", HANGS);
    let takeoff = start(&sandbox, &[]);
    wait_for("the agent", || lines(&sandbox, "pids").pop());
    kill_process(Pid::from_child(&takeoff), Signal::INT).unwrap();
    Outcome::from(takeoff.wait_with_output().unwrap()).fails(1, "interrupted");
    wait_until_trees_are_gone(&sandbox);
    assert!(sandbox.read(".autopilot/holding-pattern.md").contains("route 1.1"));
}

#[test]
fn a_route_that_is_not_autonomous_waits_for_the_user() {
    let sandbox = Sandbox::new();
    write_route(&sandbox, 1, 1, "autonomous: false");
    write_route(&sandbox, 1, 2, "");
    assert!(sandbox.run(&takeoff_args(&[])).fails(1, "").stdout.contains("it is not autonomous"));
    assert_eq!(routes_that(&sandbox, "start"), ["1.2"]);

    let mut terminal = crate::support::Terminal::start(&sandbox, &takeoff_args(&[]));
    terminal.answer("Fly it now? [y/N]", "y\n");
    assert_eq!(terminal.finish().0, 0);
    assert_eq!(routes_that(&sandbox, "end"), ["1.1", "1.2"]);
}

#[test]
fn with_no_plan_the_agent_runs_once_on_the_same_back_end() {
    let sandbox = Sandbox::new().with_env("AUTOPILOT_URL", "http://127.0.0.1:1");
    sandbox.write("every.sh", r#""$0" activity "from the agent""#);
    sandbox.run(&takeoff_args(&["--local"])).ok();
    assert_eq!(routes_that(&sandbox, "end").len(), 1);
    assert!(sandbox.read(".autopilot/progress.md").contains("from the agent"));
    assert!(
        sandbox
            .run(&["takeoff", "--local", "--", "no-such-agent"])
            .fails(1, "")
            .stdout
            .contains("can't run `no-such-agent`")
    );
}

#[test]
fn with_no_plan_the_given_phase_and_task_are_saved() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&[
            "checkpoint",
            "save",
            "--phase",
            "02",
            "--task",
            "02.9",
            "--decision",
            "Use cursors",
        ])
        .ok();
    sandbox.run(&takeoff_args(&["--phase", "03-api", "--task", "03.2"])).ok();
    let state = sandbox.json(&["cockpit"])["state"].take();
    assert_eq!(
        json!([state["phase"], state["task"], state["decisions"]]),
        json!(["03-api", "03.2", ["Use cursors"]])
    );
}

#[test]
fn when_the_tower_goes_away_the_flying_route_finishes_and_nothing_is_lost() {
    let mut tower = Tower::start(&Sandbox::new());
    let sandbox = &tower.client(&Sandbox::new(), &tower.admin_token);
    write_route(sandbox, 1, 1, "");
    write_route(sandbox, 1, 2, "wave: 2");
    sandbox.write("1.1.sh", "wait_for down");
    let takeoff = start(sandbox, &[]);
    wait_for("the agent", || routes_that(sandbox, "start").pop());
    tower.kill();
    sandbox.write("down", "");
    let halted = Outcome::from(takeoff.wait_with_output().unwrap()).fails(3, "unavailable");
    assert!(
        halted.stdout.contains("1 completed, 1 pending. This flight has cost at least"),
        "{halted}"
    );

    tower.restart();
    sandbox.run(&takeoff_args(&[])).ok();
    assert_eq!(routes_that(sandbox, "start"), ["1.1", "1.2"]);
}

#[test]
fn a_route_waits_for_an_agent_that_outlived_its_killed_pilot() {
    let sandbox = Sandbox::new();
    write_route(&sandbox, 1, 1, "");
    sandbox.write("every.sh", "echo $PPID >> pilots; wait_for go");
    let mut killed = start(&sandbox, &[]);
    let pilot = wait_for("the agent", || lines(&sandbox, "pilots").pop()?.parse().ok());
    kill_process(Pid::from_raw(pilot).unwrap(), Signal::KILL).unwrap();
    killed.kill().and_then(|()| killed.wait()).unwrap();

    let mut next = start(&sandbox, &[]);
    let mut notices = BufReader::new(next.stderr.take().unwrap()).lines();
    let first = notices.next().unwrap().unwrap();
    sandbox.write("go", "");
    assert!(first.contains("still flying route 1.1"), "{first}");
    assert!(next.wait().unwrap().success());
    assert_eq!(lines(&sandbox, "events"), ["start 1.1", "end 1.1", "start 1.1", "end 1.1"]);
}
