//! The guard, at a terminal and without one.

use serde_json::json;

use super::{Run, set_policy, unreachable};
use crate::support::tower::Tower;
use crate::support::{Sandbox, Terminal};

const INIT: [&str; 4] = ["run", "init", "--task", "Add search"];
const QUESTION: &str = "MCP server unavailable — continue without run tracking? [y/N]";

#[test]
fn prompt_asks_and_enter_aborts() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::start(&unreachable(&sandbox), &INIT);
    terminal.answer(QUESTION, "\n");
    let (code, screen) = terminal.finish();
    assert!(code == 5 && screen.contains("`prompt` (from the default)"), "{screen}");
    assert!(!sandbox.path("~/.ai").exists());
}

#[test]
fn prompt_goes_on_untracked_after_a_yes() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::start(&sandbox, &INIT);
    terminal.answer(QUESTION, "y\n");
    let (code, screen) = terminal.finish();
    assert!(code == 0 && screen.contains("Z-orchestrated"), "{screen}");
    assert_eq!(sandbox.json(&["run", "list"])["runs"][0]["tracked"], false);
}

#[test]
fn with_nobody_to_ask_it_aborts_at_once_and_names_the_ways_on() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.run_with(&INIT, "y\n").fails(5, "nobody to ask");
    assert!(outcome.stderr.contains("--without-mcp") && outcome.stderr.contains("--local"));
    assert!(!sandbox.path("~/.ai").exists() && !sandbox.path("~/autopilot/ledger.db").exists());
}

#[test]
fn required_aborts_even_without_mcp_and_says_where_it_was_set() {
    let sandbox = unreachable(&Sandbox::new());
    let file = set_policy(&sandbox, ".agents/preferences.yaml", "required");
    let outcome = sandbox.run(&[&INIT[..], &["--without-mcp"]].concat());
    let outcome = outcome.fails(5, &format!("`required` (from {})", file.display()));
    assert!(outcome.stderr.contains("autopilot init") && outcome.stderr.contains("mcp_policy"));
    assert!(!sandbox.path("~/.ai").exists());
}

#[test]
fn optional_goes_on_with_one_line() {
    let outcome = unreachable(&Sandbox::new())
        .run(&[&INIT[..], &["--json", "--mcp-policy", "optional"]].concat())
        .ok();
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    assert!(outcome.stderr.contains("untracked"));
    assert_eq!(outcome.json()["tracked"], false);
}

#[test]
fn with_mcp_available_there_is_no_prompt_and_no_notice() {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    let registered = Sandbox::new();
    let entry =
        json!({ "mcpServers": { "autopilot": { "command": "autopilot", "args": ["mcp"] } } });
    registered.write(".mcp.json", entry.to_string());
    let forced = unreachable(&sandbox).with_env("AUTOPILOT_LOCAL", 1);
    for sandbox in [tower.client(&sandbox, &tower.admin_token), registered, forced] {
        let (code, screen) = Terminal::start(&sandbox, &INIT).finish();
        assert!(
            code == 0 && screen.lines().count() == 2 && screen.contains(", tracked"),
            "{screen}"
        );
    }
}

#[test]
fn a_refused_token_or_a_bad_argument_is_no_matter_of_policy() {
    let sandbox = Sandbox::new().with_env("AUTOPILOT_MCP_POLICY", "optional");
    let tower = Tower::start(&sandbox);
    tower.client(&sandbox, "wrong-token").run(&INIT).fails(4, "refused the token");
    tower.client(&sandbox, &tower.user("guest", "viewer")).run(&INIT).fails(4, "");
    sandbox.run(&["run", "init", "--task", " "]).fails(2, "needs a task");
    assert!(!sandbox.path("~/.ai").exists());
    sandbox.write("~/.ai", "a file in the way");
    sandbox.run(&INIT).fails(1, ".ai");
}

#[test]
fn a_server_without_the_run_tools_counts_as_unavailable() {
    let sandbox = Sandbox::new();
    let program =
        crate::support::clients::package("@modelcontextprotocol/server-everything/dist/index.js");
    let entry = json!({ "command": crate::support::clients::node_path(), "args": [program] });
    sandbox
        .write("~/.claude.json", json!({ "mcpServers": { "control-tower": entry } }).to_string());
    let sandbox = sandbox.with_env("AUTOPILOT_TIMEOUT", 60);
    sandbox.run(&INIT).fails(5, "lacks Autopilot's `init_run` tool");
    assert_eq!(Run::start(&sandbox, &["--without-mcp"]).started["tracked"], false);
}
