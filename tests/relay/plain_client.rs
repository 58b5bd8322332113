//! A stand-in for a client that speaks only the plain polling protocol, and for any other user of JSON routes.

use serde_json::{Value, json};

use crate::bridge::rig::{Rig, Setup, on_sqlite};
use crate::support::tower::HTTP;
use crate::support::wait_for;

/// For tests in which neither the transport nor the database matters.
pub(super) const SIMPLE: Setup = Setup { transport: "ws", deploy: on_sqlite };

#[derive(Clone)]
pub(super) struct PlainClient {
    pub(super) url: String,
    pub(super) token: String,
}

impl PlainClient {
    pub(super) fn new(rig: &Rig, token: &str) -> Self {
        Self { url: rig.deployment.laptop_url.clone(), token: token.into() }
    }

    /// A client of `dev` that has registered these tools of the server `notes`.
    #[track_caller]
    pub(super) fn registered(rig: &Rig, tools: &[&str]) -> Self {
        let client = Self::new(rig, &rig.token);
        client.register(tools);
        client
    }

    #[track_caller]
    pub(super) fn send(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let request =
            HTTP.request(method.parse().expect("a method"), format!("{}{path}", self.url));
        let request = if body.is_null() { request } else { request.json(&body) };
        let response = request.bearer_auth(&self.token).send().expect("an answer");
        (response.status().as_u16(), response.json().expect("JSON"))
    }

    /// The `data` of a request that must succeed.
    #[track_caller]
    pub(super) fn data(&self, method: &str, path: &str, body: Value) -> Value {
        let (status, mut reply) = self.send(method, path, body);
        assert!(status < 300 && reply["success"] == true, "{method} {path}: {status} {reply}");
        reply["data"].take()
    }

    #[track_caller]
    pub(super) fn get(&self, path: &str) -> Value {
        self.data("GET", path, Value::Null)
    }

    #[track_caller]
    pub(super) fn post(&self, message: Value) -> Value {
        let (status, reply) = self.send("POST", "/api/bridge", message);
        assert_eq!(status, 200, "{reply}");
        reply
    }

    #[track_caller]
    pub(super) fn register(&self, tools: &[&str]) -> Value {
        let tool = |name| {
            json!({
                "serverId": "notes", "serverName": "My notes", "name": name, "description": "Find a note",
                "inputSchema": { "type": "object", "properties": { "q": { "type": "string" } } },
            })
        };
        let tools: Vec<_> = tools.iter().map(tool).collect();
        self.post(json!({ "type": "register", "clientVersion": "0.1.0", "clientOS": "linux", "tools": tools }))
    }

    #[track_caller]
    pub(super) fn poll(&self) -> Vec<Value> {
        let (status, reply) = self.send("GET", "/api/bridge", Value::Null);
        assert_eq!((status, &reply["success"]), (200, &json!(true)), "{reply}");
        reply["calls"].as_array().expect("calls").clone()
    }

    /// Polls until there is a call, which must come alone.
    #[track_caller]
    pub(super) fn next_call(&self) -> Value {
        let calls = wait_for("a call", || Some(self.poll()).filter(|calls| !calls.is_empty()));
        <[Value; 1]>::try_from(calls).expect("one call")[0].take()
    }

    #[track_caller]
    pub(super) fn answer(&self, call: &Value, text: &str) {
        let result = json!({ "content": [{ "type": "text", "text": text }], "isError": false });
        self.post(json!({ "type": "tool_result", "callId": call["callId"], "result": result }));
    }

    #[track_caller]
    pub(super) fn leave(&self) {
        assert_eq!(
            self.send("DELETE", "/api/bridge", Value::Null),
            (200, json!({ "success": true }))
        );
    }
}

/// One field of each item in a list.
#[track_caller]
pub(super) fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array()
        .expect("a list")
        .iter()
        .map(|item| item[field].as_str().unwrap_or("null"))
        .collect()
}

#[track_caller]
pub(super) fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in: {text}");
}
