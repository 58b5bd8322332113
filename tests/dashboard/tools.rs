//! The pages about bridges, collections, keys and users.

use serde_json::{Value, json};

use super::browser::Browser;
use super::{connect, team};
use crate::bridge::laptop::Laptop;

#[test]
fn a_collection_is_built_shared_and_called_in_the_browser() {
    let (tower, dev, token) = team();
    let guest = tower.user("ops", "member");
    let mut laptop = Laptop::new(dev, &[]);
    let server = laptop.serve("notes", &["find", "erase"]);
    connect(&mut laptop, &tower, &token);

    let mut browser = Browser::at(&tower, &token, "/dashboard/collections");
    browser.fill("Name", "Research").fill("Description", "The team's notes").submit("Create");
    browser.see(&format!("{}/api/mcp/dev/research/http", tower.url));
    for _ in 0..2 {
        browser.submit("Add");
    }
    browser.click("#tools summary:has-text('erase')").submit("Remove");
    browser
        .click("#tools summary")
        .fill("Display name", "Find a note")
        .fill("Note", "Read-only")
        .submit("Save");
    browser.fill("Share with", "ops").submit("Share");
    assert_eq!(browser.see("Read-only").texts("#tools summary strong"), ["Find a note"]);
    assert_eq!(tower.get("/api/collections", &guest)["data"][1]["name"], "Research");

    browser.fill("Arguments", "{q}").submit("Call").see("The tool was not called");
    assert_eq!(
        browser.order(json!(["evaluate", "document.querySelector('textarea').value"])),
        "{q}"
    );
    let answered = std::thread::spawn(move || {
        let call = server.next_call();
        call.reply_text("2 notes about tax");
        call.params
    });
    browser
        .fill("Arguments", r#"{"q": "tax"}"#)
        .submit("Call")
        .see("2 notes about tax")
        .inspect("collection");
    assert_eq!(answered.join().unwrap()["arguments"], json!({ "q": "tax" }));

    browser.follow("Collections").see("Shared with ops").inspect("collections");
    browser.follow("Bridge").see("bridge--notes--find").inspect("bridge");
    browser.choose("Outcome", "timeout").submit("Filter").see("No calls to show");
    laptop.stop();
    browser.see("disconnected").submit("Forget").see("never connected");
}

#[test]
fn a_key_is_shown_once_and_revoked_and_an_admin_manages_users() {
    let (tower, _, dev) = team();
    let me = |token: &str| tower.call("GET", "/api/me", token, Value::Null);
    let mut browser = Browser::at(&tower, &tower.admin_token, "/dashboard/settings");
    browser
        .fill("What it is for", "CI")
        .choose("Expires", "In 30 days")
        .click("[value='state:write']");
    let key = browser.submit("Create key").inspect("keys").texts("#issued .command code").remove(0);
    assert_eq!(me(&key).1["scopes"], json!(["state:read"]));
    assert!(!browser.follow("API keys").texts("main")[0].contains(&key));
    browser.submit("Revoke").see("revoked");
    assert_eq!(me(&key).0, 401);

    browser.follow("Users").fill("Name", "ops").submit("Add user").inspect("users");
    assert_eq!(me(&browser.texts("#issued .command code")[0]).1["user"], "ops");
    browser
        .choose("Role of dev", "viewer")
        .order(json!(["follow", "tr:has(strong:text-is('dev')) [value=role]"]));
    assert_eq!(me(&dev).1["role"], "viewer");
    browser.submit("Disable").failed_with(409).see("is the last admin");

    browser
        .follow("Overview")
        .follow("Settings")
        .follow("Audit log")
        .see("dev from member to viewer");
    browser.follow("Alerts").submit("Store them").see("Stop storing them");
    assert_eq!(
        tower.get("/api/user/bridge/preferences", &tower.admin_token)["data"]["logPayloads"],
        true
    );
}

#[test]
fn a_viewer_is_offered_nothing_to_change() {
    let (tower, dev, _) = team();
    dev.run(&["checkpoint", "save", "--phase", "01", "--task", "01.1"]).ok();
    let mut browser = Browser::at(&tower, &tower.user("auditor", "viewer"), "/");
    for link in
        ["project", "Checkpoints", "Costs", "Runs", "Bridge", "Collections", "Settings", "Alerts"]
    {
        assert_eq!(browser.follow(link).texts("form[method=post] button"), ["Sign out"], "{link}");
    }
    browser
        .open(&format!("{}/dashboard/settings/users", tower.url))
        .failed_with(403)
        .see("Not allowed");
}
