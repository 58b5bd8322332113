//! Our bridge against a tower that isn't ours, which speaks only plain polling.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use serde_json::{Value, json};

use super::laptop::Laptop;
use super::stand_in::{text_result, tools};
use crate::support::{Sandbox, wait_for};

const KEY: &str = "tpmjs_sk_0123456789abcdefghijklmnopqrstuvwxyzABCDEFG";

#[derive(Default)]
struct Record {
    registration: Option<Value>,
    queue: Vec<Value>,
    results: Vec<Value>,
    /// Statuses with which to refuse the next results.
    refusals: Vec<StatusCode>,
    disconnected: bool,
    /// Requests that the protocol doesn't have, other than a POST of an unknown type.
    strange: Vec<String>,
}

struct PlainTower {
    url: String,
    record: Arc<Mutex<Record>>,
    _runtime: tokio::runtime::Runtime,
}

impl PlainTower {
    fn start() -> Self {
        let runtime = tokio::runtime::Runtime::new().expect("a runtime");
        let listener =
            runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("a port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let record = Arc::<Mutex<Record>>::default();
        let app = axum::Router::new().route("/api/bridge", axum::routing::any(answer));
        runtime.spawn(axum::serve(listener, app.with_state(record.clone())).into_future());
        Self { url, record, _runtime: runtime }
    }

    fn laptop(&self) -> Laptop {
        Laptop::new(Sandbox::new(), &["--url", &self.url, "--token", KEY])
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().expect("no panic")
    }

    /// Queues a call to the server `notes`. `more` is added to it.
    fn queue(&self, id: &str, tool: &str, more: Value) {
        let mut call = json!({
            "callId": id, "serverId": "notes", "toolName": tool, "args": { "text": id }, "timestamp": 1,
        });
        for (key, value) in more.as_object().into_iter().flatten() {
            call[key] = value.clone();
        }
        self.record().queue.push(call);
    }

    fn result(&self, id: &str) -> Value {
        wait_for(id, || self.record().results.iter().find(|it| it["callId"] == id).cloned())
    }

    fn wait_for_tools(&self, count: usize) -> Value {
        let lists = |it: &Value| it["tools"].as_array().is_some_and(|tools| tools.len() == count);
        wait_for("a registration", || self.record().registration.clone().filter(lists))
    }
}

async fn answer(
    State(record): State<Arc<Mutex<Record>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, Json<Value>) {
    let refuse = |status, error| (status, Json(json!({ "error": error })));
    let mut record = record.lock().expect("no panic");
    if headers.get("authorization").is_none_or(|key| *key != format!("Bearer {KEY}")) {
        return refuse(StatusCode::UNAUTHORIZED, "Unauthorized");
    }
    let early = method != Method::POST && record.registration.is_none();
    if early || uri.query().is_some() || headers.contains_key("upgrade") {
        record.strange.push(format!("{method} {uri}"));
    }
    let body: Value = serde_json::from_str(&body).unwrap_or_default();
    let mut reply = json!({ "success": true });
    match (method.as_str(), body["type"].as_str()) {
        ("GET", _) => reply["calls"] = std::mem::take(&mut record.queue).into(),
        ("DELETE", _) => record.disconnected = true,
        (_, Some("register")) => record.registration = Some(body),
        (_, Some("heartbeat")) => {}
        (_, Some("tool_result")) => match record.refusals.pop() {
            Some(status) => return refuse(status, "No"),
            None => record.results.push(body),
        },
        _ => return refuse(StatusCode::BAD_REQUEST, "Invalid type"),
    }
    (StatusCode::OK, Json(reply))
}

#[test]
fn a_plain_tower_gets_the_plain_protocol() {
    let tower = PlainTower::start();
    let mut laptop = tower.laptop();
    let server = laptop.serve("notes", &["echo", "wait"]);
    laptop.start();
    let registration = tower.wait_for_tools(2);
    assert_eq!(
        registration["tools"][0],
        json!({ "serverId": "notes", "serverName": "notes", "name": "echo", "inputSchema": { "type": "object" } })
    );
    assert_eq!(registration["clientOS"], "linux");
    assert_eq!(laptop.status()["transport"], "plain");

    tower.queue("slow", "wait", json!({}));
    tower.queue("quick", "echo", json!({}));
    let expected =
        json!({ "type": "tool_result", "callId": "quick", "result": text_result("quick") });
    assert_eq!(tower.result("quick"), expected);
    server.next_call().fail(json!({ "code": -32603, "message": "broken" }));
    let error = tower.result("slow")["error"].take();
    assert_eq!((&error["code"], &error["message"]), (&json!("EXECUTION_FAILED"), &json!("broken")));

    server.set_tools(tools(&["echo"]));
    tower.wait_for_tools(1);
    laptop.stop();
    assert!(tower.record().disconnected);
    assert_eq!(tower.record().strange, [""; 0]);
}

#[test]
fn a_result_is_retried_and_a_repeated_call_is_not_run() {
    let tower = PlainTower::start();
    let mut laptop = tower.laptop();
    let server = laptop.serve("notes", &["echo"]);
    laptop.start();
    tower.record().refusals = vec![StatusCode::INTERNAL_SERVER_ERROR; 2];
    tower.queue("first", "echo", json!({}));
    assert_eq!(tower.result("first")["result"], text_result("first"));

    tower.queue("first", "echo", json!({}));
    tower.queue("second", "echo", json!({}));
    tower.result("second");
    assert_eq!(server.received("tools/call").len(), 2);
}

#[test]
fn a_result_that_the_tower_will_not_take_becomes_an_error() {
    let tower = PlainTower::start();
    let mut laptop = tower.laptop();
    laptop.serve("notes", &["echo"]);
    laptop.start();
    tower.record().refusals = vec![StatusCode::PAYLOAD_TOO_LARGE];
    tower.queue("large", "echo", json!({ "args": { "text": "x".repeat(10_000) } }));
    let error = tower.result("large")["error"]["message"].to_string();
    assert!(error.contains("the tool ran") && error.contains("413"), "{error}");
}

#[test]
fn the_laptop_refuses_what_it_has_not_granted_whatever_the_tower_sends() {
    let tower = PlainTower::start();
    let mut laptop = tower.laptop();
    let server = laptop.serve("notes", &["echo", "erase"]);
    laptop.sandbox.run(&["bridge", "grant", "lead", "notes", "echo"]).ok();
    laptop.start();
    let code = |id, tool, more| {
        tower.queue(id, tool, more);
        tower.result(id)["error"]["code"].take()
    };
    assert_eq!(code("granted", "echo", json!({ "caller": "lead" })), Value::Null);
    assert_eq!(code("other tool", "erase", json!({ "caller": "lead" })), "NOT_GRANTED");
    assert_eq!(code("other user", "echo", json!({ "caller": "guest" })), "NOT_GRANTED");
    assert_eq!(code("no tool", "unlisted", json!({})), "UNAVAILABLE");
    assert_eq!(code("no server", "echo", json!({ "serverId": "sh" })), "UNAVAILABLE");
    laptop.sandbox.write(super::laptop::CONFIG, "{");
    assert_eq!(code("broken config", "echo", json!({ "caller": "lead" })), "NOT_GRANTED");
    assert_eq!(server.received("tools/call").len(), 1);
}

#[test]
fn a_plain_tower_takes_a_login_and_refuses_a_wrong_key_or_websocket() {
    let (tower, machine) = (PlainTower::start(), Sandbox::new());
    machine
        .run(&["bridge", "start", "--url", &tower.url, "--token", "wrong"])
        .fails(4, "Unauthorized");
    machine.run_with(&["bridge", "login", &tower.url], KEY).ok();
    machine.run(&["bridge", "start", "--transport", "ws"]).fails(7, "only plain polling");
    machine.run(&["bridge", "logout"]).ok();
    machine.run(&["bridge", "start"]).fails(7, "no tower is set");
}
