//! A cloned repository gets nothing until it is trusted, and a token goes only where it is safe.

use serde_json::json;

use super::{servers, tower_on};
use crate::support::Sandbox;

#[test]
fn a_risky_entry_needs_trust_and_needs_it_again_when_it_changes() {
    let sandbox = Sandbox::new().with_env("KEY", "canary-1");
    for (entry, risk) in [
        (json!({ "command": "touch", "args": ["ran"] }), "starts the program `touch ran`"),
        (json!({ "url": "http://127.0.0.1:4/mcp?key=${KEY}" }), "reads the variable KEY"),
        (
            json!({ "url": "https://tower.test/mcp" }),
            "state to https://tower.test, where you have no login",
        ),
        (
            json!({ "command": "autopilot", "args": ["mcp", "--tower", "https://other.test"] }),
            "https://other.test",
        ),
    ] {
        sandbox.write(".mcp.json", servers("control-tower", entry).to_string());
        let refused =
            sandbox.run(&["activity", "hello"]).fails(7, risk).fails(7, "autopilot trust");
        assert_eq!(sandbox.with_env("AUTOPILOT_TRUST", 1).json(&["detect"])["available"], true);
        let trusted = sandbox.run(&["trust"]).ok();
        let detected = sandbox.run(&["detect"]).ok();
        assert!(trusted.stdout.contains(risk));
        assert!(!format!("{refused}{trusted}{detected}").contains("canary-1"));
    }
    assert!(!sandbox.path("ran").exists() && !sandbox.path(".autopilot").exists());
    sandbox.run(&["trust", "--revoke"]).ok();
    sandbox.run(&["detect"]).fails(7, "not trusted");
}

#[test]
fn a_loopback_tower_needs_trust_only_to_get_the_token() {
    let sandbox = Sandbox::new();
    sandbox.write(".mcp.json", tower_on(4).to_string());
    sandbox.run(&["detect"]).ok();
    sandbox
        .with_env("AUTOPILOT_TOKEN", "secret")
        .run(&["detect"])
        .fails(7, "would send AUTOPILOT_TOKEN to http://127.0.0.1:4");
}

#[test]
fn trust_in_one_project_is_not_trust_in_another() {
    let sandbox = Sandbox::new();
    let other = sandbox.in_folder("../other");
    for project in [&sandbox, &other] {
        project.write(".autopilot/config.yaml", "tower: https://tower.test\n");
    }
    sandbox.run(&["trust"]).ok();
    sandbox.run(&["detect"]).ok();
    other.run(&["detect"]).fails(7, "not trusted");
}

#[test]
fn a_token_goes_over_plain_http_only_to_an_allowed_host() {
    let sandbox = Sandbox::new()
        .with_env("AUTOPILOT_URL", "http://tower.test:3000")
        .with_env("AUTOPILOT_TOKEN", "secret");
    sandbox.run(&["detect"]).fails(7, "tower.test over plain HTTP");
    sandbox.with_env("AUTOPILOT_ALLOW_HTTP", "a.test, tower.test").run(&["detect"]).ok();
    sandbox.write(".autopilot/config.yaml", "allow_http: [tower.test]\n");
    sandbox.run(&["detect"]).fails(7, "plain HTTP");
    sandbox.write("~/autopilot/config.yaml", "allow_http: [tower.test]\n");
    sandbox.run(&["detect"]).ok();
}
