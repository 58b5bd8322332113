//! Setting a project up, and taking that back.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::Sandbox;

/// Every file of the project, with its text.
fn files(sandbox: &Sandbox) -> BTreeMap<PathBuf, String> {
    let paths = walkdir::WalkDir::new(&sandbox.project)
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path);
    paths.filter_map(|path| Some((path.clone(), std::fs::read_to_string(path).ok()?))).collect()
}

fn parsed(sandbox: &Sandbox, file: &str) -> Value {
    serde_json::from_str(&sandbox.read(file)).expect("the file is JSON")
}

#[test]
fn each_installed_agent_gets_the_entry_and_a_second_run_changes_nothing() {
    let sandbox = Sandbox::new();
    for agent in ["~/.codex/history", "~/.gemini/history", ".vscode/tasks.json"] {
        sandbox.write(agent, "");
    }
    sandbox.run(&["init", "--yes"]).ok();

    let entry = json!({ "command": "autopilot", "args": ["mcp"] });
    assert_eq!(parsed(&sandbox, ".mcp.json")["mcpServers"]["autopilot"], entry);
    assert_eq!(parsed(&sandbox, ".gemini/settings.json")["mcpServers"]["autopilot"], entry);
    assert_eq!(
        parsed(&sandbox, ".vscode/mcp.json")["servers"]["autopilot"],
        json!({ "type": "stdio", "command": "autopilot", "args": ["mcp"] })
    );
    assert!(sandbox.read(".codex/config.toml").starts_with(
        "[mcp_servers.autopilot]\ncommand = \"autopilot\"\nargs = [\"mcp\"]\nenv_vars = [\"AUTOPILOT_URL\", \"AUTOPILOT_TOKEN\""
    ));
    assert!(!sandbox.path(".cursor").exists());
    assert_eq!(
        parsed(&sandbox, ".claude/settings.json")["hooks"]["PreCompact"][0]["hooks"][0]["command"],
        "autopilot hook"
    );
    assert_eq!(
        parsed(&sandbox, ".claude/settings.local.json")["statusLine"]["command"],
        "autopilot statusline"
    );

    sandbox.git_init();
    sandbox.git(&["check-ignore", ".claude/settings.local.json"]);

    let after_first = files(&sandbox);
    assert_eq!(sandbox.json(&["init"])["changes"], json!([]));
    assert_eq!(files(&sandbox), after_first);
}

#[test]
fn undo_gives_back_the_users_files_as_they_were() {
    let sandbox = Sandbox::new();
    sandbox
        .write("~/.claude/settings.json", r#"{"statusLine":{"type":"command","command":"mine"}}"#);
    sandbox.write(".autopilot/config.yaml", "# Ours.\n");
    sandbox.write(".codex/config.toml", "# Pinned.\nmodel = \"gpt-5\"\n");
    sandbox.write(".vscode/mcp.json", "{\r\n\t// For the docs.\r\n\t\"servers\": {\r\n\t\t\"docs\": { \"n\": 1.50 }\r\n\t}\r\n}\r\n");
    let hooks = json!({ "hooks": { "Stop": [{ "hooks": [{ "type": "command", "command": "make lint" }] }] } });
    sandbox.write(".claude/settings.json", format!("{hooks:#}\n"));
    let before = files(&sandbox);

    sandbox.run(&["init", "--yes"]).ok();
    assert!(sandbox.read(".vscode/mcp.json").contains("\t// For the docs.\r\n"));
    assert_eq!(
        parsed(&sandbox, ".claude/settings.json")["hooks"]["Stop"][0],
        hooks["hooks"]["Stop"][0]
    );
    assert!(!sandbox.path(".claude/settings.local.json").exists());

    sandbox.run(&["init", "--undo", "--yes"]).ok();
    assert_eq!(files(&sandbox), before);
}

#[test]
fn one_config_that_does_not_parse_leaves_every_file_alone() {
    let sandbox = Sandbox::new();
    sandbox.write(".cursor/mcp.json", "{\n\"mcpServers\": {");
    let before = files(&sandbox);
    sandbox.run(&["init", "--yes"]).fails(7, "mcp.json:2");
    assert_eq!(files(&sandbox), before);
}

#[test]
fn with_nobody_to_ask_it_shows_the_changes_and_makes_none() {
    let sandbox = Sandbox::new();
    sandbox.run(&["init"]).fails(2, ".mcp.json: register").fails(2, "--yes");
    assert_eq!(files(&sandbox), BTreeMap::new());
}

#[test]
fn a_configured_tower_is_never_switched_off() {
    let tower = json!({ "type": "http", "url": "http://127.0.0.1:4/mcp" });
    let own = json!({ "command": "autopilot", "args": ["mcp", "--tower", "http://127.0.0.1:4"] });
    for (file, name, entry) in [
        (".mcp.json", "autopilot", &tower),
        (".mcp.json", "autopilot", &own),
        (".mcp.json", "control-tower", &tower),
        ("~/.claude.json", "autopilot", &tower),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(file, json!({ "mcpServers": { name: entry } }).to_string());
        for args in [&["init", "--yes"][..], &["init", "--undo", "--yes"]] {
            sandbox.run(args).ok();
            assert_eq!(
                sandbox.json(&["detect"])["tower"],
                "http://127.0.0.1:4/mcp",
                "{file} {name} {args:?}"
            );
        }
    }
}

#[test]
fn another_agents_own_tower_is_neither_shadowed_nor_removed() {
    let sandbox = Sandbox::new();
    let url = "http://127.0.0.1:4/mcp";
    sandbox.write("~/.codex/config.toml", format!("[mcp_servers.autopilot]\nurl = \"{url}\"\n"));
    sandbox.write(
        "~/.cursor/mcp.json",
        json!({ "mcpServers": { "autopilot": { "url": url } } }).to_string(),
    );
    let gemini = json!({ "mcpServers": { "control-tower": { "httpUrl": url } } });
    sandbox.write(".gemini/settings.json", gemini.to_string());
    sandbox.run(&["init", "--yes"]).ok();
    assert!(!sandbox.path(".codex").exists() && !sandbox.path(".cursor").exists());
    assert_eq!(parsed(&sandbox, ".gemini/settings.json"), gemini);

    let own = "[mcp_servers.autopilot]\ncommand = \"autopilot\"\nargs = [\"mcp\", \"--tower\", \"http://127.0.0.1:4\"]\n";
    sandbox.write(".codex/config.toml", own);
    sandbox.run(&["init", "--undo", "--yes"]).ok();
    assert_eq!(sandbox.read(".codex/config.toml"), own);
}

#[test]
fn the_tower_goes_into_the_projects_config_and_is_trusted() {
    let sandbox = Sandbox::new();
    sandbox.write(".autopilot/config.yaml", "tower: https://old.test\nbudget:\n  max_cost: 5");
    sandbox
        .run(&["init", "--yes", "--tower", "https://tower.test/"])
        .fails(0, "autopilot login https://tower.test");
    sandbox.run(&["init", "--yes"]).ok();
    assert_eq!(
        sandbox.read(".autopilot/config.yaml"),
        "tower: https://tower.test\nbudget:\n  max_cost: 5\n"
    );
    assert_eq!(sandbox.json(&["detect"])["tower"], "https://tower.test/mcp");
}

#[test]
fn no_secret_is_written_or_shown() {
    let sandbox =
        Sandbox::new().with_env("DB_PASS", "canary-71").with_env("AUTOPILOT_TOKEN", "canary-72");
    let other = json!({ "command": "db", "env": { "DB_PASS": "${DB_PASS}" } });
    sandbox
        .write(".mcp.json", json!({ "x-unknown": [1], "mcpServers": { "db": other } }).to_string());
    let commands: [&[&str]; 4] = [
        &["init", "--yes", "--tower", "http://127.0.0.1:1"],
        &["trust"],
        &["detect", "--json"],
        &["doctor"],
    ];
    let shown: String = commands.iter().map(|args| sandbox.run(args).to_string()).collect();

    let config = parsed(&sandbox, ".mcp.json");
    assert_eq!((&config["mcpServers"]["db"], &config["x-unknown"]), (&other, &json!([1])));
    assert!(!format!("{shown}{:?}", files(&sandbox)).contains("canary"));
}

#[cfg(unix)]
#[test]
fn a_link_out_of_the_project_is_not_written_through() {
    let sandbox = Sandbox::new();
    sandbox.write("~/.claude/settings.json", "{}");
    std::os::unix::fs::symlink(sandbox.path("~/.claude"), sandbox.path(".claude")).unwrap();
    sandbox.run(&["init", "--yes"]).fails(7, "outside the project");
    assert_eq!(sandbox.read("~/.claude/settings.json"), "{}");
}

#[test]
fn a_config_that_is_not_utf8_is_not_rewritten() {
    for (file, bytes) in [
        (".mcp.json", &b"{\n\"caf\xe9\": 1}"[..]),
        (".claude/settings.json", b"{\n\"caf\xe9\": 1}"),
        (".codex/config.toml", b"\n# caf\xe9\n"),
        (".autopilot/config.yaml", b"\n# caf\xe9\n"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(file, bytes);
        sandbox
            .run(&["init", "--yes", "--tower", "http://127.0.0.1:4"])
            .fails(7, &format!("{file}:2: this line is not valid UTF-8"));
        assert_eq!(std::fs::read(sandbox.path(file)).unwrap(), bytes);
    }
}

#[test]
fn no_entry_goes_into_a_file_that_would_then_stop_every_command() {
    let sandbox = Sandbox::new();
    sandbox.write(".mcp.json", "{\n// Mine.\n\"mcpServers\": {}}");
    sandbox.run(&["init", "--yes"]).fails(7, ".mcp.json:2: not valid JSON");
    sandbox.run(&["detect"]).ok();
}
