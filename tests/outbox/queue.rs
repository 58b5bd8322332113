//! What goes into the outbox, and whose it is.

use serde_json::json;

use super::{each, messages, team};
use crate::runs::unreachable;
use crate::support::Sandbox;
use crate::support::clients::{Client, Sdk};
use crate::support::tower::Tower;

const SAVE: [&str; 6] = ["checkpoint", "save", "--phase", "03-api", "--task", "03.2"];

#[test]
fn a_failed_checkpoint_is_kept_and_the_next_command_loads_it() {
    let (mut tower, dev) = team();
    tower.kill();
    let failed = dev.run(&SAVE).fails(3, "the checkpoint is kept in the outbox");
    assert!(failed.stderr.starts_with("Control Tower MCP unavailable."));
    dev.run(&["activity", "Not kept"]).fails(3, "--queue");
    for args in [&["cockpit"][..], &["checkpoint", "load"]] {
        dev.run(args).fails(3, "a checkpoint (Phase 03-api, Task 03.2) is waiting in the outbox");
    }
    assert!(dev.json(&["sync", "--list"]).to_string().contains("03.2"));
    assert!(!dev.path(".autopilot").exists());

    tower.restart();
    assert_eq!(dev.json(&["checkpoint", "load"])["state"]["task"], "03.2");
    assert_eq!(dev.json(&["sync", "--list"])["entries"], json!([]));
    assert!(messages(&dev).is_empty());
}

#[test]
fn an_agent_is_told_that_its_failed_checkpoint_is_kept() {
    let (mut tower, dev) = team();
    let mut agent = Client::stdio(Sdk::TypeScript1, &dev, &["mcp"]);
    tower.kill();
    let failed = agent.call("checkpoint_save", json!({ "state": { "task": "03.2" } }));
    assert!(
        failed["isError"] == true && failed.to_string().contains("kept in the outbox"),
        "{failed}"
    );
    tower.restart();
    assert_eq!(agent.ok("checkpoint_load", json!({}))["state"]["task"], "03.2");
}

#[test]
fn an_agent_is_told_what_is_queued_even_if_its_server_has_never_reached_the_tower() {
    let mut tower = Tower::start(&Sandbox::new());
    let dev = tower.client(&Sandbox::new(), &tower.user("dev", "member"));
    let mut idle = Client::stdio(Sdk::TypeScript1, &dev, &["mcp", "--queue"]);
    let mut busy = Client::stdio(Sdk::TypeScript1, &dev, &["mcp", "--queue"]);
    assert_eq!(busy.ok("activity_log", json!({ "message": "Stored" })).get("queued"), None);
    let project = busy.ok("project_lookup", json!({}))["project_id"].take();
    tower.kill();

    let save = json!({ "project_id": project, "state": { "task": "03.2" } });
    assert_eq!(idle.ok("checkpoint_save", save)["queued"], true);
    assert_eq!(idle.ok("activity_log", json!({ "message": "Queued" }))["queued"], true);
    assert_eq!(each(&dev.json(&["sync", "--list"])["entries"], "user"), ["dev", "dev"]);
    let foreign = json!({ "project_id": "0195f3a0-0000-7000-8000-000000000000", "state": {} });
    assert!(idle.call("checkpoint_save", foreign).to_string().contains("nothing was kept"));
}

#[test]
fn queue_succeeds_with_one_line_and_a_late_replay_hides_no_newer_work() {
    let (mut tower, dev) = team();
    tower.kill();
    let queued = dev.run(&[&SAVE[..], &["--queue"]].concat()).fails(0, "Queued");
    assert_eq!(queued.stderr.lines().count(), 1, "{queued}");

    tower.restart();
    let other_machine = dev.with_env("AUTOPILOT_HOME", dev.path("~/other").display());
    other_machine.run(&["checkpoint", "save", "--phase", "04-ui", "--task", "04.1"]).ok();
    assert_eq!(dev.json(&["sync"])["sent"], 1);
    assert_eq!(dev.json(&["checkpoint", "load"])["state"]["task"], "04.1");
}

#[test]
fn a_record_goes_only_to_its_own_tower_and_user_whatever_the_token() {
    let (mut tower, dev) = team();
    tower.kill();
    dev.run(&["activity", "Private", "--queue"]).ok();
    tower.restart();

    let second = Tower::start(&Sandbox::new());
    for other in [
        second.client(&dev, &second.user("dev", "member")),
        tower.client(&dev, &tower.user("lead", "member")),
    ] {
        let synced = other.json(&["sync"]);
        assert_eq!(
            json!([synced["sent"], synced["pending"], synced["elsewhere"]]),
            json!([0, 0, 1])
        );
        assert!(messages(&other).is_empty());
        assert!(
            other.run(&["altitude"]).ok().stdout.contains("1 record waiting for another tower")
        );
    }
    assert_eq!(messages(&tower.client(&dev, &tower.token("dev", &[]))), ["Private"]);
}

#[test]
fn a_refused_token_discards_nothing() {
    let (tower, dev) = team();
    let token = tower.token("dev", &[]);
    let revoked = tower.client(&dev, &token);
    tower.revoke(&token);
    revoked.run(&SAVE).fails(4, "kept in the outbox").fails(4, "token create USER --scope all");
    revoked.run(&["activity", "Also kept", "--queue"]).fails(4, "kept in the outbox");
    revoked.run(&["sync"]).fails(4, "2 still in the outbox");
    assert_eq!(dev.json(&["sync"])["sent"], 2);
}

#[test]
fn a_viewer_is_told_that_its_role_holds_its_checkpoint_back_and_how_to_give_it_up() {
    let tower = Tower::start(&Sandbox::new());
    let viewer = tower.client(&Sandbox::new(), &tower.user("guest", "viewer"));
    viewer.run(&SAVE).fails(4, "only once your role and token allow it").fails(4, "sync --discard");
    viewer.run(&["sync"]).fails(4, "sync --discard");
    let doctor = viewer.run(&["doctor"]).stdout;
    assert!(doctor.contains("a role and token that may write"), "{doctor}");
    let id = viewer.json(&["sync", "--list"])["entries"][0]["id"].to_string();
    viewer.run(&["sync", "--discard", &id]).ok();
    assert_eq!(viewer.json(&["sync"])["pending"], 0);
}

#[test]
fn a_rejected_record_is_set_aside_and_blocks_nothing() {
    let (mut tower, dev) = team();
    let mut agent = Client::stdio(Sdk::TypeScript1, &dev, &["mcp", "--queue"]);
    tower.kill();
    agent.ok("activity_log", json!({ "message": "Before" }));
    agent.ok("activity_log", json!({ "message": "Of no flight", "execution_id": "0195f3a0-0000-7000-8000-000000000000" }));
    agent.ok("activity_log", json!({ "message": "After" }));
    tower.restart();

    let synced = dev.run(&["sync", "--json"]).fails(1, "rejected: ").json();
    assert_eq!(json!([synced["sent"], synced["pending"], synced["rejected"]]), json!([2, 0, 1]));
    assert_eq!(messages(&dev), ["Before", "After"]);
    assert_eq!(dev.json(&["sync"])["rejected"], 1);
    assert!(dev.run(&["altitude"]).ok().stdout.contains("1 record rejected"));
    dev.run(&["sync", "--retry"]).fails(1, "rejected: ");

    let entries = dev.json(&["sync", "--list"])["entries"].take();
    assert_eq!(each(&entries, "content")[0]["entry"]["message"], "Of no flight");
    dev.run(&["sync", "--discard", &entries[0]["id"].to_string()]).ok();
    assert_eq!(dev.json(&["sync"])["rejected"], 0);
}

#[test]
fn a_write_that_can_be_neither_sent_nor_queued_fails() {
    let sandbox = unreachable(&Sandbox::new());
    sandbox.write("~/autopilot", "a file in the way");
    sandbox
        .run(&["activity", "Nowhere to go", "--queue"])
        .fails(3, "could not be kept in the outbox either");
}

#[test]
fn an_empty_outbox_is_checked_without_the_ledger() {
    let (mut tower, dev) = team();
    tower.kill();
    dev.run(&["activity", "Queued", "--queue"]).ok();
    tower.restart();
    dev.run(&["activity", "Drains"]).ok();
    dev.write("~/autopilot/ledger.db", "opening this would fail");
    crate::runs::silent(dev.run(&["activity", "Needs no ledger"]));
    assert_eq!(messages(&dev), ["Queued", "Drains", "Needs no ledger"]);
}

#[test]
fn a_save_says_what_it_leaves_out_of_the_last_checkpoint() {
    let (_tower, on_tower) = team();
    for dev in [on_tower, Sandbox::new()] {
        let full = [&SAVE[..], &["--decision", "Cursors", "--todo", "A", "--todo", "B"]].concat();
        let id = dev.json(&full)["id"].take();
        let id = id.as_str().unwrap();
        let told = format!(
            "Not carried over: decisions (1), todos (2). To see them: autopilot checkpoint load {id}\n"
        );
        dev.run(&SAVE).fails(0, &told);
        assert_eq!(dev.json(&["checkpoint", "load", id])["state"]["todos"], json!(["A", "B"]));
        let (other_lane, whole) =
            ([&SAVE[..], &["--lane", "b"]].concat(), ["checkpoint", "save", "--state", "-"]);
        for args in [&SAVE[..], &full, &full, &other_lane, &whole] {
            let saved = dev.run_with(args, r#"{"phase":"04"}"#).ok();
            assert_eq!(saved.stderr.lines().count(), 1, "{saved}");
        }
    }
}
