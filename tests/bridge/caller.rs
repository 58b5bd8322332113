//! An MCP client over HTTP that hides nothing of what it is sent.

use std::fmt::Display;
use std::io::{BufRead, BufReader};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use reqwest::blocking::{RequestBuilder, Response};
use serde_json::{Value, json};

use crate::support::tower::HTTP;
use crate::support::wait_for;

/// One session with a collection's endpoint.
#[derive(Debug, Clone)]
pub(crate) struct Caller {
    pub(crate) url: String,
    pub(crate) token: String,
    pub(crate) session: Option<String>,
    /// The result of `initialize`.
    pub(crate) initialized: Value,
}

/// The messages of a reply or a stream, as they arrive.
pub(crate) struct Messages(Receiver<String>);

impl Messages {
    fn of(request: RequestBuilder) -> Self {
        Self::read(|| request.send().ok())
    }

    fn read(response: impl FnOnce() -> Option<Response> + Send + 'static) -> Self {
        let (sender, receiver) = channel();
        std::thread::spawn(move || {
            for line in BufReader::new(response()?).lines().map_while(Result::ok) {
                let json = line.strip_prefix("data:").unwrap_or(&line).trim();
                if json.starts_with('{') {
                    sender.send(json.to_owned()).ok()?;
                }
            }
            Some(())
        });
        Self(receiver)
    }

    /// The next message as it was written, or `None` at the end.
    #[track_caller]
    pub(crate) fn next_raw(&self) -> Option<String> {
        match self.0.recv_timeout(Duration::from_secs(60)) {
            Err(std::sync::mpsc::RecvTimeoutError::Timeout) => panic!("no message came"),
            message => message.ok(),
        }
    }

    #[track_caller]
    pub(crate) fn next(&self) -> Value {
        serde_json::from_str(&self.next_raw().expect("another message")).expect("JSON")
    }

    /// The text of the next message, which must be a good result.
    #[track_caller]
    pub(crate) fn text(&self) -> String {
        let reply = self.next();
        let text = reply["result"]["content"][0]["text"].as_str();
        assert!(text.is_some() && reply["result"]["isError"] != true, "not a good result: {reply}");
        text.unwrap_or_default().to_owned()
    }

    /// The text of the next message, which must be an error of either kind.
    #[track_caller]
    pub(crate) fn error(&self) -> String {
        let reply = self.next();
        let failed = reply["result"]["isError"] == true;
        let text = if failed {
            &reply["result"]["content"][0]["text"]
        } else {
            &reply["error"]["message"]
        };
        text.as_str().unwrap_or_else(|| panic!("not an error: {reply:.500}")).to_owned()
    }
}

impl Caller {
    /// Opens a session with the endpoint at `url`.
    #[track_caller]
    pub(crate) fn connect(url: &str, token: &str) -> Self {
        let (url, token) = (url.to_owned(), token.to_owned());
        let mut caller = Self { url, token, session: None, initialized: Value::Null };
        let client = json!({ "name": "caller", "version": "1" });
        let params =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        let response = caller.post(request(0, "initialize", params)).send().expect("an answer");
        assert_eq!(response.status(), 200, "{:?}", response.text());
        let session = response.headers().get("mcp-session-id");
        caller.session = session.and_then(|id| id.to_str().ok()).map(str::to_owned);
        caller.initialized = Messages::read(|| Some(response)).next()["result"].take();
        caller.notify("notifications/initialized", json!({}));
        caller
    }

    /// A POST of this JSON in the session, not yet sent.
    pub(crate) fn post(&self, body: impl Display) -> RequestBuilder {
        let request = HTTP.post(&self.url).header("content-type", "application/json");
        self.in_session(request.body(body.to_string()))
    }

    fn in_session(&self, request: RequestBuilder) -> RequestBuilder {
        let request = (request.bearer_auth(&self.token))
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", "2025-06-18");
        self.session.iter().fold(request, |request, id| request.header("mcp-session-id", id))
    }

    /// Sends a request with this id and JSON params, and doesn't wait.
    pub(crate) fn send(&self, id: u64, method: &str, params: impl Display) -> Messages {
        Messages::of(self.post(request(id, method, params)))
    }

    #[track_caller]
    pub(crate) fn notify(&self, method: &str, params: Value) {
        let notice = json!({ "jsonrpc": "2.0", "method": method, "params": params });
        assert_eq!(self.post(notice).send().expect("an answer").status(), 202);
    }

    /// Opens the stream of the endpoint's own notifications.
    #[track_caller]
    pub(crate) fn listen(&self) -> Messages {
        let response = self.in_session(HTTP.get(&self.url)).send().expect("an answer");
        assert_eq!(response.status(), 200);
        Messages::read(|| Some(response))
    }

    /// Begins a call, and doesn't wait.
    pub(crate) fn call(&self, tool: &str, arguments: Value) -> Messages {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1000);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        self.send(id, "tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    /// Asserts that the `echo` tool of a stand-in server answers.
    #[track_caller]
    pub(crate) fn echoes(&self, server: &str) {
        let reply = self.call(&format!("bridge--{server}--echo"), json!({ "text": "añ€" }));
        assert_eq!(reply.text(), "añ€");
    }

    /// The result of `tools/list`.
    #[track_caller]
    pub(crate) fn list(&self) -> Value {
        self.send(1, "tools/list", "{}").next()["result"].take()
    }

    /// The listed tools' names, in order.
    #[track_caller]
    pub(crate) fn names(&self) -> Vec<String> {
        let list = self.list();
        let tools = list["tools"].as_array().into_iter().flatten();
        tools.map(|tool| tool["name"].as_str().expect("a name").to_owned()).collect()
    }

    /// Waits until exactly `count` tools are listed, and gives their names.
    #[track_caller]
    pub(crate) fn wait_for_tools(&self, count: usize) -> Vec<String> {
        wait_for(&format!("{count} tools"), || {
            Some(self.names()).filter(|names| names.len() == count)
        })
    }
}

fn request(id: u64, method: &str, params: impl Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#)
}
