//! Our client against our own tower: what it asks, and what it remembers.

use serde_json::json;

use super::{SAVE, patient, with_entry};
use crate::support::Sandbox;
use crate::support::proxy::Proxy;
use crate::support::tower::Tower;

#[test]
fn a_command_is_one_request_once_the_project_is_known() {
    let sandbox = Sandbox::new();
    let tower = Tower::start_with(&sandbox, &["--allow-host", "tower.test"]);
    let proxy = Proxy::start(tower.address());
    let machine = proxy.used_by(&patient(&tower.client(&sandbox, &tower.admin_token)));
    let machine = machine
        .with_env("AUTOPILOT_URL", "http://tower.test")
        .with_env("AUTOPILOT_ALLOW_HTTP", "tower.test");
    machine.run(&["activity", "first"]).ok();
    for command in [
        &SAVE[..],
        &["checkpoint", "load"],
        &["activity", "again"],
        &["log"],
        &["cost", "report"],
        &["cockpit"],
    ] {
        let before = proxy.requests().len();
        machine.run(command).ok();
        assert_eq!(proxy.requests().len() - before, 1, "{command:?}");
    }
}

#[test]
fn a_project_that_the_tower_has_lost_is_registered_again() {
    let sandbox = Sandbox::new();
    sandbox.write("package.json", r#"{"name":"shop"}"#);
    let database = sandbox.root.join("tower.db");
    let mut tower = Tower::start_with(&sandbox, &["--database", database.to_str().unwrap()]);
    let machine = patient(&tower.client(&sandbox, &tower.admin_token));
    tower.stop();
    let before_any_project = std::fs::read(&database).unwrap();
    let go_back = |tower: &mut Tower| {
        tower.stop();
        std::fs::write(&database, &before_any_project).unwrap();
        tower.restart();
    };
    tower.restart();
    machine.run(&SAVE).ok();

    go_back(&mut tower);
    machine.run(&["activity", "healed"]).ok();
    assert_eq!(machine.json(&["log"])["entries"][0]["message"], "healed");
    assert!(
        tower.get("/api/projects", &tower.admin_token).to_string().contains(r#""name":"shop""#)
    );

    go_back(&mut tower);
    let cockpit = machine.run(&["cockpit"]).ok().stdout;
    assert!(
        cockpit.contains("No checkpoint found") && !cockpit.contains("View in dashboard"),
        "{cockpit}"
    );
}

#[test]
fn a_damaged_cache_is_replaced_and_a_newer_one_is_left_alone() {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    let machine = patient(&tower.client(&sandbox, &tower.admin_token));
    machine.run(&SAVE).ok();
    let cache =
        sandbox.path("~/autopilot/towers").read_dir().unwrap().next().unwrap().unwrap().path();
    for (content, kept) in [(r#"{"version":1,"proj"#, false), (r#"{"version":2}"#, true)] {
        std::fs::write(&cache, content).unwrap();
        assert_eq!(machine.json(&["checkpoint", "load"])["state"]["task"], "03.2");
        let now = std::fs::read_to_string(&cache).unwrap();
        assert!((now == content) == kept && !now.contains(&tower.admin_token), "{now}");
    }
}

#[test]
fn two_users_at_one_path_keep_their_own_projects() {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    let [dev, lead] =
        ["dev", "lead"].map(|name| patient(&tower.client(&sandbox, &tower.user(name, "member"))));
    dev.run(&SAVE).ok();
    assert!(lead.json(&["checkpoint", "load"])["state"].is_null());
    assert_eq!(dev.json(&["checkpoint", "load"])["state"]["task"], "03.2");
}

#[test]
fn the_dashboard_link_has_the_towers_public_address() {
    let sandbox = Sandbox::new();
    let tower = Tower::start_with(&sandbox, &["--public-url", "https://tower.test"]);
    let machine = patient(&tower.client(&sandbox, &tower.admin_token));
    machine.run(&SAVE).ok();
    let cockpit = machine.run(&["cockpit"]).ok();
    assert!(
        cockpit.stdout.contains("View in dashboard: https://tower.test/projects/"),
        "{cockpit}"
    );
}

#[test]
fn a_read_only_home_costs_only_the_cache() {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    let blocked = sandbox.write("~/blocked", "a file, where a folder should be");
    let machine = patient(&tower.client(&sandbox, &tower.admin_token))
        .with_env("AUTOPILOT_HOME", blocked.join("home").display());
    machine.run(&SAVE).ok();
    assert_eq!(machine.json(&["checkpoint", "load"])["state"]["task"], "03.2");
}

#[test]
fn our_own_server_behind_a_wrapper_is_a_tower_with_every_tool() {
    let sandbox = Sandbox::new();
    let script =
        sandbox.write("~/wrapper.sh", format!("exec '{}' --local mcp\n", crate::support::binary()));
    let machine = with_entry(&patient(&sandbox), json!({ "command": "sh", "args": [script] }));
    assert_eq!(machine.json(&SAVE)["source"], "mcp");
    assert_eq!(machine.json(&["checkpoint", "list"])["checkpoints"].as_array().unwrap().len(), 1);
    machine
        .run(&["checkpoint", "load", "0190b1c2-0000-7000-8000-000000000001"])
        .fails(1, "no checkpoint");
}

#[test]
fn a_running_server_outlives_a_restart_of_its_tower_between_calls() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;

    let sandbox = Sandbox::new();
    let mut tower = Tower::start(&sandbox);
    let mut server = super::patient(&tower.client(&sandbox, &tower.admin_token)).command(&["mcp"]);
    let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut replies = BufReader::new(server.stdout.take().unwrap()).lines();
    for id in 0..4 {
        let call = super::call(id, "activity_log", serde_json::json!({ "message": "still here" }));
        writeln!(server.stdin.as_ref().unwrap(), "{call}").unwrap();
        let reply = replies.next().unwrap().unwrap();
        assert!(reply.contains(r#""duplicate":false"#), "{reply}");
        tower.restart();
    }
    assert!(server.wait().unwrap().success());
}
