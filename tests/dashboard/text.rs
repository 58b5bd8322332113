//! Whatever a user or a bridged server writes shows as text, and breaks no layout.

use autopilot_server::{Actor, database};
use autopilot_store_local::sql;
use serde_json::{Value, json};

use super::browser::Browser;
use super::{connect, team};
use crate::bridge::laptop::Laptop;
use crate::bridge::stand_in::StandIn;
use crate::support::tower::Tower;
use crate::support::{Sandbox, wait_for};

const MARKUP: &str = r#""'><script>alert(1)</script> שלום עולם"#;

/// Markup, quotes, right-to-left text and one word, in about `length` bytes.
fn awkward(length: usize) -> String {
    format!("{MARKUP} {}", "w".repeat(length - MARKUP.len() - 1))
}

#[track_caller]
fn check(browser: &mut Browser, name: &str) {
    browser.see("<script>alert(1)</script>").inspect(&format!("awkward-{name}"));
    assert_eq!(
        browser.order(json!(["evaluate", "document.querySelectorAll('body script').length"])),
        0
    );
}

#[test]
fn in_flight_state_and_runs() {
    let (tower, dev, token) = team();
    let (name, long) = (&*awkward(1000), &*awkward(10_100));
    dev.write("package.json", json!({ "name": name }).to_string());
    dev.write(".autopilot/clearance.md", format!("# Plan\n\n{long}\n"));
    let dev = dev.with_env("AUTOPILOT_LANE", name);
    let state = json!({ "phase": name, "task": name, "next": long, "blockers": [long], "todos": [long, long], name: long });
    dev.run(&["checkpoint", "save", "--phase", "01", "--task", "01.1"]).ok();
    dev.run_with(&["checkpoint", "save", "--state", "-", "--name", name], state.to_string()).ok();
    dev.run(&["progress", "--phase", name, "--task", name, "--status", "failed", long]).ok();
    dev.run(&["cost", "record", "--model", name, "--input-tokens", "1", "--output-tokens", "1"])
        .ok();
    let run = dev.json(&["run", "init", "--task", long, "--branch", name, "--slug", "app"]);
    let folder = run["runDir"].as_str().unwrap();
    dev.run(&[
        "run",
        "event",
        folder,
        &json!({ "event": "reviewer_dispatched", "reviewer": name }).to_string(),
    ])
    .ok();
    dev.run(&["run", "complete", folder, "--status", "failed", "--reason", long]).ok();

    let mut browser = Browser::at(&tower, &token, "/");
    check(&mut browser, "overview");
    check(browser.follow("שלום").click(".timeline summary"), "project");
    assert_eq!(browser.texts(".timeline .prose"), [long]);
    check(browser.follow("Checkpoints"), "checkpoints");
    check(browser.follow("Costs"), "costs");
    check(browser.follow("Runs"), "runs");
    check(browser.follow("שלום"), "run");
}

#[test]
fn in_tools_and_keys() {
    let (tower, dev, token) = team();
    let (name, long) = (awkward(100), awkward(10_100));
    let mut laptop = Laptop::new(dev, &[]);
    let schema = json!({ "type": "object", "description": long });
    let server = laptop.add(
        "notes",
        StandIn::with_tools(json!([{ "name": name, "description": long, "inputSchema": schema }])),
    );
    connect(&mut laptop, &tower, &token);
    let send = |method, path: &str, body: Value| {
        let (status, reply) = tower.call(method, path, &token, body);
        assert!(status < 300, "{reply}");
        reply
    };
    send("PATCH", "/api/user/bridge/preferences", json!({ "logPayloads": true }));
    send("POST", "/api/tokens", json!({ "name": awkward(1000) }));
    let made = send(
        "POST",
        "/api/collections",
        json!({ "name": "w".repeat(100), "description": awkward(500) }),
    );
    let entry =
        json!({ "serverId": "notes", "toolName": name, "displayName": name, "note": awkward(500) });
    send(
        "POST",
        &format!("/api/collections/{}/bridge-tools", made["data"]["id"].as_str().unwrap()),
        entry,
    );

    let mut browser = Browser::at(&tower, &token, "/dashboard/collections");
    check(&mut browser, "collections");
    browser.follow("www").fill("Arguments", &json!({ "q": long }).to_string());
    std::thread::scope(|scope| {
        scope.spawn(|| server.next_call().reply_text(&long));
        check(
            browser.submit("Call").click("#tools summary").click("[data-for] summary"),
            "collection",
        );
    });
    assert_eq!(browser.texts("#result > pre"), [long]);
    check(browser.follow("Bridge").click("#calls summary"), "bridge");
    check(browser.follow("Settings"), "keys");
}

#[test]
fn in_alerts_users_and_the_audit_log() {
    // No alert is sent: no laptop connects, and nobody asks for a test.
    let host = format!("{}.localhost", vec!["w".repeat(60); 3].join("."));
    let sandbox = Sandbox::new();
    sandbox.write("~/autopilot/tower.toml", format!("banner = {:?}", awkward(300)));
    let (tower, name) = (Tower::start(&sandbox), "w".repeat(64));
    let token = tower.user(&name, "admin");
    let send = |method, path: &str, body: Value| tower.call(method, path, &token, body);
    assert_eq!(send("POST", "/api/users", json!({ "name": MARKUP })).0, 400);
    let webhook = json!({ "webhook": format!("http://{host}/{MARKUP}") });
    assert_eq!(send("PATCH", "/api/user/bridge/preferences", webhook).0, 200);
    // No request can put markup here, so it is stored directly.
    let stored = vec![
        sql!(
            "UPDATE relay_accounts SET webhook_error = $1, revision = revision + 1",
            awkward(10_100)
        ),
        Actor::Operator.audit("collection.share", awkward(10_100)),
    ];
    let location = sandbox.path("~/autopilot/tower.db");
    let write = async { database::open(&location.to_string_lossy()).await?.write(stored).await };
    pollster::block_on(write).unwrap();
    wait_for("the tower to see the change", || {
        send("GET", "/api/user/bridge/preferences", Value::Null)
            .1
            .to_string()
            .contains("alert(1)")
            .then_some(())
    });

    let mut browser = Browser::at(&tower, &token, "/dashboard/settings/alerts");
    check(browser.see("The latest alert wasn't delivered"), "alerts");
    check(browser.follow("Users").see(&name), "users");
    check(browser.follow("Audit log"), "audit");
    assert!(browser.texts("td.wide bdi").iter().any(|target| target.starts_with(MARKUP)));
}
