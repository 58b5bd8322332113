//! `autopilot dashboard`.

use std::os::unix::fs::PermissionsExt;

use super::team;
use crate::support::tower::HTTP;
use crate::support::{Sandbox, wait_for};

#[test]
fn it_opens_the_projects_page_signed_in() {
    let (tower, dev, token) = team();
    let landing = |link: &str| HTTP.get(link.trim()).send().unwrap().headers()["location"].clone();
    assert_eq!(landing(dev.json(&["dashboard"])["url"].as_str().unwrap()), "/");

    dev.run(&["activity", "Started"]).ok();
    for opener in ["xdg-open", "open"] {
        let script =
            dev.write(&format!("~/bin/{opener}"), "#!/bin/sh\necho \"$1\" > \"$HOME/opened\"\n");
        std::fs::set_permissions(script, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let printed = dev.with_env("PATH", dev.path("~/bin").display()).run(&["dashboard"]).ok().stdout;
    wait_for("the browser", || {
        std::fs::read_to_string(dev.path("~/opened")).ok().filter(|link| *link == printed)
    });
    let project = &tower.get("/api/projects", &token)["items"][0]["id"];
    assert_eq!(landing(&printed), format!("/projects/{}", project.as_str().unwrap()));
}

#[test]
fn it_says_why_there_is_no_link() {
    let (mut tower, dev, token) = team();
    Sandbox::new().run(&["dashboard", "--print"]).fails(7, "pass `--tower URL`");
    tower.revoke(&token);
    dev.run(&["dashboard", "--print"]).fails(4, "refused the token");
    tower.kill();
    dev.run(&["dashboard", "--print"]).fails(3, "Control Tower MCP unavailable");
}
