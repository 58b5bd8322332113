//! Finding what is wrong with a set-up.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::postgres::Postgres;
use crate::support::tower::Tower;

/// The exit code, and each check that isn't ok, as `status name`. Every one of them must have a fix.
fn troubles(sandbox: &Sandbox) -> (i32, Vec<String>) {
    let folder = std::path::Path::new(crate::support::binary()).parent().expect("a folder");
    let outcome = sandbox.with_env("PATH", folder.display()).run(&["doctor", "--json"]);
    let report = outcome.json();
    let troubles = report["checks"]
        .as_array()
        .expect("a list")
        .iter()
        .filter(|check| check["status"] != "ok")
        .map(|check| {
            assert!(check["fix"].as_str().is_some_and(|fix| !fix.is_empty()), "{check}");
            format!("{} {}", check["status"], check["name"]).replace('"', "")
        });
    (outcome.code, troubles.collect())
}

#[test]
fn it_finds_a_server_that_was_never_registered_or_was_switched_off() {
    let sandbox = Sandbox::new();
    assert_eq!(troubles(&sandbox), (1, vec!["failed agents".into(), "warning hooks".into()]));
    sandbox.run(&["init", "--yes"]).ok();
    assert_eq!(troubles(&sandbox), (0, vec![]));
    sandbox.write(".claude/settings.local.json", r#"{"disabledMcpjsonServers":["autopilot"]}"#);
    assert_eq!(troubles(&sandbox), (1, vec!["failed agents".into()]));
}

#[test]
fn it_finds_broken_settings_and_state_files() {
    let sandbox = Sandbox::new();
    sandbox.run(&["init", "--yes"]).ok();
    sandbox.write(
        ".autopilot/TRANSPONDER.md",
        "# Project State\n<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n",
    );
    assert_eq!(troubles(&sandbox), (1, vec!["failed state".into()]));
    sandbox.write("~/autopilot/config.yaml", "prices: 3");
    assert_eq!(troubles(&sandbox), (7, vec!["failed config".into()]));
}

#[test]
fn it_finds_preferences_that_would_abort_every_run() {
    let sandbox = Sandbox::new();
    sandbox.run(&["init", "--yes"]).ok();
    sandbox.write(".agents/preferences.yaml", "orchestration: { mcp_policy: requierd }");
    assert_eq!(troubles(&sandbox), (7, vec!["failed runs".into()]));
}

#[test]
fn it_tells_the_tower_the_token_and_the_database_apart() {
    let (sandbox, mut postgres) = (Sandbox::new(), Postgres::start());
    let mut tower = Tower::start_with(&sandbox, &["--database", &postgres.url]);
    sandbox.run(&["init", "--yes", "--tower", &tower.url]).ok();
    assert_eq!(troubles(&sandbox), (4, vec!["failed token".into()]));

    let sandbox = sandbox.with_env("AUTOPILOT_TOKEN", &tower.admin_token);
    assert_eq!(troubles(&sandbox), (0, vec![]));
    postgres.stop();
    assert_eq!(troubles(&sandbox), (3, vec!["failed database".into()]));
    tower.kill();
    sandbox.run(&["activity", "--queue", "Still working"]).ok();
    assert_eq!(troubles(&sandbox), (3, vec!["failed tower".into(), "warning outbox".into()]));
    assert_eq!(sandbox.run(&["altitude"]).fails(3, "outbox").stdout, "");
}

#[test]
fn it_says_that_claude_code_loads_no_servers_from_its_settings() {
    let sandbox = Sandbox::new();
    let entry = json!({ "mcpServers": { "control-tower": { "url": "http://127.0.0.1:1/mcp" } } });
    sandbox.write("~/.claude/settings.local.json", entry.to_string());
    assert!(
        sandbox
            .run(&["doctor"])
            .stdout
            .contains("Claude Code itself doesn't load MCP servers from")
    );
}
