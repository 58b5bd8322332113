//! How much of the local history `sync` offers a tower.

use serde_json::json;

use super::stand_in::StandIn;
use super::{answers, call, patient};
use crate::support::Sandbox;
use crate::support::tower::Tower;

/// Adds `count` entries to the project's files.
fn work_locally(sandbox: &Sandbox, count: u64) {
    let line = |id| format!("{}\n", call(id, "activity_log", json!({ "message": "local" })));
    answers(sandbox, (0..count).map(line).collect::<String>());
}

/// What a sync sent, and how many requests to `/mcp` it took.
fn sync(tower: &Tower, dev: &Sandbox, args: &[&str]) -> (u64, u64) {
    let requests = || {
        let metrics = tower.request("GET", "/metrics", &tower.admin_token).send();
        let metrics = metrics.and_then(reqwest::blocking::Response::text).expect("metrics");
        let line =
            metrics.lines().find(|line| line.contains(r#"_count{method="POST",route="/mcp""#));
        line.and_then(|line| line.rsplit(' ').next()?.parse().ok()).unwrap_or(0_u64)
    };
    let before = requests();
    let sent = dev.json(&[&["sync"], args].concat())["sent"].as_u64().expect("a count");
    (sent, requests() - before)
}

#[test]
fn a_second_sync_takes_no_more_requests_for_a_longer_history() {
    let tower = Tower::start(&Sandbox::new());
    let [short, long] = [1, 2100].map(|count| {
        let sandbox = Sandbox::new();
        let dev = patient(&tower.client(&sandbox, &tower.admin_token));
        work_locally(&sandbox, count);
        assert_eq!(sync(&tower, &dev, &[]).0, count);
        let (again, afresh) = (sync(&tower, &dev, &[]), sync(&tower, &dev, &["--retry"]));
        work_locally(&sandbox, 1);
        assert_eq!((again.0, afresh.0, sync(&tower, &dev, &[]).0), (0, 0, 1));
        (again.1, afresh.1)
    });
    assert_eq!(long.0, short.0);
    assert!(long.1 > short.1, "`--retry` offers it all");
}

#[test]
fn a_tower_restored_from_an_older_backup_gets_all_that_it_lost() {
    let (host, sandbox) = (Sandbox::new(), Sandbox::new());
    let mut tower = Tower::start(&host);
    let dev = patient(&tower.client(&sandbox, &tower.admin_token));
    for count in [3, 2, 4] {
        work_locally(&sandbox, count);
        assert_eq!(sync(&tower, &dev, &[]).0, count);
        if count == 3 {
            tower.admin(&["backup", "tower.backup"]).ok();
        }
    }
    tower.stop();
    std::fs::remove_dir_all(host.path("~/autopilot")).unwrap();
    tower.admin(&["restore", "tower.backup"]).ok();
    tower.restart();
    assert_eq!([sync(&tower, &dev, &[]).0, sync(&tower, &dev, &[]).0], [6, 0]);
}

#[test]
fn a_server_that_keeps_no_ids_gets_the_history_once() {
    let (logged, log) = std::sync::mpsc::channel();
    let server = StandIn::answering(move |_, request| {
        if let Some(message) = request["params"]["arguments"]["message"].as_str() {
            logged.send(message.to_owned()).unwrap();
        }
        // One result serves as the handshake's, the list's and each tool's.
        let tools = ["project_lookup", "project_register", "activity_log"]
            .map(|name| json!({ "name": name }));
        let result = json!({ "tools": tools, "structuredContent": { "project_id": "0190b1c2-0000-7000-8000-000000000001" } });
        (
            "200 OK".into(),
            json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }).to_string(),
        )
    });
    let sandbox = Sandbox::new();
    work_locally(&sandbox, 2);
    let dev = patient(&sandbox).with_env("AUTOPILOT_URL", &server.url);
    assert_eq!([1, 2].map(|_| dev.json(&["sync"])["sent"].take()), [2, 0]);
    assert_eq!(log.try_iter().count(), 2);
}
