//! Each way for a tower to fail has its own words and exit code, and none falls back to the files.

use std::net::TcpListener;

use serde_json::json;

use super::stand_in::StandIn;
use super::{SAVE, patient, with_entry};
use crate::support::tower::Tower;
use crate::support::{Sandbox, free_port};

#[test]
fn a_tower_that_is_down_is_named_with_its_file_and_no_secret() {
    let sandbox = Sandbox::new();
    let url = format!("http://127.0.0.1:{}/mcp", free_port());
    let machine = with_entry(&sandbox, json!({ "url": format!("{url}?key=canary-81") }));
    let details = format!(
        "Error details: connection refused ({url}, from {})",
        sandbox.path("~/.claude.json").display()
    );
    let failed = machine.run(&SAVE).fails(3, &details);
    assert!(
        failed.stderr.starts_with("Control Tower MCP unavailable.\n\nTroubleshooting steps:"),
        "{failed}"
    );
    assert!(!failed.stderr.contains("canary") && !sandbox.path(".autopilot").exists());
}

#[test]
fn a_silent_server_is_given_up_on() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let machine = Sandbox::new()
        .with_env("AUTOPILOT_URL", format!("http://{}", silent.local_addr().unwrap()));
    machine.run(&SAVE).fails(3, "no answer within 4.5 s");
    silent.set_nonblocking(true).unwrap();
    assert_eq!(silent.incoming().map_while(Result::ok).count(), 1, "a command waits only once");

    machine.with_env("AUTOPILOT_TIMEOUT", "0.1").run(&["log"]).fails(3, "no answer within 0.1 s");
    machine
        .with_env("AUTOPILOT_TIMEOUT", "soon")
        .run(&["log"])
        .fails(7, "AUTOPILOT_TIMEOUT is not a number");
}

#[test]
fn a_refused_token_has_its_own_steps() {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    let with = |token: &str| patient(&tower.client(&sandbox, token)).run(&["activity", "hello"]);
    assert!(
        !with("canary-81").fails(4, "Control Tower refused the token.").stderr.contains("canary")
    );
    with("").fails(4, "the tower wants a token, and none is configured");
    with(&tower.user("guest", "viewer")).fails(4, "state:write");
    with("two\nlines").fails(7, "has a character that HTTP doesn't allow");
}

#[test]
fn other_answers_are_told_apart() {
    let database =
        r#"{"success":false,"error":{"code":"DATABASE_ERROR","message":"the disk is full"}}"#;
    for (status, body, code, cause) in [
        ("503 Service Unavailable", database, 3, "Control Tower database error."),
        ("502 Bad Gateway", "", 3, "Error details: HTTP 502 Bad Gateway (http://127.0.0.1:"),
        ("404 Not Found", "<html>", 3, "is this an MCP endpoint?"),
        ("200 OK", "<html>Sign in</html>", 3, "the answer is not MCP"),
        ("200 OK\r\ncontent-type: text/event-stream", ": hello\n\n", 3, "closed before the reply"),
        (
            "401 Unauthorized",
            r#"{"error":"canary-81 has expired"}"#,
            4,
            "HTTP 401: [hidden] has expired",
        ),
    ] {
        let server = StandIn::start(status, body);
        let machine = patient(&Sandbox::new())
            .with_env("AUTOPILOT_URL", &server.url)
            .with_env("AUTOPILOT_TOKEN", "canary-81");
        machine.run(&["log"]).fails(code, cause);
    }
}

#[test]
fn a_program_that_fails_is_an_outage_with_its_last_words() {
    let sandbox = patient(&Sandbox::new());
    with_entry(&sandbox, json!({ "command": "/no/such/program" }))
        .run(&["log"])
        .fails(3, "can't start the server");

    let script = sandbox.write("~/fail.sh", "echo \"error: $KEY is no good\" >&2; exit 9\n");
    let entry = json!({ "command": "sh", "args": [script], "env": { "KEY": "canary-82" } });
    with_entry(&sandbox, entry)
        .run(&["log"])
        .fails(3, "exit status: 9: error: [hidden] is no good");
}
