//! Proxies, a company's CA, and secrets.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::laptop::Laptop;
use super::link::Link;
use super::rig::{Rig, Setup, on_both_transports, on_sqlite};
use super::stand_in::StandIn;
use crate::support::authority::Authority;
use crate::support::clients::{Client, Sdk};
use crate::support::proxy::Proxy;
use crate::support::{Sandbox, free_port};

on_both_transports!(
    on_sqlite:
    a_proxy_and_a_companys_ca_hold_for_login_and_calls,
    no_secret_is_shown_logged_or_sent,
);

fn a_proxy_and_a_companys_ca_hold_for_login_and_calls(setup: Setup) {
    let office = Sandbox::new();
    let authority = Authority::new(&office);
    let tower = authority.tower(&office);
    let token = tower.user("dev", "member");
    let proxy = Proxy::start(tower.address());
    let (url, machine) = ("https://tower.test:8443", proxy.used_by(&Sandbox::new()));
    let mut laptop = Laptop::new(machine.clone(), &["--transport", setup.transport]);
    laptop.serve("notes", &["echo"]);

    machine.run_with(&["bridge", "login", url], &token).fails(3, "SSL_CERT_FILE");
    laptop.sandbox = authority.trusted_by(&machine);
    laptop.sandbox.run_with(&["bridge", "login", url], &token).ok();

    laptop.sandbox = machine.clone();
    laptop.spawn();
    laptop.wait_for_log("untrusted certificate");
    laptop.status_when("the cause", |it| it["cause"].to_string().contains("SSL_CERT_FILE"));
    laptop.stop();

    laptop.sandbox = authority.trusted_by(&machine);
    let before = proxy.requests().len();
    laptop.start();
    assert_eq!(laptop.status()["transport"], setup.transport);
    assert!(proxy.requests()[before].starts_with("CONNECT tower.test:8443"));
    let endpoint = format!("{}/api/mcp/dev/all/http", tower.url);
    let mut client = Client::http(Sdk::Python, &authority.trusted_by(&office), &endpoint, &token);
    crate::support::wait_for("the tool", || client.tools().pop());
    let result = client.call("bridge--notes--echo", json!({ "text": "through" }));
    assert_eq!(result["content"][0]["text"], "through");
}

/// A rig whose laptop can reach its tower only through a proxy, in plain HTTP.
fn behind_a_proxy(transport: &'static str) -> (Rig, Proxy) {
    let deploy = |machine: &Sandbox, args: &[&str]| {
        on_sqlite(machine, &[args, &["--allow-host", "tower.test"]].concat())
    };
    let mut rig = Rig::new(Setup { transport, deploy });
    let proxy = Proxy::start(rig.tower().address());
    rig.laptop.sandbox = (proxy.used_by(&rig.laptop.sandbox))
        .with_env("AUTOPILOT_URL", "http://tower.test:8080")
        .with_env("AUTOPILOT_ALLOW_HTTP", "tower.test");
    (rig, proxy)
}

#[test]
fn where_websocket_is_refused_the_bridge_polls_and_says_so_once() {
    let (mut rig, proxy) = behind_a_proxy("auto");
    proxy.refuse_upgrades();
    rig.laptop.serve("notes", &["echo"]);
    let caller = rig.start(1);
    caller.echoes("notes");
    rig.restart_tower();
    caller.wait_for_tools(1);
    caller.echoes("notes");
    assert_eq!(rig.laptop.status()["transport"], "poll");
    assert_eq!(rig.laptop.logs().matches("moves to long polling").count(), 1);
}

#[test]
fn a_bridge_held_to_websocket_does_not_poll() {
    let (mut rig, proxy) = behind_a_proxy("ws");
    proxy.refuse_upgrades();
    rig.laptop.spawn();
    rig.laptop.status_when("the cause", |it| it["cause"] == "HTTP 403 Forbidden");
    assert_eq!(rig.seen_as(), "never_connected");
}

#[test]
fn a_tower_in_no_proxy_is_reached_directly() {
    let (mut rig, proxy) = behind_a_proxy("auto");
    rig.laptop.sandbox = (rig.laptop.sandbox.with_env("NO_PROXY", "127.0.0.1"))
        .with_env("AUTOPILOT_URL", &rig.tower().url);
    rig.laptop.serve("notes", &["echo"]);
    rig.start(1).echoes("notes");
    assert_eq!(proxy.requests(), [""; 0]);
}

#[test]
fn a_login_needs_the_bridges_scope_and_no_other() {
    let (mut rig, machine) =
        (Rig::new(Setup { transport: "auto", deploy: on_sqlite }), Sandbox::new());
    let login = |scope| {
        machine.run_with(&["bridge", "login", &rig.tower().url], rig.tower().token("dev", &[scope]))
    };
    login("mcp:execute").fails(4, "bridge:connect");
    assert!(login("bridge:connect").ok().stdout.contains("as dev"));
    rig.laptop = Laptop::new(machine, &[]);
    rig.laptop.serve("notes", &["echo"]);
    rig.start(1).echoes("notes");
}

#[test]
fn a_bridge_waits_for_a_tower_that_is_down() {
    let url = format!("http://127.0.0.1:{}", free_port());
    let mut laptop = Laptop::new(Sandbox::new(), &["--url", &url, "--token", "any-token"]);
    laptop.spawn();
    let status = laptop.status_when("the cause", |it| it["cause"] == "connection refused");
    assert_eq!((&status["running"], &status["connected"]), (&json!(true), &json!(false)));
    laptop.stop();
}

fn no_secret_is_shown_logged_or_sent(setup: Setup) {
    let office = Sandbox::new().with_env("AUTOPILOT_LOG", "trace");
    let mut rig =
        Rig::with(setup, &office.with_env("AUTOPILOT_TOWER_ALLOWED_HOSTS", "[tower.test]"), "");
    let link = Link::start(rig.tower().address());
    let proxy = Proxy::start(link.url.trim_start_matches("http://"));
    let machine = (proxy.used_by(&rig.laptop.sandbox))
        .with_env("AUTOPILOT_LOG", "trace")
        .with_env("AUTOPILOT_URL", "http://tower.test:8080")
        .with_env("AUTOPILOT_ALLOW_HTTP", "tower.test")
        .with_env("COPY_OF_IT", format!("Bearer {}", rig.token));
    rig.laptop.sandbox = machine.clone();
    let script = r#"env > seen; echo "using $KEY" >&2; echo "using $KEY"; exec "$@""#;
    let script = ["sh", "-c", script, "sh"].map(String::from).to_vec();
    let command = [script, StandIn::new(&["echo"]).command()].concat();
    rig.laptop.add_command(&["vault", "--env", "KEY=canary-82"], &command);
    rig.laptop.add_command(&["down", "--env", "KEY=canary-82"], &["sh", "-c", "echo $KEY >&2"]);
    rig.start(1).echoes("vault");
    let seen = machine.read("seen");
    assert!(seen.contains("KEY=canary-82") && !seen.contains(&rig.token));

    let mut shown = String::new();
    for command in ["login", "list", "config", "status"] {
        shown += &machine.run(&["bridge", command]).ok().to_string();
        shown += &machine.run(&["bridge", command, "--json"]).ok().to_string();
    }
    rig.laptop.stop();
    for command in ["login", "start"] {
        let refused = machine.run(&["bridge", command, "--token", "canary-81"]);
        shown += &refused.fails(4, "refused").to_string();
    }
    shown += &(rig.laptop.logs() + &rig.tower().logs());
    assert!(shown.contains("using [hidden]"));
    for secret in [&rig.token, "canary-81", "canary-82", Proxy::PASSWORD] {
        assert!(!shown.contains(secret), "{secret} is shown");
    }
    let told = rig.tower().get("/api/user/bridge", &rig.token).to_string() + &link.sent();
    assert!(told.contains("vault") && !told.contains("canary-82"));
    for file in ["logins.json", "bridge.json", "bridge-status.json"] {
        let mode = machine.path("~/autopilot").join(file).metadata().expect("a file").permissions();
        assert_eq!(mode.mode() & 0o777, 0o600, "{file}");
    }
}
