//! The MCP session with one run of a server's program. It does no I/O itself.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use autopilot_core::revision;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::lines::Line;
use super::listing::Listing;
use super::process::Log;
use super::rpc::{self, Message, Requests};
use super::{Command, Server};
use crate::config::Limits;
use crate::wire::{Call, CallError, CallId, Failure};

/// A server that announces a change after every listing must not keep the bridge busy.
const LISTINGS_A_SECOND: u32 = 5;

pub(super) struct Session<'a> {
    server: &'a Server,
    log: Arc<Log>,
    pub(super) requests: Requests,
    /// The revision on offer. Most servers answer with the one that they speak, and some refuse.
    revision: &'static str,
    discovery: Option<Discovery>,
    /// The server has announced a change since the last listing began.
    list_again: bool,
    listings_this_second: u32,
    /// The tools that may be called, once they are known.
    tools: Option<HashSet<String>>,
    running: HashMap<u64, Running>,
}

/// A request of the bridge's own that awaits its answer.
struct Discovery {
    id: u64,
    since: Instant,
    /// The pages so far. `None` while the request is `initialize`.
    listing: Option<Listing>,
}

struct Running {
    call_id: CallId,
    progress: bool,
    last_heard: Instant,
}

/// Why a session can't go on.
pub(super) type Broken = String;

impl<'a> Session<'a> {
    pub(super) fn new(server: &'a Server, log: Arc<Log>) -> Self {
        let mut session = Self {
            server,
            log,
            requests: Requests::default(),
            revision: revision::HANDSHAKES[0],
            discovery: None,
            list_again: false,
            listings_this_second: 0,
            tools: None,
            running: HashMap::new(),
        };
        session.initialize(Instant::now());
        session
    }

    fn initialize(&mut self, since: Instant) {
        let client = json!({ "name": "autopilot-bridge", "version": env!("CARGO_PKG_VERSION") });
        let id = self.requests.request(
            "initialize",
            json!({ "protocolVersion": self.revision, "capabilities": {}, "clientInfo": client }),
        );
        self.discovery = Some(Discovery { id, since, listing: None });
    }

    pub(super) fn takes_calls(&self) -> bool {
        self.tools.is_some()
    }

    pub(super) fn command(&mut self, command: Command, limits: &Limits) {
        match command {
            Command::Call(call) => self.call(call, limits),
            Command::Cancel(call_id) => {
                let found = self.running.extract_if(|_, call| call.call_id == call_id).next();
                if let Some((id, _)) = found {
                    self.cancel(id, "the caller cancelled the call");
                }
            }
        }
    }

    fn call(&mut self, call: Call, limits: &Limits) {
        let (calls, server) = (&self.server.shared.calls, &self.server.config.id);
        let limit = limits.max_message_bytes.get();
        let (code, cause) = if !calls.is_running(&call.call_id) {
            // It was cancelled while the server was starting.
            return;
        } else if !self.tools.as_ref().is_some_and(|tools| tools.contains(&call.tool_name)) {
            (Failure::Unavailable, format!("`{server}` has no tool `{}`", call.tool_name))
        } else if call.args.as_ref().is_some_and(|args| args.get().len() > limit) {
            (Failure::TooLarge, format!("its arguments are over {}", size_limit(limit)))
        } else if self.requests.unwritten().len() > limit.saturating_mul(4) {
            (Failure::Busy, format!("`{server}` has not yet read the calls before it"))
        } else {
            let id = self.requests.call(&call);
            let Call { call_id, progress, .. } = call;
            self.running.insert(id, Running { call_id, progress, last_heard: Instant::now() });
            return;
        };
        calls.fail(call.call_id, code, format!("the call was not run: {cause}"));
    }

    fn cancel(&mut self, id: u64, reason: &str) {
        self.requests
            .notify("notifications/cancelled", json!({ "requestId": id, "reason": reason }));
    }

    pub(super) fn line(&mut self, line: Line<'_>, limit: usize) -> Result<(), Broken> {
        let (bytes, whole) = match &line {
            Line::Whole(bytes) => (*bytes, true),
            Line::TooLong(outline) => (&outline[..], false),
            Line::Endless => return Err(format!("it wrote a line far over {}", size_limit(limit))),
        };
        // The strict check is the faster one, and nearly always passes.
        let text =
            str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
        match Message::read(&text) {
            Some(Message::Response { id, outcome }) if self.awaits(id) => {
                return self.discovered(outcome.ok().filter(|_| whole), bytes);
            }
            Some(Message::Response { id, outcome }) => {
                self.respond(id, if whole { relayed(outcome) } else { Err(too_large(limit)) });
            }
            Some(Message::Request { id, method }) => {
                if self.requests.unwritten().len() <= limit {
                    self.requests.answer(id, &method);
                }
            }
            _ if !whole => {
                self.log.line("stdout", format!("(a line over {})", size_limit(limit)).as_bytes());
            }
            Some(Message::Notification { method, params }) => self.notified(&method, params),
            None => self.log.line("stdout", bytes),
        }
        Ok(())
    }

    fn respond(&mut self, id: u64, outcome: Result<&RawValue, CallError>) {
        if let Some(Running { call_id, .. }) = self.running.remove(&id) {
            self.server.shared.calls.finish(call_id, outcome);
        }
    }

    fn notified(&mut self, method: &str, params: Option<&RawValue>) {
        #[derive(Deserialize)]
        struct Progress<'a> {
            #[serde(borrow, rename = "progressToken")]
            token: &'a RawValue,
        }

        match (method, params) {
            ("notifications/progress", Some(params)) => {
                if let Ok(Progress { token }) = serde_json::from_str(params.get())
                    && let Some(call) = rpc::number(token).and_then(|id| self.running.get_mut(&id))
                {
                    call.last_heard = Instant::now();
                    if call.progress {
                        self.server.shared.calls.progress(call.call_id.clone(), params.to_owned());
                    }
                }
            }
            ("notifications/tools/list_changed", _) => {
                self.list_again = true;
                self.list_if_changed();
            }
            ("notifications/message", Some(params)) => {
                self.log.line("log", params.get().as_bytes())
            }
            _ => {}
        }
    }

    fn awaits(&self, id: u64) -> bool {
        self.discovery.as_ref().is_some_and(|discovery| discovery.id == id)
    }

    fn list(&mut self, listing: Listing, cursor: Option<String>, since: Instant) {
        let params = cursor.map_or_else(|| json!({}), |cursor| json!({ "cursor": cursor }));
        let id = self.requests.request("tools/list", params);
        self.discovery = Some(Discovery { id, since, listing: Some(listing) });
    }

    /// Takes the answer to a request of our own. Without a `result`, the `line` goes to the log.
    fn discovered(&mut self, result: Option<&RawValue>, line: &[u8]) -> Result<(), Broken> {
        let Some(Discovery { since, listing, .. }) = self.discovery.take() else { return Ok(()) };
        if result.is_none() {
            self.log.line("stdout", line);
        }
        match (listing, result) {
            (None, None) => {
                let refusal: serde_json::Value = serde_json::from_slice(line).unwrap_or_default();
                self.revision = revision::next_offer(self.revision, &refusal["error"]["data"])
                    .ok_or("it refused `initialize`")?;
                self.initialize(since);
            }
            (None, Some(_)) => {
                self.requests.notify("notifications/initialized", json!({}));
                self.server.still_starting("it has not answered `tools/list` yet");
                self.list_again = false;
                self.list(Listing::default(), None, since);
            }
            (Some(mut listing), Some(page)) => match listing.add_page(&self.server.config, page) {
                Some(cursor) => self.list(listing, Some(cursor), since),
                None => self.listed(listing),
            },
            (Some(_), None) if self.takes_calls() => {
                let fault =
                    "its answer to `tools/list` is an error, or too large: its last list stays";
                self.server.running(self.server.tools(), Some(fault.into()));
                self.list_if_changed();
            }
            (Some(mut listing), None) => {
                listing.fault = Some("its answer to `tools/list` is an error, or too large".into());
                self.listed(listing);
            }
        }
        Ok(())
    }

    fn listed(&mut self, Listing { tools, names, fault, .. }: Listing) {
        self.tools = Some(names);
        self.server.running(tools, fault);
        self.list_if_changed();
    }

    fn list_if_changed(&mut self) {
        if self.list_again
            && self.discovery.is_none()
            && self.listings_this_second < LISTINGS_A_SECOND
        {
            self.list_again = false;
            self.listings_this_second += 1;
            self.list(Listing::default(), None, Instant::now());
        }
    }

    /// Called every second: ends what has waited too long.
    pub(super) fn tick(&mut self, limits: &Limits) -> Result<(), Broken> {
        self.listings_this_second = 0;
        self.list_if_changed();
        let late = |_: &u64, call: &mut Running| call.last_heard.elapsed() > limits.call_timeout();
        for (id, call) in self.running.extract_if(late).collect::<Vec<_>>() {
            self.cancel(id, "the call timed out");
            let message = format!(
                "`{}` gave no result or progress for {} s (`callTimeoutSeconds`) and was told to cancel: the outcome is unknown",
                self.server.config.id, limits.call_timeout_seconds
            );
            self.server.shared.calls.fail(call.call_id, Failure::Timeout, message);
        }
        let Some(late) = self.discovery.take_if(|it| it.since.elapsed() > limits.start_timeout())
        else {
            return Ok(());
        };
        let cause = format!(
            "it did not answer `{}` within {} s (`startTimeoutSeconds`)",
            if late.listing.is_some() { "tools/list" } else { "initialize" },
            limits.start_timeout_seconds
        );
        if !self.takes_calls() {
            return Err(cause);
        }
        // Calls may be under way, and the old list is better than none.
        tracing::warn!(server = self.server.config.id, "{cause}: its last list stays");
        Ok(())
    }

    /// Fails the calls that the server still has.
    pub(super) fn end(self, cause: &str) {
        let message = format!(
            "the server `{}` stopped during the call, so its outcome is unknown: {cause}",
            self.server.config.id
        );
        for call in self.running.into_values() {
            self.server.shared.calls.fail(call.call_id, Failure::OutcomeUnknown, &message);
        }
    }
}

fn relayed<'a>(outcome: Result<&'a RawValue, &RawValue>) -> Result<&'a RawValue, CallError> {
    match outcome {
        Ok(result) if result.get().starts_with('{') => Ok(result),
        Ok(_) => {
            Err(CallError::new(Failure::ExecutionFailed, "the server's result is not an object"))
        }
        Err(error) => Err(CallError {
            rpc: Some(error.to_owned()),
            ..CallError::new(Failure::ExecutionFailed, rpc::error_message(error))
        }),
    }
}

fn too_large(limit: usize) -> CallError {
    let message = format!("the tool ran, but its result is over {}", size_limit(limit));
    CallError::new(Failure::TooLarge, message)
}

fn size_limit(limit: usize) -> String {
    const MIB: usize = 1024 * 1024;
    let rounded =
        if limit.is_multiple_of(MIB) { format!("{} MiB, ", limit / MIB) } else { String::new() };
    format!("the laptop's limit of {limit} bytes ({rounded}`maxMessageBytes`)")
}
