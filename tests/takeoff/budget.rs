//! A flight's budget.

use serde_json::json;

use super::{HANGS, routes_that, takeoff_args, wait_until_trees_are_gone, write_route};
use crate::support::clients::{node_path, script, tools};
use crate::support::tower::Tower;
use crate::support::{Sandbox, Terminal};
use crate::usage::logs::{append, in_both_modes, machine, reply, with};

/// Three routes in a row, each of which prints Claude Code's result for a million input tokens: $1.
fn three_dollar_plan(sandbox: &Sandbox) {
    (1..=3).for_each(|plan| write_route(sandbox, 1, plan, &format!("wave: {plan}")));
    let usage = r#"{"claude-haiku-4-5":{"inputTokens":1000000,"outputTokens":0,"costUSD":1.0}}"#;
    let result = format!(
        r#"{{"type":"result","subtype":"success","session_id":"s-'$$'","modelUsage":{usage}}}"#
    );
    sandbox.write("every.sh", format!("echo '{result}'"));
    sandbox.write(
        ".autopilot/config.yaml",
        "budget: { warn_tokens: 9M, alert_tokens: 9M, max_tokens: 9M }",
    );
}

fn stops_and_counts_across_resumes(sandbox: &Sandbox) {
    three_dollar_plan(sandbox);
    let stopped = sandbox.run(&takeoff_args(&["--warn-cost", "0.5", "--max-cost", "1.5"]));
    stopped
        .fails(6, "warning level is $0.50")
        .fails(6, "used $2.00, and its budget's stop level is $1.50");
    sandbox.run(&takeoff_args(&[])).fails(6, "stop level is $1.50");
    assert_eq!(routes_that(sandbox, "start"), ["1.1", "1.2"]);
    assert_eq!(sandbox.json(&["checkpoint", "load"])["state"]["task"], "1.3");
    for command in ["cockpit", "altitude"] {
        let shown = sandbox.run(&[command]).ok().stdout;
        assert!(shown.contains("\nFlight budget: stop at $1.50; warning at $0.50\n"), "{shown}");
    }

    sandbox.run(&takeoff_args(&["--max-cost", "5"])).ok();
    assert_eq!(sandbox.json(&["cost", "report"])["total"]["cost"], 3.0);
    assert_eq!(sandbox.json(&["checkpoint", "load"])["state"].get("flight_budget"), None);

    write_route(sandbox, 2, 1, "");
    sandbox.write("every.sh", "exit 1");
    sandbox.run(&takeoff_args(&["--max-cost", "5"])).fails(1, "not every route");
    assert!(sandbox.run(&["cockpit"]).ok().stdout.contains("Flight budget: stop at $5.00"));
    for args in [&["takeoff", "--new-flight"][..], &["cockpit"], &["altitude"]] {
        let shown = sandbox.run(args).ok().stdout;
        assert!(!shown.contains("Flight budget"), "{shown}");
    }
}

#[test]
fn the_usage_that_the_manual_tells_a_script_to_print_counts() {
    let page =
        std::fs::read_to_string(crate::support::repository().join("docs/takeoff.md")).unwrap();
    let usage = page.lines().find(|line| line.starts_with(r#"{"type":"result""#)).unwrap();
    let sandbox = Sandbox::new();
    sandbox.run(&["takeoff", "--", "echo", usage]).ok();
    let total = sandbox.json(&["cost", "report"])["total"].take();
    assert_eq!(json!([total["input_tokens"], total["cost"]]), json!([12_000, 0.05]));
}

#[test]
fn it_stops_at_its_limit_and_counts_across_resumes() {
    stops_and_counts_across_resumes(&Sandbox::new());
}

#[test]
fn it_stops_at_its_limit_on_a_tower() {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    stops_and_counts_across_resumes(&tower.client(&sandbox, &tower.admin_token));
}

#[test]
fn unpriced_tokens_count_and_a_running_agent_is_interrupted() {
    let sandbox = Sandbox::new();
    write_route(&sandbox, 1, 1, "");
    let spends = r#""$0" cost record --model nova-9 --input-tokens 1500000 --output-tokens 500000"#;
    sandbox.write("every.sh", format!("(wait_for pids; {spends}) & {HANGS}"));
    sandbox.run(&takeoff_args(&[])).fails(6, "2,000,000 tokens (1 unpriced");
    wait_until_trees_are_gone(&sandbox);

    sandbox.write("every.sh", "");
    sandbox.run(&takeoff_args(&["--new-flight"])).ok();
}

#[test]
fn an_alert_asks_on_a_terminal_and_only_warns_elsewhere() {
    let flags = takeoff_args(&["--alert-cost", "1"]);
    for (answer, exit, flown) in [("\n", 6, 1), ("yes\n", 0, 3)] {
        let sandbox = Sandbox::new();
        three_dollar_plan(&sandbox);
        let mut terminal = Terminal::start(&sandbox, &flags);
        terminal.answer("Go on? [y/N]", answer);
        assert_eq!((terminal.finish().0, routes_that(&sandbox, "end").len()), (exit, flown));
    }
    let sandbox = Sandbox::new();
    three_dollar_plan(&sandbox);
    sandbox.run(&flags).fails(0, "alert level is $1.00");
}

#[test]
fn a_limit_outlasts_a_takeoff_with_no_agent_and_a_checkpoint_that_lacks_it() {
    in_both_modes(|sandbox| {
        three_dollar_plan(sandbox);
        sandbox.run(&["takeoff", "--max-cost", "1.5"]).fails(0, "These limits hold");
        sandbox.run(&takeoff_args(&[])).fails(6, "stop level is $1.50");
        sandbox.run(&["checkpoint", "save", "--phase", "1", "--task", "1.3"]).ok();
        sandbox.run(&takeoff_args(&[])).fails(6, "stop level is $1.50");
        assert_eq!(routes_that(sandbox, "start"), ["1.1", "1.2"]);
    });
}

#[test]
fn hooks_show_a_takeoff_the_usage_and_leave_the_stopping_to_it() {
    let sandbox = &machine();
    write_route(sandbox, 1, 1, "");
    let later = (jiff::Timestamp::now() + jiff::SignedDuration::from_mins(5)).to_string();
    let five_dollars = with(reply(sandbox, "m1", 0, 500_000), "timestamp", later);
    let transcript = append(sandbox, "s1", &[five_dollars]);
    let event = json!({ "hook_event_name": "PostToolUse", "tool_name": "Bash", "transcript_path": transcript });
    sandbox.write("event.json", event.to_string());

    sandbox.write("every.sh", r#""$0" hook < event.json; sleep 30"#);
    sandbox.run(&takeoff_args(&["--max-cost", "4"])).fails(6, "used $5.00");
    assert!(routes_that(sandbox, "end").is_empty());

    sandbox.write(".autopilot/config.yaml", "budget: { max_cost: 1 }");
    sandbox.write("every.sh", r#""$0" hook < event.json > answer"#);
    sandbox.run(&takeoff_args(&["--max-cost", "20"])).ok();
    assert_eq!(sandbox.read("answer"), "");
}

#[test]
fn without_a_ledger_the_agent_goes_on_and_the_budget_holds() {
    let sandbox = Sandbox::new();
    three_dollar_plan(&sandbox);
    sandbox.write("~/autopilot", "a file in the way");
    sandbox.write("1.1.sh", "sleep 1");
    let stopped = sandbox.run(&takeoff_args(&["--max-cost", "1.5"])).fails(6, "used $2.00");
    assert_eq!(routes_that(&sandbox, "end"), ["1.1", "1.2"], "{stopped}");
}

#[test]
fn an_alert_asks_nothing_once_every_route_is_flown() {
    let sandbox = Sandbox::new();
    three_dollar_plan(&sandbox);
    let (exit, screen) = Terminal::start(&sandbox, &takeoff_args(&["--alert-cost", "3"])).finish();
    assert_eq!(exit, 0, "{screen}");
}

#[test]
fn an_agent_that_reports_no_usage_is_called_out_once() {
    let sandbox = Sandbox::new();
    (1..=2).for_each(|plan| write_route(&sandbox, 1, plan, ""));
    let flown = sandbox.run(&takeoff_args(&["--max-cost", "1"])).ok();
    assert_eq!(flown.stderr.matches("reported no usage").count(), 1, "{flown}");
}

#[test]
fn a_server_with_the_basic_tools_shows_the_position_and_flies_nothing_without_a_budget() {
    let sandbox = Sandbox::new().with_env("AUTOPILOT_TIMEOUT", 60);
    let args = json!([script("basic-server.mjs"), "stdio", sandbox.path("~/calls.json")]);
    let entry =
        json!({ "command": node_path(), "args": args, "env": { "AUTOPILOT_TEST_TOOLS": tools() } });
    sandbox
        .write("~/.claude.json", json!({ "mcpServers": { "control-tower": entry } }).to_string());
    sandbox.run(&["checkpoint", "save", "--phase", "03-api"]).ok();
    for (command, missing) in
        [("altitude", "no `cost_report` tool"), ("takeoff", "no flight was opened")]
    {
        let shown = sandbox.run(&[command]).fails(0, missing).stdout;
        assert!(
            shown.contains("Checkpoint loaded: Phase 03-api") && !shown.contains("$0"),
            "{shown}"
        );
    }
    sandbox.run(&["takeoff", "--", "touch", "flown"]).fails(7, "no `execution_start` tool");
    assert!(!sandbox.path("flown").exists());
}
