//! What becomes of calls in flight when a laptop connects again, with the test as the laptop.

use serde_json::{Value, json};

use super::deploy::on_both_deployments;
use super::plain_client::{PlainClient, assert_says, each};
use crate::bridge::rig::{Rig, Setup};
use crate::support::Sandbox;

const TOOL: &str = "bridge--s--wait";
const LAPTOP: &str = "00000000-0000-7000-8000-0000000000aa";

on_both_deployments!(
    a_call_is_sent_again_only_if_it_cant_have_run,
    a_newer_run_takes_the_laptops_place
);

/// One long-polling connection.
struct Connection {
    client: PlainClient,
    path: String,
    received: usize,
}

impl Connection {
    fn open(rig: &Rig, run: u8, epoch: u64, held: &[&Value]) -> Self {
        let instance = format!("00000000-0000-7000-8000-0000000000{run:02}");
        let client = PlainClient::new(rig, &rig.token);
        client.post(json!({
            "type": "register", "name": "desk", "held": held, "tools": [{ "serverId": "s", "name": "wait" }],
            "connection": { "bridgeId": LAPTOP, "instance": instance, "epoch": epoch },
        }));
        Self {
            client,
            path: format!("/api/bridge?bridgeId={LAPTOP}&instance={instance}&epoch={epoch}"),
            received: 0,
        }
    }

    fn poll(&mut self) -> (u16, Value) {
        let path = format!("{}&received={}", self.path, self.received);
        let (status, reply) = self.client.send("GET", &path, Value::Null);
        self.received += reply["calls"].as_array().map_or(0, Vec::len);
        (status, reply)
    }

    fn next_id(&mut self) -> Value {
        crate::support::wait_for("a call", || {
            self.poll().1["calls"].get(0).map(|call| call["callId"].clone())
        })
    }

    fn answer(&self, id: &Value, text: &str) {
        let result = json!({ "type": "tool_result", "callId": id, "result": { "content": [{ "type": "text", "text": text }] } });
        assert_eq!(self.client.send("POST", &self.path, result).0, 200);
    }
}

fn a_call_is_sent_again_only_if_it_cant_have_run(setup: Setup) {
    let rig = Rig::new(setup);
    let (mut first, caller) = (Connection::open(&rig, 1, 1, &[]), rig.caller());
    let (running, running_id) = (caller.call(TOOL, json!({})), first.next_id());
    let (astray, astray_id) = (caller.call(TOOL, json!({})), first.next_id());
    first.received -= 1;
    let (status, reply) = first.poll();
    assert_eq!((status, &reply["code"]), (409, &json!("RECONNECT")));

    let mut second = Connection::open(&rig, 1, 2, &[&running_id, &json!("forgotten")]);
    let (_, polled) = second.poll();
    assert_eq!(polled["cancels"], json!(["forgotten"]));
    second.answer(&running_id, "kept");
    assert_eq!(running.text(), "kept");
    if rig.deployment.replicas.len() == 1 {
        assert_eq!(each(&polled["calls"], "callId"), [astray_id.as_str().expect("an id")]);
        second.answer(&astray_id, "sent again");
        assert_eq!(astray.text(), "sent again");
    } else {
        // Another replica might have taken its result.
        assert_eq!(polled["calls"], json!([]));
        assert_says(&astray.error(), &["outcome is unknown"]);
    }
    assert_eq!(first.poll().0, 409);
}

fn a_newer_run_takes_the_laptops_place(setup: Setup) {
    let rig = Rig::with(setup, &Sandbox::new(), "[relay]\nmax_laptops = 1");
    let (mut old, caller) = (Connection::open(&rig, 1, 1, &[]), rig.caller());
    let (interrupted, _) = (caller.call(TOOL, json!({})), old.next_id());
    let mut new = Connection::open(&rig, 2, 1, &[]);
    assert_says(&interrupted.error(), &["`desk`", "outcome is unknown"]);
    assert_eq!(old.poll().1["code"], "REPLACED");

    // The old run's goodbye isn't the new one's.
    old.client.send("DELETE", &old.path, Value::Null);
    assert_eq!(rig.seen_as(), "connected");
    let (reply, id) = (caller.call(TOOL, json!({})), new.next_id());
    new.answer(&id, "from the new run");
    assert_eq!(reply.text(), "from the new run");

    let (status, reply) = new.client.send("POST", "/api/bridge", json!({ "type": "register" }));
    assert_eq!(status, 400);
    assert_says(&reply.to_string(), &["collection forget"]);
}
