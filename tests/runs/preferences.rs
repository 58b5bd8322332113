//! `preferences.yaml`.

use super::{Run, local, set_policy};
use crate::support::Sandbox;

const INIT: [&str; 4] = ["run", "init", "--task", "Add search"];
const PROJECT: &str = ".agents/preferences.yaml";
const USER: &str = "~/.agents/preferences.yaml";

#[test]
fn the_flag_outranks_the_variable_the_project_and_the_user() {
    let sandbox = Sandbox::new();
    let user = set_policy(&sandbox, USER, "required");
    sandbox.write(PROJECT, "orchestration:\n  max_review_rounds: 2\n  mcp_policy:\n");
    sandbox.run(&INIT).fails(5, &format!("`required` (from {})", user.display()));
    let project = set_policy(&sandbox, PROJECT, "Prompt");
    sandbox.run(&INIT).fails(5, &format!("`prompt` (from {})", project.display()));
    let sandbox = sandbox.with_env("AUTOPILOT_MCP_POLICY", "required");
    sandbox.run(&INIT).fails(5, "`required` (from AUTOPILOT_MCP_POLICY)");
    let flagged = [&INIT[..], &["--mcp-policy", "prompt"]].concat();
    sandbox.run(&flagged).fails(5, "`prompt` (from --mcp-policy)");
}

#[test]
fn the_example_file_sets_the_policy_the_slug_and_the_ticket_prefix() {
    let sandbox = Sandbox::new();
    sandbox.write(PROJECT, include_str!("../../config/preferences.yaml"));
    sandbox.run(&INIT).fails(5, "`required`");
    let run = Run::start(&sandbox, &["--local", "--branch", "41-search", "--ticket-from-branch"]);
    assert!(run.path("").starts_with(sandbox.path("~/.ai/projects/notes/tickets/NOTES-41")));
}

#[test]
fn other_tools_keys_and_any_usual_encoding_are_fine() {
    let text = "# shared\r\neditors:\r\n  - {name: vi, 7: [1.5, ~]}\r\nartifacts:\r\n  base_dir: größe/runs\r\n  paths: {plans: p}\r\n";
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes().to_vec(), format!("\u{feff}{text}").into_bytes(), utf16] {
        let sandbox = local();
        sandbox.write(USER, bytes);
        assert!(
            Run::start(&sandbox, &[]).path("").starts_with(sandbox.path("größe/runs/projects"))
        );
    }
}

#[test]
fn a_misplaced_policy_or_a_wrong_type_is_named() {
    let sandbox = local();
    for text in ["mcp_policy: required\n", "orchestration:\n  mcp-policy: required\n"] {
        sandbox.write(PROJECT, text);
        sandbox.run(&INIT).fails(7, "indented under `orchestration:`");
    }
    sandbox.write(PROJECT, "artifacts:\n  base_dir: [a, b]\n");
    sandbox.run(&INIT).fails(7, "`artifacts.base_dir` must be a path");
}

#[test]
fn a_policy_in_a_misnamed_file_is_not_passed_over() {
    let sandbox = Sandbox::new();
    set_policy(&sandbox, ".agents/preferences.yml", "required");
    sandbox.run(&[&INIT[..], &["--without-mcp"]].concat()).fails(7, "rename this file");
}
