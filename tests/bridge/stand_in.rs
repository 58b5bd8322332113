//! A stdio MCP server that the test scripts.
//!
//! It answers `initialize`, `tools/list` and calls to `echo` by itself. Any other call waits until
//! the test takes it with [`StandIn::next_call`] and answers it.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::support::wait_for;

/// Answers a request with its `result`, or leaves it unanswered.
type Handler = Box<dyn Fn(&Value) -> Option<String> + Send>;

#[derive(Clone)]
pub(crate) struct StandIn {
    port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The list of tools, as JSON.
    tools: String,
    handlers: Vec<(&'static str, Handler)>,
    noise: Vec<u8>,
    received: Vec<Value>,
    calls: std::collections::VecDeque<Received>,
    stdout: Option<Stdout>,
}

/// One run's stdout.
#[derive(Clone)]
struct Stdout(Arc<Mutex<TcpStream>>);

impl Stdout {
    /// False means that the process has ended.
    fn write(&self, bytes: &[u8]) -> bool {
        self.0.lock().expect("no panic").write_all(bytes).is_ok()
    }

    fn reply(&self, id: &Value, key: &str, json: impl Display) {
        // The official TypeScript SDK puts the id last too.
        self.write(format!("{{\"{key}\":{json},\"jsonrpc\":\"2.0\",\"id\":{id}}}\n").as_bytes());
    }
}

/// A call that waits for the test.
pub(crate) struct Received {
    pub(crate) id: Value,
    pub(crate) params: Value,
    /// The request as it was written.
    pub(crate) line: String,
    stdout: Stdout,
}

impl Received {
    /// Answers with this JSON as the `result`.
    pub(crate) fn reply(&self, result: impl Display) {
        self.stdout.reply(&self.id, "result", result);
    }

    pub(crate) fn reply_text(&self, text: &str) {
        self.reply(text_result(text));
    }

    /// Answers with this JSON as the `error`.
    pub(crate) fn fail(&self, error: impl Display) {
        self.stdout.reply(&self.id, "error", error);
    }

    /// Prints these bytes again and again, until the process has ended.
    pub(crate) fn print_for_ever(&self, bytes: &[u8]) {
        while self.stdout.write(bytes) {}
    }

    /// Reports progress, with the call's token added to `params`.
    pub(crate) fn progress(&self, mut params: Value) {
        params["progressToken"] = self.params["_meta"]["progressToken"].clone();
        let notice =
            json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params });
        self.stdout.write(format!("{notice}\n").as_bytes());
    }
}

/// A result of one text block.
pub(crate) fn text_result(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

/// A list of plain tools.
pub(crate) fn tools(names: &[&str]) -> Value {
    names.iter().map(|name| json!({ "name": name, "inputSchema": { "type": "object" } })).collect()
}

impl StandIn {
    /// A server with plain tools of these names.
    pub(crate) fn new(names: &[&str]) -> Self {
        Self::with_tools(tools(names))
    }

    /// A server whose list of tools is this JSON.
    pub(crate) fn with_tools(tools: impl Display) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
        let state = State { tools: tools.to_string(), ..State::default() };
        let port = listener.local_addr().expect("an address").port();
        let server = Self { port, state: Arc::new(Mutex::new(state)) };
        let serving = server.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let serving = serving.clone();
                std::thread::spawn(move || serving.serve(stream));
            }
        });
        server
    }

    /// The program and arguments that start it.
    pub(crate) fn command(&self) -> Vec<String> {
        let pipe = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/bridge/pipe.py");
        ["python3", "-IS", pipe, &self.port.to_string()].map(String::from).into()
    }

    /// Answers `method` with what `handler` makes of its params. `None` leaves it unanswered.
    pub(crate) fn on(
        &self,
        method: &'static str,
        handler: impl Fn(&Value) -> Option<String> + Send + 'static,
    ) {
        self.state().handlers.push((method, Box::new(handler)));
    }

    /// Prints these bytes on stdout whenever a message arrives, before any reply.
    pub(crate) fn make_noise(&self, noise: &[u8]) {
        self.state().noise = noise.to_owned();
    }

    /// Replaces the list of tools, and says so.
    pub(crate) fn set_tools(&self, tools: impl Display) {
        self.state().tools = tools.to_string();
        self.print(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n");
    }

    /// Prints on stdout.
    pub(crate) fn print(&self, bytes: &[u8]) {
        self.stdout().write(bytes);
    }

    /// Makes the process end, with the status 3.
    pub(crate) fn exit(&self) {
        self.stdout().0.lock().expect("no panic").shutdown(Shutdown::Both).expect("it is running");
    }

    /// Waits for the oldest call that the test has not taken yet.
    #[track_caller]
    pub(crate) fn next_call(&self) -> Received {
        wait_for("a call to reach the server", || self.state().calls.pop_front())
    }

    /// The params of each message with this method so far, over all runs.
    pub(crate) fn received(&self, method: &str) -> Vec<Value> {
        let state = self.state();
        let with_method = state.received.iter().filter(|message| message["method"] == method);
        with_method.map(|message| message["params"].clone()).collect()
    }

    /// Waits for the answer to a request that the test has printed.
    #[track_caller]
    pub(crate) fn answer_to(&self, id: &str) -> Value {
        wait_for("an answer", || self.state().received.iter().find(|it| it["id"] == id).cloned())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no panic")
    }

    fn stdout(&self) -> Stdout {
        wait_for("the server to start", || self.state().stdout.clone())
    }

    fn serve(&self, stream: TcpStream) {
        stream.set_nodelay(true).expect("a TCP stream");
        let stdout = Stdout(Arc::new(Mutex::new(stream.try_clone().expect("a second handle"))));
        self.state().stdout = Some(stdout.clone());
        for line in BufReader::new(stream).lines().map_while(Result::ok) {
            let Ok(message) = serde_json::from_str::<Value>(&line) else { continue };
            let (id, params) = (&message["id"], &message["params"]);
            let method = message["method"].as_str().unwrap_or_default();
            let mut state = self.state();
            state.received.push(message.clone());
            stdout.write(&state.noise);
            let handler = state.handlers.iter().find(|(handled, _)| *handled == method);
            let result = match (handler, method) {
                (Some((_, handler)), _) => handler(params),
                (_, "initialize") => Some(
                    json!({
                        "protocolVersion": "2025-06-18",
                        "capabilities": { "tools": { "listChanged": true } },
                        "serverInfo": { "name": "stand-in", "version": "1" },
                    })
                    .to_string(),
                ),
                (_, "tools/list") => {
                    Some(format!("{{\"tools\":{}}}", state.tools.replace('\n', " ")))
                }
                (_, "tools/call") if params["name"] == "echo" => {
                    let text = params["arguments"]["text"].as_str().unwrap_or_default();
                    Some(text_result(text).to_string())
                }
                (_, "tools/call") => {
                    let (id, params, stdout) = (id.clone(), params.clone(), stdout.clone());
                    state.calls.push_back(Received { id, params, line, stdout });
                    None
                }
                _ => None,
            };
            drop(state);
            result.into_iter().for_each(|result| stdout.reply(id, "result", result));
        }
    }
}
