//! The routes for collections and their tools.

use serde_json::{Value, json};

use super::deploy::on_both_deployments;
use super::plain_client::{PlainClient, SIMPLE, assert_says, each};
use crate::bridge::caller::Caller;
use crate::bridge::rig::{Rig, Setup};

on_both_deployments!(tools_are_added_changed_and_removed, collections_are_made_changed_and_deleted);

/// Makes a collection, and gives its path.
#[track_caller]
fn create(client: &PlainClient, name: &str) -> String {
    let (status, reply) = client.send("POST", "/api/collections", json!({ "name": name }));
    assert_eq!(status, 201, "{reply}");
    format!("/api/collections/{}", reply["data"]["id"].as_str().expect("an id"))
}

/// Asserts a refusal in the routes' envelope, and gives its `error`.
#[track_caller]
fn refused((status, mut reply): (u16, Value), wanted: u16, code: &str) -> Value {
    assert_eq!((status, reply["error"]["code"].as_str()), (wanted, Some(code)), "{reply}");
    assert_eq!((&reply["success"], &reply["meta"]["version"]), (&json!(false), &json!("1.0.0")));
    reply["error"].take()
}

fn tool(name: &str) -> Value {
    json!({ "serverId": "notes", "toolName": name })
}

fn tools_are_added_changed_and_removed(setup: Setup) {
    let rig = Rig::new(setup);
    let dev = PlainClient::registered(&rig, &["find", "wipe"]);
    let tools = create(&dev, "My Notes") + "/bridge-tools";
    let new =
        json!({ "serverId": "notes", "toolName": "find", "displayName": "Search", "note": "" });
    let (status, reply) = dev.send("POST", &tools, new);
    let added = &reply["data"];
    assert_eq!(
        (status, &added["displayName"], &added["note"]),
        (201, &json!("Search"), &Value::Null)
    );
    assert_eq!(
        (&added["serverName"], &added["description"]),
        (&json!("My notes"), &json!("Find a note"))
    );
    assert!(added["createdAt"].is_string() && reply["meta"]["requestId"].is_string());

    let caller = Caller::connect(&rig.endpoint("my-notes"), &rig.token);
    let listed = caller.list();
    assert_eq!(each(&listed["tools"], "title"), ["Search"]);
    assert_eq!(each(&listed["tools"], "description"), ["Find a note"]);
    assert_eq!(caller.call("bridge--notes--wipe", json!({})).next()["error"]["code"], -32602);

    let entry = format!("{tools}/{}", added["id"].as_str().expect("an id"));
    let changed = dev.data("PATCH", &entry, json!({ "note": "mine" }));
    assert_eq!((&changed["displayName"], &changed["note"]), (&json!("Search"), &json!("mine")));
    let changed = dev.data("PATCH", &entry, json!({ "displayName": null }));
    assert_eq!((&changed["displayName"], &changed["note"]), (&Value::Null, &json!("mine")));

    let shown = dev.get(&tools);
    assert_eq!(
        (&shown["bridgeStatus"], &shown["bridgeTools"][0]["available"]),
        (&json!("connected"), &json!(true))
    );
    assert_eq!(each(&shown["availableTools"], "name"), ["find", "wipe"]);
    dev.register(&["wipe"]);
    dev.leave();
    let shown = dev.get(&tools);
    assert_eq!(
        (&shown["bridgeStatus"], &shown["availableTools"]),
        (&json!("disconnected"), &json!([]))
    );
    assert_eq!(
        (&shown["bridgeTools"][0]["available"], shown["bridgeTools"][0].get("serverName")),
        (&json!(false), None)
    );

    let removed = dev.data("DELETE", &entry, Value::Null);
    assert_eq!(removed, json!({ "deleted": true, "serverId": "notes", "toolName": "find" }));
    refused(dev.send("DELETE", &entry, Value::Null), 404, "NOT_FOUND");
}

fn collections_are_made_changed_and_deleted(setup: Setup) {
    let rig = Rig::new(setup);
    let dev = PlainClient::registered(&rig, &["find"]);
    let path = create(&dev, "Notes");
    for name in ["notes", "All"] {
        refused(dev.send("POST", "/api/collections", json!({ "name": name })), 409, "CONFLICT");
    }
    for name in ["", " ", "a/b", &"x".repeat(101)] {
        refused(
            dev.send("POST", "/api/collections", json!({ "name": name })),
            400,
            "VALIDATION_ERROR",
        );
    }
    let changed = dev.data("PATCH", &path, json!({ "name": "Papers", "description": "Mine" }));
    assert_eq!((&changed["slug"], &changed["name"]), (&json!("notes"), &json!("Papers")));
    let by_id = rig.endpoint(changed["id"].as_str().expect("an id"));
    assert_eq!(Caller::connect(&by_id, &rig.token).initialized["instructions"], "Mine");
    assert_eq!(dev.send("GET", "/api/mcp/dev/notes/http", Value::Null).1["protocol"], "mcp");

    let listed = dev.get("/api/collections");
    assert_eq!(each(&listed, "slug"), ["all", "notes"]);
    let all = format!("/api/collections/{}", each(&listed, "id")[0]);
    refused(dev.send("DELETE", &all, Value::Null), 400, "VALIDATION_ERROR");
    dev.leave();
    assert!(rig.caller().names().is_empty());
    dev.data("PATCH", &all, json!({ "listOffline": true }));
    assert_eq!(rig.caller().names(), ["bridge--notes--find"]);

    dev.data("DELETE", &path, Value::Null);
    refused(dev.send("GET", &path, Value::Null), 404, "NOT_FOUND");
    let (status, reply) = dev.send("POST", "/api/mcp/dev/notes/http", json!({}));
    assert_eq!(
        (status, &reply["error"]["code"], &reply["id"]),
        (404, &json!(-32001), &Value::Null)
    );
}

#[test]
fn adding_a_tool_is_checked_in_order() {
    let rig = Rig::new(SIMPLE);
    let dev = PlainClient::new(&rig, &rig.token);
    let tools = create(&dev, "notes") + "/bridge-tools";
    let bad = json!({ "serverId": "", "toolName": "x".repeat(101), "note": "x".repeat(501) });
    refused(
        PlainClient::new(&rig, "unknown").send("POST", &tools, bad.clone()),
        401,
        "UNAUTHORIZED",
    );
    refused(dev.send("POST", "/api/collections/notes/bridge-tools", bad.clone()), 404, "NOT_FOUND");
    let other = PlainClient::new(&rig, &rig.tower().user("lead", "admin"));
    refused(other.send("POST", &tools, bad.clone()), 403, "FORBIDDEN");
    refused(other.send("GET", &tools, Value::Null), 403, "FORBIDDEN");
    let faults = |body| {
        let error = refused(dev.send("POST", &tools, body), 400, "VALIDATION_ERROR");
        error["details"]["errors"].as_object().expect("a map").keys().cloned().collect::<Vec<_>>()
    };
    assert_eq!(faults(bad), ["note", "serverId", "toolName"]);
    assert_eq!(
        faults(json!({ "serverId": "a", "toolName": "b", "displayName": null })),
        ["displayName"]
    );
    refused(dev.send("POST", &tools, tool("t0")), 400, "NO_BRIDGE");

    let names: Vec<_> = (0..=50).map(|n| format!("t{n}")).collect();
    dev.register(&names.iter().map(String::as_str).collect::<Vec<_>>());
    dev.leave();
    refused(dev.send("POST", &tools, tool("other")), 404, "TOOL_NOT_FOUND");
    dev.data("POST", &tools, tool("t0"));
    refused(dev.send("POST", &tools, tool("t0")), 409, "DUPLICATE_TOOL");
    for name in &names[1..50] {
        dev.data("POST", &tools, tool(name));
    }
    refused(dev.send("POST", &tools, tool("t50")), 400, "LIMIT_EXCEEDED");
    assert_eq!(each(&dev.get(&tools)["bridgeTools"], "toolName"), names[..50]);
}

#[test]
fn a_user_has_at_most_fifty_collections() {
    let rig = Rig::new(SIMPLE);
    let dev = PlainClient::new(&rig, &rig.token);
    for number in 0..50 {
        create(&dev, &format!("c{number}"));
    }
    let error = refused(
        dev.send("POST", "/api/collections", json!({ "name": "more" })),
        400,
        "LIMIT_EXCEEDED",
    );
    assert_says(&error.to_string(), &["50 collections"]);
}
