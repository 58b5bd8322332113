//! The way to a tower: headers, redirects, proxies and certificates.

use serde_json::json;

use super::stand_in::StandIn;
use super::{SAVE, patient, with_entry};
use crate::support::Sandbox;
use crate::support::authority::Authority;
use crate::support::proxy::Proxy;
use crate::support::tower::Tower;

#[test]
fn an_entrys_headers_are_sent_expanded_once() {
    let server = StandIn::start("401 Unauthorized", "");
    let headers = json!({ "Authorization": "Bearer ${KEY}", "X-Team": "${TEAM:-a:-b}" });
    let machine = with_entry(
        &patient(&Sandbox::new()),
        json!({ "url": format!("${{TOWER:-{}}}/mcp", server.url), "headers": headers }),
    );
    machine.run(&["log"]).fails(7, "KEY");
    assert!(server.heads().is_empty());

    machine.with_env("KEY", "k-${X}").run(&["log"]).fails(4, "refused the token");
    let head = &server.heads()[0];
    assert!(
        head.contains("authorization: Bearer k-${X}\n") && head.contains("x-team: a:-b\n"),
        "{head}"
    );
}

#[test]
fn a_token_follows_no_redirect_to_another_origin() {
    let elsewhere = StandIn::start("200 OK", "");
    let server =
        StandIn::start(&format!("307 Temporary Redirect\r\nlocation: {}/mcp", elsewhere.url), "");
    let machine = patient(&Sandbox::new())
        .with_env("AUTOPILOT_URL", &server.url)
        .with_env("AUTOPILOT_TOKEN", "canary-81");
    for command in ["log", "login"] {
        machine.run(&[command]).fails(3, &format!("it redirects to {}/mcp", elsewhere.url));
    }
    assert!(elsewhere.heads().is_empty());
}

#[test]
fn a_private_ca_is_explained_and_then_trusted() {
    let sandbox = Sandbox::new();
    let authority = Authority::new(&sandbox);
    let tower = authority.tower(&sandbox);
    let machine = patient(&tower.client(&sandbox, &tower.admin_token));
    let failed = machine.run(&["log"]).fails(3, "untrusted certificate");
    assert!(failed.stderr.contains("set SSL_CERT_FILE"), "{failed}");

    authority.trusted_by(&machine).run(&SAVE).ok();
    let wrong = sandbox.write("~/notes.txt", "no certificate");
    machine
        .with_env("SSL_CERT_FILE", wrong.display())
        .run(&["log"])
        .fails(7, "notes.txt): it holds no certificate");
}

#[test]
fn login_and_calls_go_through_a_proxy_and_log_no_secret() {
    let sandbox = Sandbox::new();
    let authority = Authority::new(&sandbox);
    let tower = authority.tower(&sandbox.with_env("AUTOPILOT_LOG", "trace"));
    let proxy = Proxy::start(tower.address());
    let machine = authority.trusted_by(&proxy.used_by(&patient(&sandbox)));
    let machine =
        machine.with_env("AUTOPILOT_URL", "https://tower.test").with_env("AUTOPILOT_LOG", "trace");
    let wrong_password =
        machine.with_env("HTTPS_PROXY", format!("http://dev:canary-85@{}", proxy.address));
    let outcomes = [
        machine.run_with(&["login"], "canary-81").fails(4, "refused the token"),
        machine.run_with(&["login"], &tower.admin_token).ok(),
        machine.run(&SAVE).ok(),
        wrong_password.run(&["log"]).fails(3, "the proxy wants a user and password"),
    ];
    assert!(proxy.requests().iter().all(|line| line.starts_with("CONNECT tower.test:443 ")));
    for said in outcomes.map(|outcome| outcome.to_string()).into_iter().chain([tower.logs()]) {
        assert!(!said.contains("canary") && !said.contains(&tower.admin_token), "{said}");
    }
}

#[test]
fn a_tower_on_this_machine_is_reached_without_the_proxy() {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    let proxy = Proxy::start(tower.address());
    let machine = proxy.used_by(&patient(&tower.client(&sandbox, &tower.admin_token)));
    machine.with_env("NO_PROXY", "127.0.0.1").run(&SAVE).ok();
    machine.run(&SAVE).ok();
    assert_eq!(proxy.requests(), [""; 0]);
}
