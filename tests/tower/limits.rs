//! Host names, origins, and requests that are too large or too slow.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::tower::Tower;

/// Sends `request` as it is, and gives all that comes back before the tower closes the connection.
fn exchange(tower: &Tower, request: &str) -> String {
    let mut stream = TcpStream::connect(tower.address()).expect("the tower listens");
    stream.set_read_timeout(Some(Duration::from_secs(60))).expect("a timeout");
    // A tower that refuses early may reset the connection under the rest of the request.
    drop(stream.write_all(request.as_bytes()));
    let mut reply = Vec::new();
    if let Err(error) = stream.read_to_end(&mut reply) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    String::from_utf8_lossy(&reply).into_owned()
}

fn post(tower: &Tower, rest: &str) -> String {
    let head = "POST /api/tokens HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer";
    exchange(tower, &format!("{head} {}\r\n{rest}", tower.admin_token))
}

#[test]
fn only_the_towers_own_names_and_origins_are_accepted() {
    let args = ["--public-url", "https://tower.example", "--allow-host", "box"];
    let tower = Tower::start_with(&Sandbox::new(), &args);
    for (host, origin, refusal) in [
        ("localhost:3000", Some("http://localhost:3000"), None),
        ("Tower.Example", Some("https://tower.example"), None),
        ("127.0.0.1:3000", Some("https://tower.example"), None),
        ("box:3000", None, None),
        ("rebound.example", Some("http://rebound.example"), Some("HOST_NOT_ALLOWED")),
        ("localhost:3000", Some("http://localhost:8080"), Some("ORIGIN_NOT_ALLOWED")),
        ("tower.example", Some("null"), Some("ORIGIN_NOT_ALLOWED")),
    ] {
        let request = tower.request("GET", "/api/me", &tower.admin_token).header("host", host);
        let request =
            origin.into_iter().fold(request, |request, origin| request.header("origin", origin));
        let reply: Value = request.send().unwrap().json().unwrap();
        assert_eq!(reply["error"]["code"], json!(refusal), "{host} from {origin:?}");
    }
    let probe = tower.request("GET", "/readyz", "").header("host", "balancer.example");
    assert_eq!(probe.send().unwrap().status(), 200);
    let (_, link) = tower.call("POST", "/api/sign-in-links", &tower.admin_token, Value::Null);
    assert!(link["url"].as_str().unwrap().starts_with("https://tower.example/sign-in/"));
}

#[test]
fn requests_past_a_limit_of_size_or_nesting_are_refused() {
    let tower = Tower::start(&Sandbox::new().capped(200));
    let over = 4 * 1024 * 1024 + 1;
    let declared = post(&tower, &format!("Content-Length: {over}\r\n\r\n"));
    assert!(
        declared.starts_with("HTTP/1.1 413") && declared.contains("4194304 bytes"),
        "{declared}"
    );
    let chunk = format!("Transfer-Encoding: chunked\r\n\r\n{over:x}\r\n{}", " ".repeat(over));
    assert!(post(&tower, &chunk).starts_with("HTTP/1.1 413"));
    assert!(
        post(&tower, &format!("X-Pad: {}\r\n\r\n", "a".repeat(64 * 1024)))
            .starts_with("HTTP/1.1 431")
    );

    let send = |body: String| {
        tower.request("POST", "/api/tokens", &tower.admin_token).body(body).send().unwrap().status()
    };
    assert_eq!(send(format!("{{\"scopes\":{}", "[".repeat(100_000))), 400);
    assert_eq!(send("[".repeat(100_000) + &"]".repeat(100_000)), 400);
    assert_eq!(send(" ".repeat(over - 3) + "{}"), 201);

    // `post` sends two of its own, and this one more.
    let headers = |count: usize| {
        post(&tower, &("X-Pad: a\r\n".repeat(count - 3) + "Connection: close\r\n\r\n"))
    };
    assert!(headers(100).starts_with("HTTP/1.1 201") && headers(101).starts_with("HTTP/1.1 431"));
    let sign_in = |bytes| {
        let head =
            "POST /sign-in HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length:";
        exchange(&tower, &format!("{head} {bytes}\r\n\r\n{}", "t".repeat(bytes)))
            .starts_with("HTTP/1.1 413")
    };
    assert_eq!([sign_in(16 * 1024), sign_in(16 * 1024 + 1)], [false, true]);
    let add = |length| {
        tower
            .call("POST", "/api/users", &tower.admin_token, json!({ "name": "u".repeat(length) }))
            .0
    };
    assert_eq!([add(64), add(65)], [201, 400]);
    let list = |limit| {
        tower.call("GET", &format!("/api/users?limit={limit}"), &tower.admin_token, Value::Null).0
    };
    assert_eq!([list(1000), list(1001)], [200, 400]);
}

#[test]
fn a_client_that_stalls_is_cut_off() {
    let sandbox = Sandbox::new().with_env("AUTOPILOT_TOWER_CLIENT_TIMEOUT_SECONDS", 1);
    let tower = Tower::start(&sandbox);
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(exchange(&tower, ""), ""));
        scope.spawn(|| assert_eq!(exchange(&tower, "GET /healthz HTTP/1.1\r\nHost: loc"), ""));
        assert!(post(&tower, "Content-Length: 100\r\n\r\n{").starts_with("HTTP/1.1 408"));
    });
}

/// Sends `start`, and then one byte a second. Gives what comes back, which must be before the 30th byte.
fn trickle(tower: &Tower, start: &str) -> String {
    let mut stream = TcpStream::connect(tower.address()).expect("the tower listens");
    stream.set_read_timeout(Some(Duration::from_secs(1))).expect("a timeout");
    stream.write_all(start.as_bytes()).expect("the tower reads");
    let mut reply = [0; 12];
    let read = (0..30).find_map(|_| match stream.read(&mut reply) {
        Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {
            stream.write_all(b" ").err().map(|_| 0)
        }
        read => Some(read.unwrap_or(0)),
    });
    String::from_utf8_lossy(&reply[..read.expect("the client is cut off")]).into_owned()
}

#[test]
fn a_client_that_sends_a_byte_a_second_is_cut_off() {
    let sandbox = Sandbox::new().capped(200).with_env("AUTOPILOT_TOWER_CLIENT_TIMEOUT_SECONDS", 3);
    let tower = &Tower::start(&sandbox);
    std::thread::scope(|scope| {
        for path in ["/mcp", "/api/tokens", "/sign-in"] {
            let token = &tower.admin_token;
            let head = format!(
                "POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
            );
            let (header, body) =
                (head.clone() + "X-Slow: a", head + "Content-Length: 1000\r\n\r\n");
            scope.spawn(move || assert_eq!(trickle(tower, &header), ""));
            scope.spawn(move || assert_eq!(trickle(tower, &body), "HTTP/1.1 408"));
        }
        tower.get("/api/me", &tower.admin_token);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_client_that_reads_no_replies_is_cut_off() {
    let sandbox = Sandbox::new().with_env("AUTOPILOT_TOWER_CLIENT_TIMEOUT_SECONDS", 1);
    let tower = Tower::start(&sandbox);
    let head = "GET /api/openapi.json HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer";
    let mut stream = TcpStream::connect(tower.address()).unwrap();
    let request = format!("{head} {}\r\n\r\n", tower.admin_token);
    stream.write_all(request.repeat(300).as_bytes()).unwrap();
    stream.read_exact(&mut [0]).unwrap();
    crate::support::wait_for("the cut", || (super::connections(&tower) == 1).then_some(()));
}
