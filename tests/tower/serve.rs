//! Starting, stopping and watching a tower.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::postgres::Postgres;
use crate::support::tower::Tower;
use crate::support::{Sandbox, wait_for};

/// What a new tower prints when it starts.
fn announcement(sandbox: &Sandbox, args: &[&str]) -> Vec<String> {
    let mut serve = sandbox.command(&[&["serve", "--listen", "127.0.0.1:0"], args].concat());
    let mut serve = serve.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("it starts");
    let lines =
        BufReader::new(serve.stdout.take().expect("a pipe")).lines().take(8).flatten().collect();
    serve.kill().and_then(|()| serve.wait()).expect("it ends");
    lines
}

#[test]
fn the_admin_command_that_serve_prints_finds_its_database_and_has_no_password() {
    let (sandbox, postgres) = (Sandbox::new(), Postgres::start());
    let (config, database) = (sandbox.write("tower.toml", ""), sandbox.path("new one.db"));
    let (config, database) = (config.display(), database.display().to_string());
    assert_eq!(
        announcement(&sandbox, &["--database", "new one.db", "--config", "tower.toml"])[7],
        format!("  autopilot admin user add NAME --database '{database}' --config {config}")
    );
    let add = ["admin", "user", "add", "dev", "--database", &database];
    sandbox.run(&add).fails(0, &format!("Database: {database}\n"));
    sandbox.run(&add).fails(1, "`autopilot admin token create dev --scope all`");
    sandbox.run(&["admin", "backup", "tower.backup", "--database", &database]).ok();
    sandbox.run(&["admin", "restore", "tower.backup"]).fails(0, "tokens revoked");

    let mut url = url::Url::parse(&postgres.url).unwrap();
    let password = url.password().unwrap_or("canary-12").to_owned();
    url.set_password(Some(&password)).unwrap();
    let given = format!("{url}?password={password}&sslmode=disable");
    url.set_password(None).unwrap();
    assert_eq!(
        announcement(&sandbox, &["--database", &given])[7],
        format!("  autopilot admin user add NAME --database '{url}?sslmode=disable'")
    );
}

#[test]
fn serve_needs_no_set_up_and_says_how_to_get_in() {
    let sandbox = Sandbox::new();
    let lines = announcement(&sandbox, &[]);
    assert_eq!(lines[7], "  autopilot admin user add NAME");
    let url = lines[0].strip_prefix("Control Tower at ").unwrap();
    assert!(url.starts_with("http://127.0.0.1:") && !url.ends_with(":0"), "{url}");
    assert_eq!(lines[1], format!("Database: {}", sandbox.path("~/autopilot/tower.db").display()));
    assert!(lines[4].starts_with(&format!("  {url}/sign-in/apl_")), "{lines:?}");
    assert_eq!(sandbox.json(&["admin", "user", "list"])["users"][0]["role"], "admin");
}

#[test]
fn the_first_link_is_offered_only_until_an_admin_has_come_in() {
    let sandbox = Sandbox::new();
    let mut first = Tower::start(&sandbox);
    first.stop();
    let second = Tower::start(&sandbox);
    assert!(second.started["sign_in_url"].is_string());

    second.get("/api/me", &second.admin_token);
    wait_for("the use to be recorded", || {
        second.admin(&["token", "list"]).json()["tokens"][1]["last_used_at"].as_str().map(drop)
    });
    assert_eq!(Tower::start(&sandbox).started["sign_in_url"], Value::Null);
}

#[test]
fn a_taken_port_is_named() {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    let cause = format!("can't listen on {}", tower.address());
    sandbox.run(&["serve", "--listen", tower.address()]).fails(1, &cause);
}

#[test]
fn sigterm_lets_a_request_under_way_finish() {
    let sandbox = Sandbox::new();
    let mut tower = Tower::start(&sandbox);
    let _idle = TcpStream::connect(tower.address()).unwrap();
    let mut busy = TcpStream::connect(tower.address()).unwrap();
    let body = json!({ "name": "late" }).to_string();
    let (token, length) = (&tower.admin_token, body.len());
    write!(
        busy,
        "POST /api/users HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\
         Expect: 100-continue\r\nContent-Length: {length}\r\n\r\n"
    )
    .unwrap();
    busy.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();

    tower.terminate();
    wait_for("draining", || tower.logs().contains("draining").then_some(()));
    busy.write_all(body.as_bytes()).unwrap();
    let reply = std::io::read_to_string(busy).unwrap();
    assert!(reply.starts_with("HTTP/1.1 201"), "{reply}");
    tower.wait();
    assert!(!tower.logs().contains("cutting off"), "an idle connection held the tower up");
    assert_eq!(tower.admin(&["user", "list"]).json()["users"][1]["name"], "late");
}

#[test]
fn a_database_that_is_down_is_reported_as_that_and_the_tower_recovers() {
    let (sandbox, mut postgres) = (Sandbox::new(), Postgres::start());
    let tower = Tower::start_with(&sandbox, &["--database", &postgres.url]);
    let (used, unused) = (tower.user("dev", "member"), tower.token("dev", &[]));
    tower.get("/api/me", &used);
    let get = |path, token| tower.call("GET", path, token, Value::Null);

    postgres.stop();
    wait_for("the remembered token to need the database", || {
        let (status, reply) = get("/api/me", &used);
        assert!(status == 200 || status == 503, "{reply}");
        (status == 503).then_some(())
    });
    let (status, reply) = get("/api/projects", &unused);
    assert_eq!((status, &reply["error"]["code"]), (503, &json!("DATABASE_ERROR")));
    assert_eq!((get("/healthz", "").0, get("/readyz", "").0), (200, 503));

    postgres.restart();
    wait_for("recovery", || {
        (get("/readyz", "").0 == 200 && get("/api/me", &used).0 == 200).then_some(())
    });
    let shown = format!("{}{}{reply}", tower.logs(), tower.started);
    assert!(!shown.contains(Postgres::PASSWORD), "{shown}");
}

#[test]
fn metrics_count_requests_by_route_and_status() {
    let tower = Tower::start(&Sandbox::new());
    for token in [&*tower.admin_token, &tower.admin_token, ""] {
        tower.call("GET", "/api/projects/nonsense", token, Value::Null);
    }
    let scraper = tower.token("admin", &["metrics:read"]);
    let metrics = tower.request("GET", "/metrics", &scraper).send().unwrap().text().unwrap();
    for (status, count) in [(400, 2), (401, 1)] {
        let labels = format!(r#"method="GET",route="/api/projects/{{id}}",status="{status}""#);
        let line = format!("autopilot_http_request_duration_seconds_count{{{labels}}} {count}\n");
        assert!(metrics.contains(&line), "{metrics}");
    }
    assert!(metrics.ends_with("# EOF\n"));
}

#[test]
fn the_log_can_be_json_and_no_secret_reaches_it_or_the_database() {
    let sandbox = Sandbox::new().with_env("AUTOPILOT_LOG", "trace");
    let mut tower = Tower::start_with(&sandbox, &["--log-format", "json"]);
    let link = tower.started["sign_in_url"].as_str().unwrap().replace(&tower.url, "");
    let cookie = super::sessions::cookie(&tower.request("GET", &link, "").send().unwrap());
    tower.get("/api/me", &tower.admin_token);
    assert_eq!(tower.call("GET", "/api/me", "canary-61", Value::Null).0, 401);
    tower.stop();

    let lines: Vec<Value> =
        tower.logs().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["route"] == "/sign-in/{code}" && line["status"] == 303));
    let mut kept = tower.logs();
    for file in std::fs::read_dir(sandbox.path("~/autopilot")).unwrap() {
        kept += &String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap());
    }
    let after = |text: &str, mark| text.rsplit_once(mark).unwrap().1.to_owned();
    for secret in [&tower.admin_token, &after(&link, '/'), &after(&cookie, '='), "canary-61"] {
        assert!(!kept.contains(secret), "{secret} was kept");
    }
}

#[test]
fn tls_comes_from_certificate_files() {
    let sandbox = Sandbox::new();
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    sandbox.write("tower.pem", own.cert.pem());
    sandbox.write("tower.key", own.signing_key.serialize_pem());
    sandbox.write("other.key", rcgen::KeyPair::generate().unwrap().serialize_pem());
    let serve = |cert, key| {
        sandbox.run(&["serve", "--listen", "127.0.0.1:0", "--tls-cert", cert, "--tls-key", key])
    };
    serve("tower.pem", "other.key").fails(7, "it doesn't go with tower.pem");
    serve("tower.key", "tower.pem").fails(7, "tower.key for TLS: it holds no certificate");

    let tower = Tower::start_with(&sandbox, &["--tls-cert", "tower.pem", "--tls-key", "tower.key"]);
    assert!(tower.url.starts_with("https://"));
    let client = reqwest::blocking::Client::builder()
        .no_proxy()
        .tls_certs_only([reqwest::Certificate::from_der(own.cert.der()).unwrap()])
        .redirect(reqwest::redirect::Policy::none());
    let signed_in =
        client.build().unwrap().get(tower.started["sign_in_url"].as_str().unwrap()).send();
    assert!(signed_in.unwrap().headers()["set-cookie"].to_str().unwrap().contains("; Secure"));
}
