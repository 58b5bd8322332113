//! Signing a browser in and out.

use reqwest::blocking::{RequestBuilder, Response};
use serde_json::{Value, json};

use crate::support::tower::{HTTP, Tower};
use crate::support::{Sandbox, wait_for};

/// The cookie that a reply sets, as a browser sends it back.
pub(super) fn cookie(reply: &Response) -> String {
    let line = reply.headers()["set-cookie"].to_str().expect("a cookie is text");
    assert!(line.contains("; HttpOnly") && line.contains("; SameSite=Lax"), "{line}");
    line.split(';').next().expect("a name and a value").to_owned()
}

fn send(request: RequestBuilder) -> Response {
    request.send().expect("the tower answers")
}

fn with_cookie(tower: &Tower, method: &str, path: &str, cookie: &str) -> RequestBuilder {
    tower.request(method, path, "").header("cookie", format!("theme=dark; {cookie}"))
}

fn form(request: RequestBuilder, fields: String) -> Response {
    send(request.header("content-type", "application/x-www-form-urlencoded").body(fields))
}

fn sign_in(tower: &Tower, token: &str, next: &str) -> Response {
    form(tower.request("POST", "/sign-in", ""), format!("token={token}&next={next}"))
}

#[test]
fn a_link_signs_in_one_visitor_and_the_session_holds_on_every_replica() {
    let sandbox = Sandbox::new();
    let (tower, replica) = (Tower::start(&sandbox), Tower::start(&sandbox));
    let link = tower.started["sign_in_url"].as_str().unwrap();
    assert_eq!(send(HTTP.head(link)).status(), 204);

    let mut visits: Vec<_> = std::thread::scope(|scope| {
        let links = [link.to_owned(), link.replace(&tower.url, &replica.url)];
        let visit = |link: &String| {
            let request = HTTP.get(link);
            scope.spawn(|| send(request))
        };
        let visits: Vec<_> = links.iter().cycle().take(6).map(visit).collect();
        visits.into_iter().map(|visit| visit.join().unwrap()).collect()
    });
    visits.sort_by_key(Response::status);
    assert_eq!(
        visits.iter().map(Response::status).collect::<Vec<_>>(),
        [303, 401, 401, 401, 401, 401]
    );
    for tower in [&tower, &replica] {
        let me = send(with_cookie(tower, "GET", "/api/me", &cookie(&visits[0])));
        assert_eq!(me.json::<Value>().unwrap()["user"], "admin");
    }
    assert!(visits.pop().unwrap().text().unwrap().contains("link has been used"));
}

#[test]
fn a_link_made_over_rest_lands_on_its_page_and_ends_with_its_token() {
    let tower = Tower::start(&Sandbox::new());
    let token = tower.token("admin", &["state:read"]);
    let link = |next| tower.call("POST", "/api/sign-in-links", &token, json!({ "next": next }));
    assert_eq!(link("//elsewhere.example").0, 400);

    let landed = send(HTTP.get(link("/costs?by=day&since=7d").1["url"].as_str().unwrap()));
    assert_eq!(landed.headers()["location"], "/costs?by=day&since=7d");
    let me = || send(with_cookie(&tower, "GET", "/api/me", &cookie(&landed)));
    assert_eq!(me().json::<Value>().unwrap()["scopes"], json!(["state:read"]));

    let unused = link("/").1;
    tower.revoke(&token);
    wait_for("the session to end", || (me().status() == 401).then_some(()));
    assert_eq!(send(HTTP.get(unused["url"].as_str().unwrap())).status(), 401);
}

#[test]
fn a_browser_is_sent_to_sign_in_and_then_back_but_never_to_another_site() {
    let tower = Tower::start(&Sandbox::new());
    let asked = send(tower.request("GET", "/?tab=1", "").header("accept", "text/html"));
    assert_eq!(asked.headers()["location"], "/sign-in?next=%2F%3Ftab%3D1");
    let page = send(tower.request("GET", "/sign-in?next=/%22%3E%3Cscript%3E", ""));
    assert!(page.headers()["content-security-policy"].to_str().unwrap().contains("default-src"));
    assert!(!page.text().unwrap().contains("\"><script>"));

    for (next, landing) in [
        ("/?tab=1", "/?tab=1"),
        ("//a.example", "/"),
        ("/%5Ca.example", "/"),
        ("/%09/a.example", "/"),
    ] {
        assert_eq!(sign_in(&tower, &tower.admin_token, next).headers()["location"], landing);
    }
    assert_eq!(sign_in(&tower, "apt_wrong", "/").status(), 401);
    assert_eq!(sign_in(&tower, &tower.token("admin", &["bridge:connect"]), "/").status(), 403);
}

#[test]
fn a_session_changes_nothing_without_its_csrf_token() {
    let tower = Tower::start(&Sandbox::new());
    let [own, other] = [(); 2].map(|()| cookie(&sign_in(&tower, &tower.admin_token, "/")));
    let me = |cookie| send(with_cookie(&tower, "GET", "/api/me", cookie));
    let csrf =
        |cookie| me(cookie).json::<Value>().unwrap()["csrf_token"].as_str().unwrap().to_owned();
    let create = || with_cookie(&tower, "POST", "/api/tokens", &own);
    assert_eq!(send(create()).status(), 403);
    assert_eq!(send(create().header("x-csrf-token", csrf(&other))).status(), 403);
    assert_eq!(send(create().header("x-csrf-token", csrf(&own))).status(), 201);

    let as_token = own.split_once('=').unwrap().1;
    assert_eq!(tower.call("POST", "/api/tokens", as_token, Value::Null).0, 401);

    let out = form(with_cookie(&tower, "POST", "/sign-out", &own), format!("csrf={}", csrf(&own)));
    assert_eq!(cookie(&out), "autopilot_session=");
    assert_eq!([me(&own).status(), me(&other).status()], [401, 200]);
}
