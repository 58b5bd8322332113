//! The tower's `/mcp`, request by request.

use serde_json::{Value, json};

use super::{call, failure, request};
use crate::support::Sandbox;
use crate::support::tower::Tower;

fn result(tower: &Tower, token: &str, tool: &str, arguments: Value) -> Value {
    tower.call("POST", "/mcp", token, call(1, tool, arguments)).1["result"].take()
}

fn register(tower: &Tower) -> Value {
    let arguments = json!({ "name": "app", "path": "/src/app", "remote": "https://dev:canary-84@example.com/team/app.git" });
    result(tower, &tower.admin_token, "project_register", arguments)["structuredContent"]["project_id"].take()
}

#[test]
fn a_session_of_any_revision_goes_on_at_another_replica() {
    let sandbox = Sandbox::new();
    let (first, second) = (Tower::start(&sandbox), Tower::start(&sandbox));
    let (token, project) = (&first.admin_token, register(&first));
    for (asked, spoken) in [
        ("2024-11-05", "2024-11-05"),
        ("2025-03-26", "2025-03-26"),
        ("2025-06-18", "2025-06-18"),
        ("2025-11-25", "2025-11-25"),
        ("1999-01-01", "2025-11-25"),
    ] {
        let hello =
            request(1, "initialize", json!({ "protocolVersion": asked, "capabilities": {} }));
        let response = first.request("POST", "/mcp", token).json(&hello).send().unwrap();
        let session = response.headers()["mcp-session-id"].clone();
        assert_eq!(response.json::<Value>().unwrap()["result"]["protocolVersion"], spoken);

        let write = call(2, "activity_log", json!({ "project_id": project, "message": asked }));
        let sent = second
            .request("POST", "/mcp", token)
            .header("mcp-session-id", session)
            .header("mcp-protocol-version", spoken);
        let reply: Value = sent.json(&write).send().unwrap().json().unwrap();
        assert_eq!(reply["result"]["structuredContent"]["duplicate"], false, "{reply}");
    }
    let log = result(&first, token, "activity_list", json!({ "project_id": project }));
    assert_eq!(log["structuredContent"]["entries"].as_array().unwrap().len(), 5);
}

#[test]
fn a_viewer_reads_and_the_author_is_the_tokens_user() {
    let tower = Tower::start(&Sandbox::new());
    let (project, dev, viewer) =
        (register(&tower), tower.user("dev", "member"), tower.user("guest", "viewer"));
    let write = json!({ "project_id": project, "message": "hello", "author": "lead" });
    failure(&result(&tower, &viewer, "activity_log", write.clone()), "forbidden");
    result(&tower, &dev, "activity_log", write);
    let log = result(&tower, &viewer, "activity_list", json!({ "project_id": project }));
    let authors: Vec<_> = log["structuredContent"]["entries"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| &entry["author"])
        .collect();
    assert_eq!(authors, ["dev"]);
}

#[test]
fn a_project_must_be_named_and_its_remote_loses_its_password() {
    let tower = Tower::start(&Sandbox::new());
    register(&tower);
    let unnamed =
        result(&tower, &tower.admin_token, "activity_log", json!({ "message": "where?" }));
    assert!(failure(&unnamed, "invalid").contains("get it from `project_register`"));
    let listed = result(&tower, &tower.admin_token, "project_list", json!({}));
    assert_eq!(listed["structuredContent"]["projects"][0]["remote"], "example.com/team/app");
}

#[test]
fn a_bad_record_spares_the_rest_of_its_batch() {
    let tower = Tower::start(&Sandbox::new());
    let entry = |n: u8, message: &str| {
        let id = format!("0190b1c2-0000-7000-8000-00000000000{n}");
        json!({ "entry": { "id": id, "created_at": "2026-03-10T09:00:00Z", "kind": "activity", "message": message } })
    };
    let records = json!([entry(1, "one"), { "unknown": {} }, entry(2, " "), entry(1, "one"), entry(3, "three")]);
    let written = result(
        &tower,
        &tower.admin_token,
        "records_write",
        json!({ "project_id": register(&tower), "records": records }),
    );
    let outcomes = written["structuredContent"]["results"].as_array().unwrap().iter();
    let outline: Vec<_> =
        outcomes.map(|outcome| outcome.get("kind").unwrap_or(&outcome["duplicate"])).collect();
    assert_eq!(json!(outline), json!([false, "invalid", "invalid", true, false]));
}

#[test]
fn what_is_not_a_request_is_refused_with_its_cause() {
    let tower = Tower::start(&Sandbox::new());
    let post =
        |body: String| tower.request("POST", "/mcp", &tower.admin_token).body(body).send().unwrap();
    let many = json!(vec![request(1, "ping", json!({})); 101]);
    for (body, code) in [
        ("{".to_owned(), -32700),
        ("{}".into(), -32600),
        ("[]".into(), -32600),
        (many.to_string(), -32600),
    ] {
        let response = post(body);
        assert_eq!(response.status(), 400);
        assert_eq!(response.json::<Value>().unwrap()["error"]["code"], code);
    }
    assert_eq!(
        post(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#.into()).status(),
        202
    );
    assert_eq!(tower.call("GET", "/mcp", &tower.admin_token, Value::Null).0, 405);
}

#[test]
fn a_checkpoint_of_a_later_year_is_refused_unless_it_follows_one() {
    let tower = Tower::start(&Sandbox::new());
    let (token, project) = (&tower.admin_token, register(&tower));
    let save = |at: &str| {
        let arguments = json!({ "project_id": project, "state": {}, "created_at": at });
        result(&tower, token, "checkpoint_save", arguments)
    };
    let just_after = "2099-01-01T00:00:00.000001Z";
    assert!(failure(&save(just_after), "invalid").contains("is in the future"));

    let replayed = json!({ "id": "01900000-0000-7000-8000-000000000009", "created_at": "2099-01-01T00:00:00Z", "state": {} });
    let records = json!({ "project_id": project, "records": [{ "checkpoint": replayed }] });
    result(&tower, token, "records_write", records);
    assert!(save(just_after)["structuredContent"]["checkpoint_id"].is_string());
}
