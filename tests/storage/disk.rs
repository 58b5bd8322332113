//! A SQLite tower's files.

#![cfg(target_os = "linux")]

use rustix::process::{Resource, Rlimit, prlimit};

use super::load::Load;
use crate::support::tower::Tower;
use crate::support::{Outcome, Sandbox, binary};

fn limit_files(tower: &Tower, bytes: Option<u64>) {
    let limit = Rlimit { current: bytes, maximum: None };
    prlimit(Some(tower.pid()), Resource::Fsize, limit).expect("the tower is ours to limit");
}

#[test]
fn a_full_disk_fails_writes_loses_none_and_needs_no_restart() {
    let sandbox = Sandbox::new();
    let mut tower = Tower::start(&sandbox);
    let token = tower.user("dev", "member");
    let (dev, load) = (tower.client(&sandbox, &token), Load::start(&tower, &token));
    dev.run(&["activity", "before"]).ok();
    for round in 0..3 {
        load.advance(64);
        // The limit falls inside a later commit, which is cut short.
        let log = sandbox.path("~/autopilot/tower.db-wal").metadata().unwrap().len();
        limit_files(&tower, Some(log + 50_001));
        load.suffer(64);
        limit_files(&tower, Some(1));
        dev.run(&["activity", "no room"]).fails(3, "its disk has room");
        assert_eq!(dev.json(&["log"])["entries"][0]["message"], "before");
        match round {
            0 => tower.restart(),
            _ => limit_files(&tower, None),
        }
    }
    assert!(tower.logs().contains("disk I/O error"), "the log has the cause");
    load.assert_each_write_is_stored_once(&tower, &token);
    dev.run(&["activity", "after"]).ok();
}

#[test]
fn after_a_clean_end_the_one_file_holds_everything() {
    let sandbox = Sandbox::new();
    let log = sandbox.path("~/autopilot/tower.db-wal");
    for user in 0..30 {
        sandbox.json(&["admin", "user", "add", &format!("dev{user}")]);
        assert!(!log.exists(), "after user {user}");
    }
    let mut tower = Tower::start(&sandbox);
    tower.client(&sandbox, &tower.admin_token).run(&["activity", "last"]).ok();
    tower.stop();
    assert!(!log.exists());
}

#[test]
fn a_tower_doesnt_start_on_a_file_that_it_cant_write() {
    let sandbox = Sandbox::new();
    // With an admin of another name there is no first link, and so nothing to write at the start.
    sandbox.json(&["admin", "user", "add", "lead", "--role", "admin"]);
    let read_only = std::os::unix::fs::PermissionsExt::from_mode(0o400);
    std::fs::set_permissions(sandbox.path("~/autopilot/tower.db"), read_only).unwrap();
    let mut serve = sandbox.program("timeout");
    serve.arg("30");
    if rustix::process::geteuid().is_root() {
        serve.args(["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]);
    }
    serve.args([binary(), "serve", "--listen", "127.0.0.1:0"]);
    Outcome::from(serve.output().unwrap()).fails(3, "attempt to write a readonly database");
}
