//! Replicas when Redis, PostgreSQL or one of them fails, and replicas that have no Redis.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use super::deploy::{last_replica, on_postgres, on_replicas, postgres, redis};
use super::plain_client::{PlainClient, assert_says};
use crate::bridge::caller::Caller;
use crate::bridge::rig::{Rig, Setup};
use crate::support::tower::Tower;
use crate::support::{Sandbox, free_port, wait_for};

const FIND: &str = "bridge--notes--find";

fn at(tower: &Tower, rig: &Rig) -> Caller {
    Caller::connect(&format!("{}/api/mcp/dev/all/http", tower.url), &rig.token)
}

/// Ends the load even if the test panics.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

fn restart_everything_under_load(transport: &'static str) {
    let mut rig = Rig::with(
        Setup { transport, deploy: on_replicas },
        &Sandbox::new(),
        "rate_limit = 0\n[relay]\nreconnect_grace_ms = 2000",
    );
    let server = rig.laptop.serve("s", &["echo"]);
    let caller = rig.start(1);
    let (stop, next, good) = (AtomicBool::new(false), AtomicUsize::new(0), AtomicUsize::new(0));
    let load = || {
        let mut outcomes = Vec::new();
        while !stop.load(SeqCst) {
            let text = next.fetch_add(1, SeqCst).to_string();
            let params = json!({ "name": "bridge--s--echo", "arguments": { "text": text } });
            let sent = caller.post(json!({ "jsonrpc": "2.0", "id": text, "method": "tools/call", "params": params })).send();
            match sent.and_then(reqwest::blocking::Response::text) {
                Ok(reply) if reply.contains(&format!(r#""text":"{text}""#)) => {
                    good.fetch_add(1, SeqCst);
                    outcomes.push((text, true));
                    continue;
                }
                Ok(reply) if reply.contains("didn't run") => outcomes.push((text, false)),
                Ok(reply) => assert!(
                    reply.contains("outcome is unknown") || reply.contains(r#""id":null"#),
                    "{reply}"
                ),
                Err(error) => assert!(!error.is_timeout(), "a caller hung"),
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        outcomes
    };
    let direct: Vec<_> = rig.deployment.replicas.iter().map(|tower| at(tower, &rig)).collect();
    let recovers = || {
        direct.iter().for_each(|caller| drop(caller.wait_for_tools(1)));
        let before = good.load(SeqCst);
        wait_for("calls to work again", || (good.load(SeqCst) > before + 40).then_some(()));
    };
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let stopper = StopOnDrop(&stop);
        let callers: Vec<_> = (0..8).map(|_| scope.spawn(load)).collect();
        recovers();
        redis(&mut rig).restart();
        recovers();
        for replica in 0..2 {
            rig.deployment.replicas[replica].restart();
            recovers();
        }
        postgres(&mut rig).restart();
        recovers();
        rig.deployment.replicas[0].stop();
        rig.deployment.replicas[0].restart();
        recovers();
        drop(stopper);
        callers.into_iter().flat_map(|caller| caller.join().expect("no caller panics")).collect()
    });
    let calls = server.received("tools/call");
    let ran: HashSet<_> =
        calls.iter().filter_map(|call| call["arguments"]["text"].as_str()).collect();
    assert_eq!(ran.len(), calls.len(), "a call ran twice");
    for (text, said_to_have_run) in outcomes {
        assert_eq!(ran.contains(text.as_str()), said_to_have_run, "call {text}");
    }
}

#[test]
fn no_call_hangs_or_runs_twice_over_a_socket_when_everything_restarts() {
    restart_everything_under_load("ws");
}

#[test]
fn no_call_hangs_or_runs_twice_over_polling_when_everything_restarts() {
    restart_everything_under_load("poll");
}

#[test]
fn without_redis_a_replica_says_so_and_serves_its_own_laptops() {
    let mut rig = Rig::new(Setup { transport: "ws", deploy: on_replicas });
    let laptop = PlainClient { url: rig.tower().url.clone(), token: rig.token.clone() };
    laptop.register(&["find"]);
    let (near, far) = (at(rig.tower(), &rig), at(last_replica(&rig), &rig));
    far.wait_for_tools(1);
    let (in_flight, _call) = (far.call(FIND, json!({})), laptop.next_call());
    redis(&mut rig).kill();
    assert_says(&in_flight.error(), &["outcome is unknown"]);
    assert_says(&far.call(FIND, json!({})).error(), &["lost Redis", "didn't run"]);
    let reply = near.call(FIND, json!({}));
    laptop.answer(&laptop.next_call(), "near");
    assert_eq!(reply.text(), "near");

    redis(&mut rig).restart();
    far.wait_for_tools(1);
    // Larger than Redis lets pile up for a subscriber.
    let large = "x".repeat(30 << 20);
    let replies = [far.call(FIND, json!({ "q": large })), far.call(FIND, json!({ "q": large }))];
    for _ in &replies {
        let call = laptop.next_call();
        laptop.answer(&call, &call["args"]["q"].as_str().expect("a text").len().to_string());
    }
    assert!(replies.iter().all(|reply| reply.text() == large.len().to_string()));
}

#[test]
fn replicas_started_without_redis_say_what_wont_work() {
    let mut rig = Rig::new(Setup { transport: "ws", deploy: on_postgres });
    let database = &postgres(&mut rig).url.clone();
    let other = Tower::start_with(&Sandbox::new(), &["--database", database]);
    assert_says(&other.logs(), &["Replicas need `--redis URL`", "rate limits"]);
    let dev = PlainClient::registered(&rig, &["find"]);
    assert_says(
        &at(&other, &rig).call(FIND, json!({})).error(),
        &["didn't run", "replicas need `--redis`"],
    );

    // Taking a share back needs only the database.
    let lead = other.user("lead", "member");
    let share = format!(
        "/api/collections/{}/shares/lead",
        dev.get("/api/collections")[0]["id"].as_str().expect("an id")
    );
    for (method, status) in [("PUT", 200), ("DELETE", 404)] {
        dev.data(method, &share, Value::Null);
        wait_for("the other replica", || {
            (other.call("GET", "/api/mcp/dev/all/http", &lead, Value::Null).0 == status)
                .then_some(())
        });
    }

    let serve =
        |args: &[&str]| Sandbox::new().run(&[&["serve", "--listen", "127.0.0.1:0"], args].concat());
    let redis = format!("redis://:canary-95@127.0.0.1:{}", free_port());
    serve(&["--redis", &redis]).fails(7, "PostgreSQL");
    let refused = serve(&["--redis", &redis, "--database", database]);
    assert!(
        refused.code != 0
            && refused.stderr.contains("can't use Redis")
            && !refused.stderr.contains("canary-95"),
        "{refused}"
    );
}
