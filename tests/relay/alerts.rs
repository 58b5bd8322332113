//! Webhooks that hear of a laptop's health.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::deploy::on_both_deployments;
use super::plain_client::{SIMPLE, assert_says};
use crate::bridge::rig::{Rig, Setup};
use crate::support::{Sandbox, wait_for};

on_both_deployments!(each_change_of_health_is_told_once);

/// A webhook on loopback, which keeps what it is sent.
struct Webhook {
    url: String,
    alerts: Arc<Mutex<Vec<Value>>>,
}

impl Webhook {
    /// It answers with each of `statuses` in turn, and then always with the last.
    fn start(statuses: &[&str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
        let url = format!("http://{}/hook/canary-93", listener.local_addr().expect("an address"));
        let (alerts, statuses) = (
            Arc::<Mutex<Vec<_>>>::default(),
            statuses.iter().map(ToString::to_string).collect::<Vec<_>>(),
        );
        let kept = Arc::clone(&alerts);
        std::thread::spawn(move || {
            for (turn, mut stream) in listener.incoming().flatten().enumerate() {
                let mut request = BufReader::new(&stream);
                let head: Vec<_> = request
                    .by_ref()
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let length = head
                    .iter()
                    .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let alert =
                    serde_json::from_reader(request.take(length.unwrap_or(0))).unwrap_or_default();
                kept.lock().expect("no panic").push(alert);
                let status = &statuses[turn.min(statuses.len() - 1)];
                drop(write!(
                    stream,
                    "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
                ));
            }
        });
        Self { url, alerts }
    }

    fn wait_for(&self, count: usize) -> Vec<Value> {
        wait_for("an alert", || {
            Some(self.alerts.lock().expect("no panic").clone()).filter(|all| all.len() >= count)
        })
    }

    fn events(&self, count: usize) -> Vec<Value> {
        self.wait_for(count).iter().map(|alert| alert["event"].clone()).collect()
    }
}

fn each_change_of_health_is_told_once(setup: Setup) {
    let (own, towers) = (Webhook::start(&["200 OK"]), Webhook::start(&["200 OK"]));
    let settings = format!(
        "[relay]\nheartbeat_ms = 1000\nwebhook = '{}'\nwebhook_hosts = ['127.0.0.1']",
        towers.url
    );
    let mut rig = Rig::with(setup, &Sandbox::new(), &settings);
    rig.laptop.sandbox.json(&["collection", "alerts", "--webhook", &own.url]);
    // A laptop that says goodbye raises nothing.
    let mut polite = rig.another_laptop("polite", &rig.token);
    polite.start();
    polite.stop();
    rig.laptop.start();

    rig.laptop.signal(Signal::STOP);
    let stale = own.wait_for(1).remove(0);
    let status = rig.seen_as();
    rig.laptop.signal(Signal::CONT);
    assert_eq!(
        (&stale["laptop"], &stale["user"], status.as_str()),
        (&json!("desk"), &json!("dev"), "stale")
    );
    own.wait_for(2);
    rig.laptop.kill();
    for webhook in [own, towers] {
        assert_eq!(webhook.events(3), ["bridge.stale", "bridge.returned", "bridge.stale"]);
    }
}

#[test]
fn an_alert_that_fails_is_sent_again() {
    let webhook = Webhook::start(&["503 Busy", "200 OK"]);
    let mut rig = Rig::with(
        SIMPLE,
        &Sandbox::new(),
        &format!("[relay]\nheartbeat_ms = 500\nwebhook = '{}'", webhook.url),
    );
    rig.laptop.start();
    rig.laptop.kill();
    let alerts = webhook.wait_for(2);
    assert_eq!(alerts[0], alerts[1]);
}

#[test]
fn only_an_admins_webhook_reaches_the_towers_own_network() {
    let (rig, webhook) = (Rig::new(SIMPLE), Webhook::start(&["200 OK"]));
    let set = |machine: &Sandbox, url: &str| {
        machine.run(&["collection", "alerts", "--webhook", url, "--test"])
    };
    for host in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        set(&rig.laptop.sandbox, &webhook.url.replace("127.0.0.1", host)).fails(2, "webhook_hosts");
    }
    set(&rig.laptop.sandbox, "hooks.example").fails(2, "https://");

    let lead = rig.tower().client(&Sandbox::new(), &rig.tower().user("lead", "admin"));
    let shown = set(&lead, &webhook.url).ok().stdout;
    assert!(shown.contains("was delivered") && !shown.contains("canary-93"), "{shown}");

    // The rule is applied again at each delivery.
    rig.tower().admin(&["user", "role", "lead", "member"]).ok();
    lead.run(&["collection", "alerts", "--test"]).fails(1, "webhook_hosts");
    assert_eq!(webhook.events(1), ["test"]);
    assert!(!rig.tower().logs().contains("canary-93"));
}

#[test]
fn a_webhooks_redirect_isnt_followed_and_its_failure_is_shown() {
    let elsewhere = Webhook::start(&["200 OK"]);
    let webhook = Webhook::start(&[&format!("307 Moved\r\nlocation: {}", elsewhere.url)]);
    let rig = Rig::with(SIMPLE, &Sandbox::new(), "[relay]\nwebhook_hosts = ['127.0.0.1']");
    let alerts =
        |args: &[&str]| rig.laptop.sandbox.run(&[&["collection", "alerts"], args].concat());
    alerts(&["--webhook", &webhook.url, "--test"]).fails(1, "307");
    assert!(elsewhere.wait_for(0).is_empty());
    assert_says(&alerts(&[]).ok().stdout, &["wasn't delivered", "307"]);
    assert_says(&alerts(&["--off"]).ok().stdout, &["Alerts are off"]);
}
