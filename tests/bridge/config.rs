//! The commands that edit the config, and importing other programs' files.

use serde_json::{Value, json};

use super::laptop::CONFIG;
use crate::support::{Outcome, Sandbox};

fn bridge(machine: &Sandbox, line: &str) -> Outcome {
    machine.run(&["bridge"].into_iter().chain(line.split(' ')).collect::<Vec<_>>())
}

fn stored(machine: &Sandbox) -> Value {
    serde_json::from_str(&machine.read(CONFIG)).expect("JSON")
}

#[test]
fn servers_are_added_listed_and_removed() {
    let machine = Sandbox::new();
    assert_eq!(machine.json(&["bridge", "init"])["created"], true);
    assert_eq!(
        bridge(&machine, "config").ok().stdout.trim(),
        machine.path(CONFIG).to_str().unwrap()
    );
    machine
        .run(&["bridge", "add", "notes", "-e", "KEY=a=b", "--", "notes-mcp", "--json", "a,b c"])
        .ok();
    bridge(&machine, "add files --command npx --args -y,files-mcp").ok();
    assert_eq!(machine.json(&["bridge", "init"])["created"], false);
    let config = stored(&machine);
    assert_eq!(config["version"], 1);
    assert_eq!(
        config["servers"],
        json!([
            { "id": "notes", "command": "notes-mcp", "args": ["--json", "a,b c"], "env": { "KEY": "a=b" }, "cwd": machine.project },
            { "id": "files", "command": "npx", "args": ["-y", "files-mcp"], "cwd": machine.project },
        ])
    );
    insta::assert_snapshot!(bridge(&machine, "list").ok().stdout, @r"
    SERVER  COMMAND                   VARIABLES
    notes   notes-mcp --json 'a,b c'  KEY
    files   npx -y files-mcp
    ");

    bridge(&machine, "add notes -- other").fails(1, "already a server named `notes`");
    bridge(&machine, "add bare").fails(2, "required");
    bridge(&machine, "add a\x1b[2J -- other").fails(2, "one line of text");
    assert!(
        !bridge(&machine, "add x -e canary-82 -- other")
            .fails(2, "NAME=VALUE")
            .stderr
            .contains("canary")
    );
    bridge(&machine, "remove nothing").fails(1, "no server named `nothing`");
    assert_eq!(stored(&machine), config);
    bridge(&machine, "remove notes").ok();
    assert_eq!(
        machine.json(&["bridge", "status"])["servers"],
        json!([{ "id": "files", "name": "files", "state": "stopped" }])
    );
}

#[test]
fn the_example_config_loads_and_shows_the_default_limits() {
    let (machine, example) = (Sandbox::new(), include_str!("../../config/bridge.json"));
    bridge(&machine, "init").ok();
    assert_eq!(
        stored(&machine)["limits"],
        serde_json::from_str::<Value>(example).unwrap()["limits"]
    );
    machine.write(CONFIG, example);
    assert_eq!(machine.json(&["bridge", "list"])["servers"][1]["env"], json!(["DB_PASSWORD"]));
}

#[test]
fn taking_back_a_grant_never_leaves_the_tool_callable() {
    let machine = Sandbox::new();
    bridge(&machine, "add notes -- notes-mcp").ok();
    bridge(&machine, "grant lead nothing").fails(1, "no server named");
    bridge(&machine, "grant Lead notes find erase").ok();
    bridge(&machine, "grant lead notes erase typo --revoke").fails(1, "no such grant");
    assert_eq!(
        bridge(&machine, "grant lead notes erase --revoke").ok().stdout,
        "lead may call find of notes.\n"
    );
    bridge(&machine, "grant lead notes").ok();
    bridge(&machine, "grant lead notes find --revoke").fails(1, "is granted all of `notes`");
    bridge(&machine, "remove notes").ok();
    assert_eq!(stored(&machine)["grants"], json!([]));
}

#[test]
fn a_config_that_cannot_be_read_is_never_overwritten() {
    let machine = Sandbox::new()
        .with_env("AUTOPILOT_URL", "http://127.0.0.1:1")
        .with_env("AUTOPILOT_TOKEN", "any");
    for (text, cause) in [
        ("{\n\"servers\": [", "not valid JSON: EOF while parsing a list at line 2"),
        ("", "not valid JSON"),
        ("{\n  // Mine\n}", "line 2 column 3 (JSON can't hold comments)"),
        (r#"{"version": 2, "servers": 5}"#, "format version 2"),
        (
            r#"{"servers": [{"id": "a", "command": "a", "env": "KEY=canary-82"}]}"#,
            "expected a map at line 1",
        ),
        (
            r#"{"servers": [{"id": "a", "command": "a"}, {"id": "a", "command": "b"}]}"#,
            "two servers",
        ),
        (
            r#"{"grants": [{"user": "lead", "server": "a", "tools": ["find"]}]}"#,
            "unknown field `tools`",
        ),
        (r#"{"limits": {"maxCalls": 0}}"#, "nonzero"),
        (&format!(r#"{{"servers": [{{"env": {{"A": {}"#, "[".repeat(100_000)), "not valid JSON"),
    ] {
        machine.write(CONFIG, text);
        for command in
            ["init", "add notes -- notes-mcp", "remove a", "list", "grant lead a", "start"]
        {
            let refused = bridge(&machine, command).fails(7, cause);
            assert!(refused.stderr.contains("bridge.json") && !refused.stderr.contains("canary"));
            assert_eq!(machine.read(CONFIG), text);
        }
    }
}

#[test]
fn parallel_commands_lose_no_server_and_a_linked_config_stays_linked() {
    let machine = Sandbox::new();
    let real = machine.write("~/dotfiles/bridge.json", "\u{feff}{\r\n}\r\n");
    std::fs::create_dir(machine.path("~/autopilot")).unwrap();
    std::os::unix::fs::symlink(real, machine.path(CONFIG)).unwrap();
    std::thread::scope(|scope| {
        for index in 0..8 {
            let machine = &machine;
            scope.spawn(move || bridge(machine, &format!("add server{index} -- mcp")).ok());
        }
    });
    assert_eq!(stored(&machine)["servers"].as_array().unwrap().len(), 8);
    assert!(machine.path(CONFIG).is_symlink());
}

#[test]
fn stdio_servers_are_imported_from_an_mcp_json() {
    let machine = Sandbox::new();
    let servers = json!({ "mcpServers": {
        "db": { "type": "stdio", "command": "db-mcp", "args": ["${DB:-dev}"], "env": { "PASS": "${PASS}", "PORT": 5432 } },
        "remote": { "type": "http", "url": "https://mcp.example" },
        "autopilot": { "command": "autopilot", "args": ["mcp"] },
        "off": { "command": "off-mcp", "disabled": true },
        "odd": { "command": "odd-mcp", "args": "canary-82" },
    } });
    machine.write("app/.mcp.json", servers.to_string());
    insta::assert_snapshot!(bridge(&machine, "add --from app/.mcp.json").ok().stdout, @r"
    Added db.
    Skipped remote: it is a remote server, and only stdio servers are bridged.
    Skipped autopilot: it is autopilot itself.
    Skipped off: it is switched off.
    Skipped odd: expected a sequence.
    Start the bridge with: autopilot bridge start
    ");
    let expected = json!([{
        "id": "db", "command": "db-mcp", "args": ["${DB:-dev}"], "env": { "PASS": "${PASS}", "PORT": "5432" },
        "cwd": machine.path("app"), "expandArgs": true,
    }]);
    assert_eq!(stored(&machine)["servers"], expected);

    assert!(
        bridge(&machine, "add --from app/.mcp.json")
            .ok()
            .stdout
            .contains("db: it is there already")
    );
    bridge(&machine, "add remote --from app/.mcp.json").fails(1, "it is a remote server");
    bridge(&machine, "add nothing --from app/.mcp.json").fails(1, "has no server `nothing`");
    bridge(&machine, "add --from missing.json").fails(1, "missing.json");
    machine.write("package.json", "{}");
    bridge(&machine, "add --from package.json").fails(7, "no servers under");
    assert_eq!(stored(&machine)["servers"], expected);
}

#[test]
fn servers_are_imported_from_claude_vs_code_and_another_bridge() {
    let machine = Sandbox::new();
    let entry = |command| json!({ "command": command });
    let claude = json!({
        "numStartups": 4,
        "mcpServers": { "notes": entry("user-notes"), "clock": entry("clock"), "mail": entry("mail") },
        "projects": {
            machine.project.to_str().unwrap(): { "mcpServers": { "notes": entry("our-notes") }, "disabledMcpServers": ["mail"] },
            "/elsewhere": { "mcpServers": { "theirs": entry("theirs") } },
        },
    });
    let other = json!({ "servers": [
        { "id": "example", "name": "Example", "transport": "stdio", "command": "npx" },
        { "id": "web", "name": "My browser", "transport": "stdio", "command": "web", "args": ["${kept}"], "env": {} },
        { "id": "clock", "name": "clock", "transport": "stdio", "command": "another-clock" },
    ] });
    let lint = json!({ "command": "lint", "args": ["${workspaceFolder}"], "env": { "KEY": "${env:KEY}" } });
    let code = format!("{{\n  // Ours\n  \"servers\": {{ \"lint\": {lint}, }},\n}}");
    let [claude, other] = [claude, other].map(|content| content.to_string());
    for (file, content) in
        [("~/.claude.json", claude), ("~/.tpmjs/bridge.json", other), (".vscode/mcp.json", code)]
    {
        let file = machine.write(file, content);
        machine.run(&["bridge", "add", "--from", file.to_str().unwrap()]).ok();
    }
    assert_eq!(
        stored(&machine)["servers"],
        json!([
            { "id": "notes", "command": "our-notes", "args": [], "cwd": machine.project },
            { "id": "clock", "command": "clock", "args": [] },
            { "id": "web", "name": "My browser", "command": "web", "args": ["${kept}"] },
            { "id": "lint", "command": "lint", "args": [machine.project], "env": { "KEY": "${KEY}" }, "cwd": machine.project },
        ])
    );
}
