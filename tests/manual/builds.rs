//! The minimal build, which `cargo xtask setup` makes.

use crate::support::clients::tools;
use crate::support::{Outcome, Sandbox};

fn minimal(sandbox: &Sandbox, args: &[&str]) -> Outcome {
    sandbox
        .program(tools().join("minimal/autopilot"))
        .args(args)
        .output()
        .expect("`cargo xtask setup` has built it")
        .into()
}

#[test]
fn the_version_lists_the_features() {
    let sandbox = Sandbox::new();
    assert!(
        sandbox
            .run(&["--version"])
            .ok()
            .stdout
            .contains("(features: mcp, guard, bridge, server, postgres)")
    );
    assert!(minimal(&sandbox, &["--version"]).ok().stdout.contains("(features: none)"));
}

#[test]
fn it_sets_up_hooks_keeps_state_and_flies() {
    let sandbox = Sandbox::new();
    minimal(&sandbox, &["init", "--yes"]).ok();
    assert!(sandbox.path(".claude/settings.json").exists() && !sandbox.path(".mcp.json").exists());
    minimal(&sandbox, &["checkpoint", "save", "--phase", "03-api", "--task", "03.2"]).ok();
    minimal(&sandbox, &["takeoff", "--", "sh", "-c", "cat > prompt"]).ok();
    assert!(sandbox.read("prompt").contains("03-api"));
    assert!(minimal(&sandbox, &["cockpit"]).ok().stdout.contains("Phase 03-api, Task 03.2"));
}

#[test]
fn a_command_that_is_compiled_out_names_its_feature() {
    let sandbox = Sandbox::new();
    for (args, feature) in [
        (&["sync"][..], "mcp"),
        (&["run", "init", "--task", "x"], "guard"),
        (&["bridge", "start"], "bridge"),
        (&["serve", "--help"], "server"),
    ] {
        minimal(&sandbox, args).fails(2, &format!("needs the `{feature}` feature"));
    }
}

#[test]
fn a_configured_tower_stops_it_rather_than_be_ignored() {
    let sandbox = Sandbox::new().with_env("AUTOPILOT_URL", "http://127.0.0.1:1");
    minimal(&sandbox, &["activity", "hello"]).fails(7, "--local");
    assert!(!sandbox.path(".autopilot").exists());
    minimal(&sandbox, &["activity", "hello", "--local"]).ok();
}
