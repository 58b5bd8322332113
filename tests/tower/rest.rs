//! Reading flight state over REST.

use serde_json::{Value, json};

use super::{call_tool, column};
use crate::support::Sandbox;
use crate::support::postgres::Postgres;
use crate::support::tower::Tower;

const NOTHING: &str = "019b0000-0000-7000-8000-000000000000";

/// Every item of a listing, read two at a time.
fn all(tower: &Tower, token: &str, path: &str) -> Value {
    let (mut items, mut page) = (Vec::new(), tower.get(&format!("{path}limit=2"), token));
    loop {
        let more = page["items"].as_array().expect("a page");
        assert!(more.len() <= 2, "{page}");
        items.extend(more.iter().cloned());
        let Some(cursor) = page["next_cursor"].as_str() else { return items.into() };
        page = tower.get(&format!("{path}limit=2&cursor={cursor}"), token);
    }
}

fn what_is_written_can_be_read(args: &[&str]) {
    let tower = Tower::start_with(&Sandbox::new(), args);
    let (dev, viewer) = (tower.user("dev", "member"), tower.user("auditor", "viewer"));
    let call = |name, arguments| {
        let (_, reply) = call_tool(&tower, &dev, name, arguments);
        assert!(reply["result"]["isError"] != true && reply["error"].is_null(), "{reply}");
        reply["result"]["structuredContent"].clone()
    };
    let [_, id, _] = ["web", "api", "docs"].map(|name| {
        call("project_register", json!({ "name": name, "path": format!("/src/{name}") }))["project_id"].clone()
    });
    for (task, lane) in [("1", "main"), ("2", "search"), ("3", "main")] {
        call(
            "checkpoint_save",
            json!({ "project_id": id, "lane": lane, "state": { "task": task } }),
        );
        let status = if task == "2" { "failed" } else { "completed" };
        let message = format!("Step {task}");
        call(
            "progress_update",
            json!({ "project_id": id, "phase": "01", "task": task, "status": status, "message": message }),
        );
    }
    for (at, cost) in [(json!("2020-03-10T03:30:00Z"), 1.0), (Value::Null, 0.25)] {
        call(
            "cost_record",
            json!({ "project_id": id, "model": "m", "input_tokens": 10, "output_tokens": 1, "cost": cost, "created_at": at }),
        );
    }

    let projects = all(&tower, &viewer, "/api/projects?");
    assert_eq!(column(&projects, "name"), json!(["api", "docs", "web"]));
    assert_eq!(column(&projects, "failed_tasks"), json!([1, 0, 0]));
    assert_eq!(column(&column(&projects, "week"), "records"), json!([1, 0, 0]));
    assert_eq!(projects[0]["week"]["cost"], 0.25);
    assert_eq!(projects[0]["checkpoint"]["author"], "dev");

    let project = format!("/api/projects/{}", id.as_str().expect("an id"));
    let get = |rest: &str| tower.get(&format!("{project}{rest}"), &viewer);
    let tasks = |checkpoints: &Value| column(&column(checkpoints, "state"), "task");
    let checkpoints = all(&tower, &viewer, &format!("{project}/checkpoints?"));
    assert_eq!(get("")["path"], "/src/api");
    assert_eq!(tasks(&checkpoints), json!(["3", "2", "1"]));
    assert_eq!(tasks(&get("/lanes")["items"]), json!(["3", "2"]));
    assert_eq!(
        get(&format!("/checkpoints/{}", checkpoints[2]["id"].as_str().expect("an id"))),
        checkpoints[2]
    );
    assert_eq!(
        column(&get("/status")["tasks"], "status"),
        json!(["completed", "failed", "completed"])
    );
    assert_eq!(
        tower.get(&format!("{project}/status?lane=search"), &dev)["checkpoint"],
        checkpoints[1]
    );

    let log =
        |filter| column(&all(&tower, &viewer, &format!("{project}/log?{filter}&")), "message");
    assert_eq!(log("since=1h"), json!(["Step 3", "Step 2", "Step 1"]));
    assert_eq!(log("grep=STEP+2&since="), json!(["Step 2"]));

    let costs = tower.get("/api/costs?by=day&time_zone=America/Denver", &viewer);
    assert_eq!(
        (&costs["rows"][0]["key"], &costs["total"]["cost"]),
        (&json!("2020-03-09"), &json!(1.25))
    );
    assert_eq!(
        costs,
        call("cost_report", json!({ "global": true, "by": "day", "time_zone": "America/Denver" }))
    );
    assert_eq!(tower.get("/api/costs?mine=true", &viewer)["rows"], json!([]));

    let [_, done, _] = ["T-1", "T-2", "T-3"].map(|ticket| {
        let run = json!({ "projectSlug": "api", "ticketId": ticket, "projectRoot": "/src/api", "branch": "main", "task": "Page the log" });
        call("init_run", run)["runDir"].clone()
    });
    call("complete_run", json!({ "runDir": done, "status": "completed" }));
    assert_eq!(
        column(&all(&tower, &viewer, "/api/runs?"), "ticketId"),
        json!(["T-3", "T-2", "T-1"])
    );
    let completed = all(&tower, &viewer, "/api/runs?status=completed&");
    assert_eq!(column(&completed, "ticketId"), json!(["T-2"]));
    let run =
        tower.get(&format!("/api/runs/{}", completed[0]["key"].as_str().expect("a key")), &viewer);
    assert_eq!((&run["user"], &run["state"]["status"]), (&json!("dev"), &json!("completed")));

    let admin = &tower.admin_token;
    assert_eq!(
        column(&all(&tower, admin, "/api/users?"), "name"),
        json!(["admin", "auditor", "dev"])
    );
    assert_eq!(
        column(&all(&tower, admin, "/api/tokens?"), "user"),
        json!(["admin", "dev", "auditor"])
    );
    assert_eq!(column(&all(&tower, admin, "/api/audit?"), "seq"), json!([7, 6, 5, 4, 3, 2, 1]));
}

#[test]
fn what_is_written_can_be_read_on_sqlite() {
    what_is_written_can_be_read(&[]);
}

#[test]
fn what_is_written_can_be_read_on_postgres() {
    let postgres = Postgres::start();
    what_is_written_can_be_read(&["--database", &postgres.url]);
}

#[test]
fn a_bad_request_gets_a_json_error_that_names_the_cause() {
    let tower = Tower::start(&Sandbox::new());
    for (method, path, status, cause) in [
        ("GET", "/api/projects/7", 400, "ids are UUIDs"),
        ("GET", &format!("/api/projects/{NOTHING}/log"), 404, "no project"),
        ("GET", &format!("/api/costs?project_id={NOTHING}"), 404, "no project"),
        ("GET", &format!("/api/runs/{NOTHING}"), 404, "no run"),
        ("GET", "/api/projects?limit=0", 400, "from 1 to 1000"),
        ("GET", "/api/projects?cursor=x", 400, "not a cursor"),
        ("GET", "/api/audit?cursor=x", 400, "not a cursor"),
        ("GET", "/api/costs?snice=7d", 400, "unknown field `snice`"),
        ("GET", "/api/costs?since=soon", 400, "`soon` is not a time"),
        ("GET", "/api/costs?time_zone=Mars", 400, "`Mars` is not a time zone"),
        ("POST", "/api/users", 400, "missing field `name`"),
        ("PUT", "/api/users", 405, "doesn't take PUT"),
        ("GET", "/api/nothing", 404, "nothing at this address"),
    ] {
        let (got, reply) = tower.call(method, path, &tower.admin_token, Value::Null);
        let message = reply["error"]["message"].as_str().unwrap_or_default();
        assert!(got == status && message.contains(cause), "{path}: {got} {reply}");
    }
}

#[test]
fn the_openapi_file_is_current() {
    let tower = Tower::start(&Sandbox::new());
    let served = format!("{:#}\n", tower.get("/api/openapi.json", &tower.admin_token));
    crate::support::assert_generated("docs/openapi.json", &served);
}
