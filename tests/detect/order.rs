//! Which place wins.

use serde_json::{Value, json};

use super::{servers, tower_on};
use crate::support::Sandbox;

fn port(sandbox: &Sandbox, flags: &[&str]) -> Option<u16> {
    let found = sandbox.json(&[&["detect"], flags].concat());
    found["tower"].as_str()?.strip_prefix("http://127.0.0.1:")?.strip_suffix("/mcp")?.parse().ok()
}

fn with_project_part(sandbox: &Sandbox, mut config: Value, part: Value) -> String {
    config["projects"] =
        json!({ "/another/project": tower_on(9), sandbox.project.to_string_lossy(): part });
    config.to_string()
}

#[test]
fn nothing_configured_means_the_files_and_no_warning() {
    let outcome = Sandbox::new().run(&["detect", "--json"]).ok();
    let found = outcome.json();
    assert_eq!(outcome.stderr, "");
    let fields = ["available", "source", "serverName", "configPath", "forced"]
        .map(|field| found[field].clone());
    assert_eq!(fields, [json!(false), json!("local"), Value::Null, Value::Null, json!(false)]);
}

#[test]
fn each_place_outranks_those_after_it() {
    let top = Sandbox::new();
    top.git_init();
    let sandbox = top.in_folder("src/deep");

    top.write("~/.claude/settings.local.json", tower_on(6).to_string());
    assert_eq!(port(&sandbox, &[]), Some(6));
    top.write("~/.claude.json", with_project_part(&top, tower_on(5), json!({})));
    assert_eq!(port(&sandbox, &[]), Some(5));
    top.write(".autopilot/config.yaml", "tower: http://127.0.0.1:44\n");
    assert_eq!(port(&sandbox, &[]), Some(44));
    top.write(".mcp.json", tower_on(4).to_string());
    assert_eq!(port(&sandbox, &[]), Some(4));
    let claude_json =
        top.write("~/.claude.json", with_project_part(&top, tower_on(5), tower_on(3)));
    assert_eq!(port(&sandbox, &[]), Some(3));
    let found = sandbox.json(&["detect"]);
    assert_eq!(
        (&found["configPath"], &found["serverName"]),
        (&json!(claude_json), &json!("control-tower"))
    );

    let sandbox = sandbox.with_env("AUTOPILOT_URL", "http://127.0.0.1:22/");
    assert_eq!(port(&sandbox, &[]), Some(22));
    assert_eq!(port(&sandbox, &["--tower", "http://127.0.0.1:2"]), Some(2));
    assert_eq!(port(&sandbox, &["--tower", "http://127.0.0.1:2", "--local"]), None);
    assert_eq!(sandbox.with_env("AUTOPILOT_LOCAL", 1).json(&["detect"])["forced"], true);
}

#[test]
fn detect_says_what_decided_and_what_was_passed_over() {
    let sandbox = Sandbox::new();
    sandbox.write(
        ".mcp.json",
        servers("autopilot", json!({ "command": "autopilot", "args": ["mcp"] })).to_string(),
    );
    sandbox.write("~/.claude.json", tower_on(5).to_string());
    let text = sandbox.run(&["detect"]).ok().stdout.replace(&*sandbox.root.to_string_lossy(), "");
    insta::assert_snapshot!(text, @r"
    Control Tower: http://127.0.0.1:5/mcp
    Decided by the entry `control-tower` in /home/.claude.json.

    Passed over, in order:
      /project/.mcp.json: `autopilot` runs our own `autopilot mcp`, which is not a tower
      /project/.autopilot/config.yaml: names no tower
    ");
}

#[test]
fn our_own_server_names_a_tower_by_its_arguments() {
    let sandbox = Sandbox::new();
    for args in [
        json!(["mcp", "--tower", "http://127.0.0.1:7"]),
        json!(["--tower=http://127.0.0.1:7", "mcp"]),
    ] {
        sandbox.write(
            ".mcp.json",
            servers("autopilot", json!({ "command": "/opt/bin/autopilot", "args": args }))
                .to_string(),
        );
        assert_eq!(port(&sandbox, &[]), Some(7));
    }
}

#[test]
fn an_entry_that_the_user_switched_off_does_not_count() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "~/.claude.json",
        with_project_part(
            &sandbox,
            tower_on(5),
            json!({ "disabledMcpServers": ["control-tower"] }),
        ),
    );
    assert_eq!(port(&sandbox, &[]), None);

    sandbox.write("~/.claude.json", "{}");
    sandbox.write(".mcp.json", tower_on(4).to_string());
    sandbox.write(".claude/settings.local.json", r#"{"disabledMcpjsonServers":["control-tower"]}"#);
    assert_eq!(port(&sandbox, &[]), None);
}

#[test]
fn a_worktree_uses_the_main_worktrees_config() {
    let sandbox = Sandbox::new();
    sandbox.git_init();
    sandbox.git(&["worktree", "add", "--quiet", "../search"]);
    sandbox.write("~/.claude.json", with_project_part(&sandbox, json!({}), tower_on(3)));
    assert_eq!(port(&sandbox.in_folder("../search"), &[]), Some(3));
}

#[test]
fn a_change_to_a_large_config_shows_at_once() {
    let sandbox = Sandbox::new();
    for expected in [1, 2, 3] {
        let mut config = tower_on(expected);
        config["history"] = json!("x".repeat(200_000));
        let path = sandbox.write("~/.claude.json", config.to_string());
        let earlier = std::time::SystemTime::now() - std::time::Duration::from_secs(60);
        std::fs::File::open(path).unwrap().set_modified(earlier).unwrap();
        assert_eq!([port(&sandbox, &[]), port(&sandbox, &[])], [Some(expected); 2]);
    }
    assert!(sandbox.read("~/autopilot/cache/claude-config.json").len() < 1000);
}

#[test]
fn configs_saved_on_windows_read_alike() {
    let sandbox = Sandbox::new();
    let text = format!("\u{feff}{:#}\n", tower_on(4)).replace('\n', "\r\n");
    for bytes in
        [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        sandbox.write(".mcp.json", bytes);
        assert_eq!(port(&sandbox, &[]), Some(4));
    }
}

#[test]
fn an_unset_variable_is_named_with_its_file() {
    let sandbox = Sandbox::new();
    let entry = json!({ "url": "${TOWER:-http://127.0.0.1:41}/mcp", "headers": { "Authorization": "Bearer ${KEY}" } });
    sandbox.write("~/.claude.json", servers("control-tower", entry).to_string());
    sandbox.run(&["detect"]).fails(7, ".claude.json uses ${KEY}, which is not set");
    assert_eq!(port(&sandbox.with_env("KEY", "k-${X}"), &[]), Some(41));
}

#[cfg(unix)]
#[test]
fn a_project_that_the_agent_knows_by_a_link_has_its_tower() {
    let sandbox = Sandbox::new();
    let link = sandbox.path("~/mon été");
    std::os::unix::fs::symlink(&sandbox.project, &link).unwrap();
    let config = json!({ "projects": { link.to_str().unwrap(): tower_on(5) } });
    sandbox.write("~/.claude.json", config.to_string());
    assert_eq!(sandbox.json(&["detect"])["tower"], "http://127.0.0.1:5/mcp");
}
