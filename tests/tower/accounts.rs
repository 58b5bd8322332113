//! Users and tokens, by `autopilot admin` and over REST.

use serde_json::{Value, json};

use crate::support::postgres::Postgres;
use crate::support::tower::Tower;
use crate::support::{Sandbox, wait_for};

/// The reason that `tower` gives, once it refuses `token`.
fn refusal(tower: &Tower, token: &str) -> String {
    wait_for("the token to be refused", || {
        let (status, reply) = tower.call("GET", "/api/me", token, Value::Null);
        (status == 401).then(|| reply["error"]["message"].as_str().expect("a reason").to_owned())
    })
}

fn changes_reach_every_replica(args: &[&str]) {
    let sandbox = Sandbox::new();
    let replicas = [Tower::start_with(&sandbox, args), Tower::start_with(&sandbox, args)];
    let (first, admin) = (&replicas[0], &*replicas[0].admin_token);
    let (kept, revoked) = (first.user("dev", "member"), first.token("dev", &[]));
    for tower in &replicas {
        assert_eq!(tower.get("/api/me", &revoked)["scopes"], json!(["state:read", "state:write"]));
        assert_eq!(tower.get("/api/me", &kept)["role"], "member");
    }

    first.revoke(&revoked);
    first.admin(&["user", "role", "dev", "viewer"]).ok();
    for tower in &replicas {
        assert_eq!(refusal(tower, &revoked), "the token was revoked");
        let narrow = json!(["state:read", "collection:read", "metrics:read"]);
        wait_for("the new role", || {
            (tower.get("/api/me", &kept)["scopes"] == narrow).then_some(())
        });
    }

    assert_eq!(first.call("PATCH", "/api/users/dev", admin, json!({ "disabled": true })).0, 200);
    assert_eq!(first.call("GET", "/api/me", &kept, Value::Null).0, 401);
    assert_eq!(refusal(&replicas[1], &kept), "the user `dev` is disabled");
    first.admin(&["token", "create", "dev"]).fails(1, "`dev` is disabled");
    first.admin(&["user", "enable", "dev"]).ok();
    assert_eq!(refusal(first, &kept), "the token was revoked");
    first.admin(&["user", "role", "admin", "member"]).fails(1, "`admin` is the last admin");

    let audit = first.get("/api/audit?limit=6", admin);
    let entries = audit["items"].as_array().expect("a page").iter().rev();
    assert_eq!(
        entries.map(|entry| json!([entry["actor"], entry["action"]])).collect::<Value>(),
        json!([
            [null, "token.create"],
            [null, "token.create"],
            [null, "token.revoke"],
            [null, "user.role"],
            ["admin", "user.disable"],
            [null, "user.enable"],
        ])
    );
}

#[test]
fn changes_reach_every_tower_on_sqlite() {
    changes_reach_every_replica(&[]);
}

#[test]
fn changes_reach_every_replica_on_postgres_without_redis() {
    let postgres = Postgres::start();
    changes_reach_every_replica(&["--database", &postgres.url]);
}

#[test]
fn a_token_expires_while_it_is_in_use() {
    let tower = Tower::start(&Sandbox::new());
    let made = tower.admin(&["token", "create", "admin", "--expires", "2s", "--name", "ci"]).json();
    assert!(refusal(&tower, made["token"].as_str().unwrap()).starts_with("the token expired at 2"));
    let listed = &tower.get("/api/tokens", &tower.admin_token)["items"][1];
    assert_eq!((&listed["name"], &listed["status"]), (&json!("ci"), &json!("expired")));
}

#[test]
fn an_open_stream_ends_with_its_token_its_role_or_the_tower() {
    let mut tower = Tower::start(&Sandbox::new());
    let open = |user| {
        let token = tower.user(user, "member");
        let request = tower.request("GET", &format!("/api/mcp/{user}/all/http"), &token);
        let stream = request.header("accept", "text/event-stream").send().unwrap();
        assert_eq!(stream.headers()["content-type"], "text/event-stream");
        (token, stream)
    };
    let [(token, revoked), (_, demoted), (_, kept)] = ["dev", "lead", "ops"].map(open);
    tower.revoke(&token);
    revoked.text().unwrap();
    tower.admin(&["user", "role", "lead", "viewer"]).ok();
    demoted.text().unwrap();

    // The stream that is left, and the request that asks.
    wait_for("one stream to be left", || (super::connections(&tower) == 2).then_some(()));
    tower.stop();
    kept.text().unwrap();
    assert!(!tower.logs().contains("cutting off"), "a stream held the tower up");
}

#[test]
fn a_token_never_makes_one_wider_or_longer_lived_than_itself() {
    let tower = Tower::start(&Sandbox::new());
    tower.user("dev", "member");
    let own = ["token", "create", "dev", "--scope", "token:manage,state", "--expires", "1d"];
    let own = tower.admin(&own).json();
    let create = |body| tower.call("POST", "/api/tokens", own["token"].as_str().unwrap(), body);

    let (status, made) = create(json!({ "scopes": ["state:read"] }));
    assert_eq!((status, &made["expires_at"]), (201, &own["expires_at"]));
    assert_eq!(
        tower.get("/api/me", made["token"].as_str().unwrap())["scopes"],
        json!(["state:read"])
    );
    for wider in [
        json!({ "scopes": ["mcp:execute"] }),
        json!({ "scopes": ["admin"] }),
        json!({ "expires": "2d" }),
        json!({ "user": "admin" }),
    ] {
        assert_eq!(create(wider.clone()).0, 403, "{wider}");
    }

    let narrow_admin = tower.token("admin", &["admin", "state:read"]);
    let (_, added) = tower.call("POST", "/api/users", &narrow_admin, json!({ "name": "lead" }));
    assert_eq!(added["scopes"], json!(["state:read"]));
}

#[test]
fn a_member_sees_and_revokes_only_their_own_tokens() {
    let tower = Tower::start(&Sandbox::new());
    let dev = tower.user("dev", "member");
    let listed = tower.get("/api/tokens", &dev);
    assert_eq!(super::column(&listed["items"], "user"), json!(["dev"]));
    assert!(!listed.to_string().contains(&dev));
    assert_eq!(tower.call("GET", "/api/tokens?user=admin", &dev, Value::Null).0, 403);

    let revoke = |token| {
        let path =
            format!("/api/tokens/{}", tower.get("/api/me", token)["token_id"].as_str().unwrap());
        let status = tower.call("DELETE", &path, &dev, Value::Null).0;
        (status, tower.call("GET", "/api/me", token, Value::Null).0)
    };
    assert_eq!(revoke(&tower.admin_token), (404, 200));
    assert_eq!(revoke(&dev), (200, 401));
}

#[test]
fn guessing_is_throttled_and_good_tokens_still_work() {
    let tower = Tower::start(&Sandbox::new());
    let guess = || tower.request("GET", "/api/me", "apt_guess").send().unwrap();
    assert_eq!(guess().status(), 401);
    let throttled = wait_for("throttling", || Some(guess()).filter(|reply| reply.status() == 429));
    assert!(throttled.headers().contains_key("retry-after"));
    assert_eq!(tower.get("/api/me", &tower.user("dev", "member"))["user"], "dev");
    tower.client(&Sandbox::new(), "apt_guess").run(&["log"]).fails(4, "refused the token");
}

#[test]
fn admin_prints_the_token_alone_on_stdout() {
    let sandbox = Sandbox::new();
    let added = sandbox.run(&["admin", "user", "add", "Lead", "--role", "admin"]);
    let added = added.fails(0, "A token for lead (admin)");
    let listed = sandbox.run(&["admin", "token", "list"]).ok().stdout;
    assert!(added.stdout.starts_with("apt_") && added.stdout.lines().count() == 1, "{added}");
    assert!(
        listed.contains(added.stdout.get(..10).unwrap()) && !listed.contains(added.stdout.trim())
    );
}

#[test]
fn bad_input_to_admin_names_the_cause_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let admin = |args: &[&str]| sandbox.run(&[&["admin"], args].concat());
    admin(&["user", "list"]).fails(7, "there is no tower's database at");
    admin(&["user", "add", "auditor", "--role", "viewer"]).ok();
    let before = sandbox.json(&["admin", "audit"]);

    admin(&["user", "add", "Auditor"]).fails(1, "there is a user `auditor` already");
    admin(&["user", "add", "../dev"]).fails(2, "is not a user's name");
    admin(&["user", "add", "dev", "--role", "owner"]).fails(2, "use admin, member or viewer");
    admin(&["token", "create", "nobody"]).fails(1, "no user `nobody`");
    admin(&["token", "create", "auditor", "--scope", "root"]).fails(2, "`root` is not a scope");
    admin(&["token", "create", "auditor", "--scope", "state"])
        .fails(2, "doesn't allow `state:write`");
    admin(&["token", "create", "auditor", "--expires", "2020-01-01"])
        .fails(2, "not a time to come");
    admin(&["token", "revoke", "apt_unknown"]).fails(1, "no such token");
    assert_eq!(sandbox.json(&["admin", "audit"]), before);
}
