//! The run tools of `autopilot mcp`, through the official clients.

use serde_json::json;

use super::{init_arguments, set_policy, shaped, started, unreachable};
use crate::support::Sandbox;
use crate::support::clients::{Client, Sdk};

#[test]
fn an_orchestrator_tracks_a_whole_run_with_no_tower() {
    let sandbox = Sandbox::new();
    set_policy(&sandbox, ".agents/preferences.yaml", "required");
    let mut agent = Client::stdio(Sdk::TypeScript1, &sandbox, &["mcp"]);
    let names: Vec<_> = agent.tools().iter().map(|tool| tool["name"].clone()).collect();
    let run_tools =
        json!(["init_run", "emit_event", "register_artifact", "complete_run", "get_run_state"]);
    assert!(names.ends_with(run_tools.as_array().unwrap()), "{names:?}");

    let mut arguments = init_arguments(&sandbox);
    arguments["pipeline"] = json!(["implementation"]);
    arguments["config"] = json!({ "maxReviewRounds": 3, "pipeline": "loses", "extra": null });
    let run = agent.ok("init_run", arguments);
    assert!(shaped(&run["runId"], "99999999-999999Z") && run["tracked"] == true, "{run}");
    let dir = sandbox.path("~/.ai/projects/notes/tickets/41").join(run["runId"].as_str().unwrap());
    assert_eq!(run["runDir"], json!(dir));

    let mut event = started("implementation");
    event["t"] = "replaced".into();
    assert_eq!(
        agent.ok("emit_event", json!({ "runDir": dir, "event": event })),
        json!({ "success": true })
    );
    let bad = agent.call(
        "emit_event",
        json!({ "runDir": dir, "event": { "event": "reviewer_completed", "status": 3 } }),
    );
    let error = bad["structuredContent"]["error"].as_str().unwrap();
    assert!(
        bad["isError"] == true
            && error.starts_with("Event validation failed: reviewer: required; status: "),
        "{bad}"
    );
    assert!(error.ends_with("; criticality: required"), "{error}");

    std::fs::write(dir.join("01_coder_plan.md"), "Plan").unwrap();
    let artifact = json!({ "runDir": dir, "filename": "01_coder_plan.md", "role": "coder", "roleType": "author", "agent": "a", "type": "plan", "phase": "planning" });
    agent.ok("register_artifact", artifact);
    agent.ok("complete_run", json!({ "runDir": dir, "status": "completed" }));

    let state = agent.ok("get_run_state", json!({ "runDir": dir }));
    assert!(
        shaped(&state["phases"]["implementation"]["startedAt"], "9999-99-99T99:99:99.999Z"),
        "{state}"
    );
    let index = std::fs::read_to_string(dir.join("run-index.json")).unwrap();
    assert!(index.starts_with("{\n  \"version\": 3,\n") && index.ends_with("}\n"));
    let index: serde_json::Value = serde_json::from_str(&index).unwrap();
    assert_eq!(
        index["config"],
        json!({ "maxReviewRounds": 3, "pipeline": ["implementation"], "extra": null })
    );
    assert_eq!(
        (&index["context"]["startedAt"], &index["completedAt"]),
        (&run["timestamp"], &state["completedAt"])
    );
    assert_eq!(state["artifacts"][0]["filename"], "01_coder_plan.md");
}

#[test]
fn the_guard_asks_by_elicitation() {
    for sdk in [Sdk::TypeScript1, Sdk::TypeScript2, Sdk::Python] {
        let sandbox = unreachable(&Sandbox::new());
        let mut agent = Client::stdio_with_user(sdk, &sandbox, &["mcp"]);
        let declined = agent.call("init_run", init_arguments(&sandbox));
        assert!(
            declined["isError"] == true && declined.to_string().contains("the answer was no"),
            "{sdk:?}: {declined}"
        );
        assert!(json!(agent.events()).to_string().contains("continue without run tracking?"));
        assert!(!sandbox.path("~/.ai").exists());

        agent.answer(true);
        let run = agent.ok("init_run", init_arguments(&sandbox));
        assert_eq!(run["tracked"], false);
        let emitted = agent
            .ok("emit_event", json!({ "runDir": run["runDir"], "event": started("planning") }));
        assert_eq!(emitted, json!({ "success": true }));
        assert_eq!(sandbox.path("~/.ai/projects/notes/tickets/41").read_dir().unwrap().count(), 1);
    }
}

#[test]
fn a_client_that_cannot_ask_gets_an_abort_at_once() {
    let sandbox = unreachable(&Sandbox::new());
    let result = Client::stdio(Sdk::TypeScript1, &sandbox, &["mcp"])
        .call("init_run", init_arguments(&sandbox));
    assert!(result["isError"] == true && result.to_string().contains("--without-mcp"), "{result}");
    assert!(!sandbox.path("~/.ai").exists());
}
