//! `autopilot login`.

use std::os::unix::fs::PermissionsExt;

use super::{SAVE, patient};
use crate::support::tower::Tower;
use crate::support::{Sandbox, free_port};

#[test]
fn a_stored_token_is_private_and_selects_no_tower() {
    let sandbox = patient(&Sandbox::new());
    let tower = Tower::start(&sandbox);
    let token = tower.user("dev", "member");
    // As PowerShell writes a file.
    let saved: Vec<_> =
        format!("\u{feff}{token}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let said = sandbox.run_with(&["login", &tower.url], saved).ok().stdout;
    assert!(said.contains(" as dev.") && said.contains("selects no tower"), "{said}");
    assert_eq!(
        sandbox.path("~/autopilot/logins.json").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );

    assert_eq!(sandbox.json(&["detect"])["source"], "local");
    assert_eq!(sandbox.with_env("AUTOPILOT_URL", &tower.url).json(&SAVE)["source"], "mcp");
    sandbox.run(&["logout"]).ok();
    sandbox.run(&["log", "--tower", &tower.url]).fails(4, "none is configured");
}

#[test]
fn a_token_for_a_bridge_alone_is_accepted() {
    let sandbox = patient(&Sandbox::new());
    let tower = Tower::start(&sandbox);
    let token = tower.token("admin", &["bridge:connect"]);
    assert_eq!(sandbox.json(&["login", &tower.url, "--token", &token])["user"], "admin");
}

#[test]
fn a_token_that_was_not_checked_is_not_stored() {
    let sandbox = patient(&Sandbox::new());
    let down = format!("http://127.0.0.1:{}", free_port());
    sandbox.run(&["login", &down, "--token", "canary-81"]).fails(3, "connection refused");
    sandbox.run(&["login", &down]).fails(2, "no token was given");
    sandbox.run(&["login", &down, "--token", "two words"]).fails(2, "that is not a token");
    sandbox.run(&["login", "http://tower.test", "--token", "canary-81"]).fails(7, "--allow-http");
    sandbox.run(&["login"]).fails(2, "no tower was named");
    assert!(!sandbox.path("~/autopilot/logins.json").exists());
}

#[test]
fn an_address_with_a_wrong_path_is_answered_with_its_origin() {
    let sandbox = patient(&Sandbox::new());
    let tower = Tower::start(&sandbox);
    let (page, advice) =
        (format!("{}/dashboard", tower.url), format!("no path: try {}", tower.url));
    let sandbox = sandbox.with_env("AUTOPILOT_TOKEN", &tower.admin_token);
    let refused = sandbox.run(&["login", &page]).fails(2, &advice);
    assert!(!refused.stderr.contains("unavailable"), "{refused}");
    sandbox.run(&["bridge", "login", &page]).fails(3, &advice);
    sandbox.run(&["log", "--tower", &page]).fails(3, &advice);
}

#[test]
fn a_project_that_names_a_tower_is_taken_into_account() {
    let sandbox = patient(&Sandbox::new());
    let tower = Tower::start(&sandbox);
    for url in ["https://tower.test", &tower.url] {
        sandbox.write(".autopilot/config.yaml", format!("tower: {url}\n"));
        let advice = format!("run `autopilot login {url}`");
        sandbox.run(&["login"]).fails(2, &advice);
        sandbox.run(&["collection", "list"]).fails(7, &advice);
    }
    assert_eq!(
        sandbox.run_with(&["login", &tower.url], &tower.admin_token).ok().stdout,
        format!(
            "Logged in to {} as admin.\nThis project keeps its flight state there.\n",
            tower.url
        )
    );
}
