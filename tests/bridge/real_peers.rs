//! The official servers and clients, and the workspace's test server.

use std::path::Path;

use serde_json::{Value, json};

use super::rig::{Rig, Setup, on_both_transports, on_sqlite};
use crate::support::clients::{Client, Sdk, node_path, package};
use crate::support::wait_for;

on_both_transports!(
    on_sqlite: official_clients_get_what_a_direct_connection_gives,
);

fn official_clients_get_what_a_direct_connection_gives(setup: Setup) {
    let mut rig = Rig::new(setup);
    let machine = rig.laptop.sandbox.clone();
    let note = machine.write("shared/note.txt", "añ€𝄞\n");
    let command = |server: &str, argument: &Path| {
        let script = package(&format!("@modelcontextprotocol/server-{server}/dist/index.js"));
        [&node_path(), &script, argument].map(|word| word.display().to_string())
    };
    let servers = [
        (
            "all",
            command("everything", Path::new("stdio")),
            vec![
                ("echo", json!({ "message": "añ€𝄞" })),
                ("get-sum", json!({ "a": 1.5, "b": 2 })),
                ("get-sum", json!({ "a": "not a number" })),
                ("get-tiny-image", json!({})),
                ("get-structured-content", json!({ "location": "Chicago" })),
                ("get-annotated-message", json!({ "messageType": "error", "includeImage": true })),
                ("get-resource-links", json!({ "count": 2 })),
                ("trigger-long-running-operation", json!({ "duration": 0.05, "steps": 2 })),
            ],
        ),
        (
            "fs",
            command("filesystem", &machine.path("shared")),
            vec![
                ("write_file", json!({ "path": machine.path("shared/new.txt"), "content": "new" })),
                ("read_text_file", json!({ "path": note })),
                ("list_directory", json!({ "path": machine.path("shared") })),
                ("read_text_file", json!({ "path": machine.path("shared/missing.txt") })),
            ],
        ),
    ];
    for (id, command, _) in &servers {
        rig.laptop.add_command(&[id], command);
    }
    rig.laptop.start();

    for sdk in [Sdk::TypeScript1, Sdk::TypeScript2, Sdk::Python] {
        let mut bridged = Client::http(sdk, &machine, &rig.endpoint("all"), &rig.token);
        for (id, command, calls) in &servers {
            let mut direct = Client::of_program(sdk, &machine, command);
            let expected = comparable(sdk, direct.tools());
            let prefix = format!("bridge--{id}--");
            let listed = wait_for("the server's tools", || {
                let mut tools = bridged.tools();
                tools
                    .retain(|tool| tool["name"].as_str().is_some_and(|it| it.starts_with(&prefix)));
                Some(comparable(sdk, tools)).filter(|tools| tools.len() == expected.len())
            });
            assert!(expected.len() > 10);
            assert_eq!(listed, expected, "{sdk:?}");
            for (tool, arguments) in calls {
                let expected = direct.call(tool, arguments.clone());
                assert!(expected["content"].is_array(), "{tool}: {expected}");
                let result = bridged.call(&format!("{prefix}{tool}"), arguments.clone());
                assert_eq!(of_the_tool(result), of_the_tool(expected), "{sdk:?} {tool}");
            }
        }
        assert!(
            bridged.events().iter().any(|event| event["progress"]["total"].as_f64() == Some(2.0))
        );
    }
}

/// A result without what the stateless revision adds to every one.
fn of_the_tool(mut result: Value) -> Value {
    result["resultType"] = Value::Null;
    result
}

/// Tools without their names, in the order of their titles.
fn comparable(sdk: Sdk, mut tools: Vec<Value>) -> Vec<Value> {
    for tool in &mut tools {
        tool["name"] = Value::Null;
        // These clients drop the field when they speak the stateless revision, which only the tower does.
        if matches!(sdk, Sdk::TypeScript2 | Sdk::Python) {
            tool["execution"] = Value::Null;
        }
    }
    tools.sort_by_key(|tool| tool["title"].to_string());
    tools
}

#[test]
fn the_test_servers_five_tools_work_through_the_bridge() {
    let mut rig = Rig::new(Setup { transport: "auto", deploy: on_sqlite });
    let program = Path::new(crate::support::binary()).with_file_name("autopilot-test-server");
    rig.laptop.add_command(&["demo"], &[program.to_str().unwrap(), "files"]);
    let (caller, machine) = (rig.start(5), &rig.laptop.sandbox);
    let call = |tool: &str, name: &str| {
        caller.call(&format!("bridge--demo--{tool}"), json!({ "filename": name, "content": "añ" }))
    };

    assert_eq!(call("list_files", "").text(), "No files in test directory");
    assert_eq!(call("write_file", "a.txt").text(), "Successfully wrote 3 bytes to a.txt");
    assert_eq!(
        (call("read_file", "a.txt").text(), machine.read("files/a.txt")),
        ("añ".into(), "añ".into())
    );
    assert!(call("list_files", "").text().contains("\n- a.txt (3 bytes, modified 20"));
    assert_eq!(call("delete_file", "a.txt").text(), "Successfully deleted a.txt");
    assert_eq!(call("read_file", "a.txt").error(), "Error: File 'a.txt' not found");
    let info: Value = serde_json::from_str(&call("get_info", "").text()).unwrap();
    assert_eq!(info["directory"], json!(machine.path("files")));
}
