//! Writes through a link that loses requests and replies.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::link::{Fate, Link};
use super::{COST, each, messages, team, total_cost};
use crate::runs::tower::{call, held};
use crate::runs::{Run, decision};
use crate::support::clients::{Client, Sdk};

#[test]
fn a_thousand_mixed_writes_through_a_lossy_link_are_each_stored_once() {
    let (tower, direct) = team();
    let link = Link::to(&tower);
    let dev = direct.with_env("AUTOPILOT_URL", &link.url).with_env("AUTOPILOT_TIMEOUT", 60);
    let run = Run::start(&dev, &[]);
    let mut agent = Client::stdio(Sdk::TypeScript1, &dev, &["mcp", "--queue"]);

    let (mut random, losses) = (StdRng::seed_from_u64(3), Arc::new(AtomicUsize::new(0)));
    let lost = losses.clone();
    link.judge(move |_| {
        let fate = match random.random_range(0..12) {
            0 => Fate::RequestLost,
            1 => Fate::ReplyLost,
            _ => Fate::Passes,
        };
        lost.fetch_add(usize::from(fate != Fate::Passes), Ordering::Relaxed);
        fate
    });
    for n in 0..1000 {
        let text = &n.to_string();
        let command = |args: &[&str]| drop(dev.run(&[args, &["--queue"]].concat()).ok());
        let mut tool = |name, arguments| drop(agent.ok(name, arguments));
        match (n % 5, n % 7 == 0) {
            (0, true) => command(&["activity", text]),
            (1, true) => command(&[
                "progress",
                "--phase",
                "p",
                "--task",
                text,
                "--status",
                "completed",
                text,
            ]),
            (2, true) => command(&["checkpoint", "save", "--phase", "p", "--task", text]),
            (3, true) => command(&COST),
            (_, true) => drop(run.emit(decision(n)).ok()),
            (0, _) => tool("activity_log", json!({ "message": text })),
            (1, _) => tool(
                "progress_update",
                json!({ "phase": "p", "task": text, "status": "completed", "message": text }),
            ),
            (2, _) => tool("checkpoint_save", json!({ "state": { "phase": "p", "task": text } })),
            (3, _) => tool(
                "cost_record",
                json!({ "model": "m", "input_tokens": 10, "output_tokens": 1, "cost": 0.4 }),
            ),
            _ => tool("emit_event", json!({ "runDir": run.dir, "event": decision(n) })),
        }
    }
    assert!((0..50).any(|_| dev.run(&["sync"]).code == 0), "sync gets through in the end");
    assert!(losses.load(Ordering::Relaxed) > 150);

    let numbers = |kinds: &[usize]| -> Vec<Value> {
        (0..1000).filter(|n| kinds.contains(&(n % 5))).map(|n| n.to_string().into()).collect()
    };
    assert_eq!(messages(&direct), numbers(&[0, 1]));
    assert_eq!(total_cost(&direct), 80.0);
    let project = call(&tower, &tower.admin_token, "project_list", json!({}))["structuredContent"]
        ["projects"][0]["id"]
        .take();
    let listed = call(
        &tower,
        &tower.admin_token,
        "checkpoint_list",
        json!({ "project_id": project, "limit": 1000 }),
    );
    let states = json!(each(&listed["structuredContent"]["checkpoints"], "state"));
    assert_eq!(each(&states, "task").into_iter().rev().collect::<Vec<_>>(), numbers(&[2]));
    let lines = held(&tower, &tower.admin_token, &run.dir).lines;
    assert_eq!(each(&json!(lines[1..]), "phase"), numbers(&[4]));
    assert_eq!(direct.json(&["sync", "--list"])["entries"], json!([]));
}

#[test]
fn a_write_whose_reply_was_lost_is_stored_once_across_a_restart_and_two_syncs() {
    let (mut tower, direct) = team();
    let link = Link::to(&tower);
    let dev = direct.with_env("AUTOPILOT_URL", &link.url);
    link.judge(
        |request| if request.contains("cost_record") { Fate::ReplyLost } else { Fate::Passes },
    );
    let first = dev.json(&[&COST[..], &["--queue"]].concat());
    assert_eq!((&first["queued"], total_cost(&direct)), (&json!(true), json!(0.4)));

    link.judge(|_| Fate::Passes);
    tower.restart();
    for _ in 0..2 {
        assert_eq!(dev.json(&["sync"])["pending"], 0);
    }
    let retried = dev.json(&[&COST[..], &["--id", first["id"].as_str().unwrap()]].concat());
    assert_eq!((&retried["id"], total_cost(&dev)), (&first["id"], json!(0.4)));
    assert_ne!(dev.json(&COST)["id"], first["id"]);
    assert_eq!(total_cost(&dev), 0.8);
}
