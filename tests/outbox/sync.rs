//! `autopilot sync`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::link::{Fate, Link};
use super::{COST, messages, team, total_cost};
use crate::support::Sandbox;
use crate::support::clients::{Client, Sdk};
use crate::support::tower::Tower;

#[test]
fn local_history_and_captured_usage_go_up_once() {
    let (tower, dev) = team();
    let local = dev.with_env("AUTOPILOT_LOCAL", 1);
    local.run(&["activity", "Worked alone"]).ok();
    local.run(&["checkpoint", "save", "--phase", "01", "--task", "01.1"]).ok();
    local.run(&["checkpoint", "save", "--phase", "01", "--task", "01.2"]).ok();
    local.run(&COST).ok();
    let elsewhere = local.in_folder("../other");
    elsewhere.run(&["activity", "Another project's"]).ok();
    for (id, folder) in [("m1", &local.project), ("m2", &elsewhere.project)] {
        let message = json!({ "id": id, "model": "nova-9", "usage": { "input_tokens": 1000, "output_tokens": 300 } });
        let line = json!({ "type": "assistant", "cwd": folder, "timestamp": "2026-03-10T09:00:00Z", "message": message });
        local.write(&format!("~/.claude/projects/p/{id}.jsonl"), format!("{line}\n"));
    }
    assert_eq!(local.json(&["cost", "import"])["imported"], 2);
    let files = local.read(".autopilot/progress.md");

    let init = ["init", "--yes", "--tower", &tower.url];
    for args in [&init[..], &["cockpit"], &["checkpoint", "load"]] {
        dev.run(args).fails(0, "To carry it to the tower: autopilot sync");
        assert!(!dev.in_folder("../new").run(args).ok().stderr.contains("sync"));
    }
    for sent in [5, 0] {
        assert_eq!(dev.json(&["sync"])["sent"], sent);
    }
    assert_eq!(dev.run(&["cockpit"]).ok().stderr, "Checkpoint loaded from Control Tower\n");
    assert_eq!(messages(&dev), ["Worked alone"]);
    assert_eq!(dev.json(&["checkpoint", "load"])["state"]["task"], "01.2");
    assert_eq!(total_cost(&dev), 0.4);
    assert_eq!(dev.json(&["cost", "report", "--global"])["total"]["input_tokens"], 1010);
    assert_eq!(local.read(".autopilot/progress.md"), files);
}

#[test]
fn a_long_queue_goes_up_in_a_few_requests_even_from_parallel_syncs() {
    let (tower, dev) = team();
    let link = Link::to(&tower);
    let dev = dev.with_env("AUTOPILOT_URL", &link.url).with_env("AUTOPILOT_TIMEOUT", 60);
    link.judge(|_| Fate::RequestLost);
    let mut agent = Client::stdio(Sdk::TypeScript1, &dev, &["mcp", "--queue"]);
    for n in 0..300 {
        let padding = if n % 100 == 0 { 1_000_000 } else { 0 };
        agent.ok("activity_log", json!({ "message": format!("{n}{}", ".".repeat(padding)) }));
    }
    let requests = Arc::new(AtomicUsize::new(0));
    let seen = requests.clone();
    link.judge(move |_| {
        seen.fetch_add(1, Ordering::Relaxed);
        Fate::Passes
    });
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| assert_eq!(dev.json(&["sync"])["pending"], 0));
        }
    });
    assert!(requests.load(Ordering::Relaxed) < 40, "{requests:?}");
    assert_eq!(messages(&dev).len(), 300);
}

#[test]
fn a_config_caught_in_mid_write_still_sends_the_checkpoint_to_the_tower() {
    let tower = Tower::start(&Sandbox::new());
    let sandbox = Sandbox::new();
    let headers = json!({ "Authorization": format!("Bearer {}", tower.admin_token) });
    let entry = json!({ "type": "http", "url": format!("{}/mcp", tower.url), "headers": headers });
    sandbox.write("~/.claude.json", "");
    let save = ["checkpoint", "save", "--phase", "03-api", "--task", "03.2"];
    let mut save = sandbox.with_env("AUTOPILOT_LOG", "debug").command(&save);
    let mut save = save.stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(save.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(log.any(|line| line.contains("reading it again")));
    sandbox
        .write("~/.claude.json", json!({ "mcpServers": { "control-tower": entry } }).to_string());
    assert!(log.any(|line| line == "Checkpoint saved via Control Tower"));
    assert!(save.wait().unwrap().success());
    assert_eq!(sandbox.json(&["checkpoint", "load"])["state"]["task"], "03.2");
    assert!(!sandbox.path(".autopilot").exists());
}
