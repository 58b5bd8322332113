//! The outbox and `sync`.

mod link;
mod lossy;
mod queue;
mod sync;

use serde_json::Value;

use crate::support::Sandbox;
use crate::support::tower::Tower;

/// A tower on a machine of its own, and the machine of its member `dev`, who has reached it once.
fn team() -> (Tower, Sandbox) {
    let tower = Tower::start(&Sandbox::new());
    let dev = tower.client(&Sandbox::new(), &tower.user("dev", "member"));
    dev.run(&["log"]).ok();
    (tower, dev)
}

/// One key of each item in a list.
fn each(list: &Value, key: &str) -> Vec<Value> {
    list.as_array().expect("a list").iter().map(|item| item[key].clone()).collect()
}

/// The messages in the project's log, oldest first.
fn messages(sandbox: &Sandbox) -> Vec<Value> {
    each(&sandbox.json(&["log", "--limit", "0"])["entries"], "message")
}

fn total_cost(sandbox: &Sandbox) -> Value {
    sandbox.json(&["cost", "report"])["total"]["cost"].take()
}

const COST: [&str; 10] = [
    "cost",
    "record",
    "--model",
    "m",
    "--input-tokens",
    "10",
    "--output-tokens",
    "1",
    "--cost",
    "0.40",
];
