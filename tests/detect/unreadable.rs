//! Config files that don't parse.

use std::process::Stdio;

use super::tower_on;
use crate::support::{Outcome, Sandbox};

#[test]
fn a_config_caught_in_mid_write_is_read_again() {
    let sandbox = Sandbox::new().with_env("AUTOPILOT_LOG", "debug");
    sandbox.write("~/.claude.json", "");
    let mut detect = sandbox
        .command(&["detect", "--json"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = std::io::BufRead::lines(std::io::BufReader::new(detect.stderr.take().unwrap()));
    assert!(log.any(|line| line.unwrap().contains("reading it again")));
    sandbox.write("~/.claude.json", tower_on(5).to_string());
    assert_eq!(Outcome::from(detect.wait_with_output().unwrap()).ok().json()["source"], "mcp");
}

#[test]
fn a_cut_config_that_names_us_stops_the_command() {
    let sandbox = Sandbox::new();
    let cut = "{\n\"mcpServers\":{\"control-tower\":{\"url\":\"ht";
    sandbox.write("~/.claude.json", cut);
    sandbox.run(&["activity", "hello"]).fails(7, ".claude.json:2: the JSON ends too early");
    assert_eq!(sandbox.read("~/.claude.json"), cut);
    assert!(!sandbox.path(".autopilot").exists());
}

#[test]
fn a_cut_config_is_skipped_with_a_warning_unless_the_tower_last_came_from_it() {
    let sandbox = Sandbox::new();
    let cut = r#"{"numStartups":4,"the"#;
    sandbox.write("~/.claude.json", cut);
    let skipped = sandbox.run(&["detect", "--json"]).fails(0, ".claude.json");
    assert_eq!((skipped.stderr.lines().count(), &skipped.json()["source"]), (1, &"local".into()));

    sandbox.write("~/.claude.json", tower_on(5).to_string());
    sandbox.run(&["detect"]).ok();
    sandbox.write("~/.claude.json", cut);
    sandbox.run(&["detect"]).fails(7, ".claude.json:1");
}

#[test]
fn a_mistyped_key_in_our_own_config_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write(".autopilot/config.yaml", "# The team's tower.\ntowr: https://tower.test\n");
    sandbox.run(&["detect"]).fails(7, "config.yaml:2: unknown field `towr`");
    sandbox.write(".autopilot/config.yaml", "# Nothing yet.\n");
    sandbox.run(&["detect"]).ok();
}

#[test]
fn a_tower_in_a_file_that_cannot_name_one_is_no_silent_fall_back() {
    for (file, next_step) in [
        (".autopilot/config.yml", "rename this file"),
        ("~/autopilot/config.yaml", "autopilot init --tower URL"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(file, "tower: http://127.0.0.1:1\n");
        sandbox.run(&["activity", "hello"]).fails(7, next_step);
        assert!(!sandbox.path(".autopilot/progress.md").exists());
    }
}

#[test]
fn an_entry_outside_mcp_servers_is_an_error() {
    let sandbox = Sandbox::new();
    let entries = tower_on(5)["mcpServers"].to_string();
    for text in [format!("\n{entries}"), format!("{{\"servers\":\n{entries}}}")] {
        sandbox.write(".mcp.json", text);
        sandbox.run(&["activity", "hello"]).fails(7, ".mcp.json:2: a server's entry counts only");
    }
    assert!(!sandbox.path(".autopilot").exists());
}

#[test]
fn a_tower_in_the_users_settings_is_not_passed_over_when_they_dont_parse() {
    let sandbox = Sandbox::new();
    sandbox.write("~/autopilot/config.yaml", "tower: http://127.0.0.1:1\ntoken: abc\n");
    sandbox.run(&["activity", "x"]).fails(7, "config.yaml:2");
    assert!(!sandbox.path(".autopilot").exists());
}
