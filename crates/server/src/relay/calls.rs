//! One call of a collection's tool: its checks, its way to the laptop, and what the caller is told.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use autopilot_bridge::api::{CollectionId, Outcome};
use autopilot_bridge::wire::{self, CallId, Downlink, Failure, Raw, ServerState};
use autopilot_core::Invalid;
use autopilot_core::text::excerpt;
use autopilot_core::time;
use autopilot_store_mcp::protocol::{RpcError, tool_error};
use memchr::memmem::Finder;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::Notify;

use super::account::{Laptop, Tool};
use super::collections::Found;
use super::link::{Ending, Outgoing, ProgressSink};
use super::log::{self, Line};
use super::{Relay, rate};
use crate::{ApiError, ApiResult, Caller, Scope, UserId};

const CANCELLED: i64 = -32800;

/// How often a call in flight checks that its caller may still make it.
const RECHECK: Duration = Duration::from_millis(500);

const NOT_RUN: &str = "The call didn't run.";
const UNKNOWN: &str =
    "The outcome is unknown: the call may or may not have run, and it wasn't sent again.";

/// A call as its caller made it.
#[derive(Default)]
pub(super) struct ToolCall {
    pub(super) name: String,
    pub(super) arguments: Option<Raw>,
    pub(super) meta: Option<Raw>,
    /// What a notice of cancellation will name it by.
    pub(super) key: Option<String>,
    pub(super) progress: Option<ProgressSink>,
}

type Reply = Result<Raw, RpcError>;

/// The calls that a notice can cancel.
#[derive(Default)]
pub(super) struct Cancellers(Mutex<HashMap<(UserId, String), Arc<Notify>>>);

struct Cancellable<'a> {
    all: &'a Cancellers,
    key: (UserId, String),
    cancelled: Arc<Notify>,
}

impl Cancellers {
    /// Cancels a call, and says whether it was here.
    pub(super) fn cancel(&self, user: UserId, key: String) -> bool {
        self.0.lock().get(&(user, key)).inspect(|cancelled| cancelled.notify_one()).is_some()
    }

    fn add(&self, key: (UserId, String)) -> Cancellable<'_> {
        let cancelled = Arc::new(Notify::new());
        self.0.lock().insert(key.clone(), Arc::clone(&cancelled));
        Cancellable { all: self, key, cancelled }
    }
}

impl Drop for Cancellable<'_> {
    fn drop(&mut self) {
        let mut all = self.all.0.lock();
        if all.get(&self.key).is_some_and(|listed| Arc::ptr_eq(listed, &self.cancelled)) {
            all.remove(&self.key);
        }
    }
}

/// Counts and logs a call however it ends. One whose caller hangs up stays `Cancelled`.
struct Logged<'a> {
    relay: &'a Relay,
    started: Instant,
    line: Option<Line>,
}

impl Drop for Logged<'_> {
    fn drop(&mut self) {
        if let Some(line) = self.line.take() {
            self.relay.metrics.count(line.outcome);
            self.relay.log.add(Line { took: self.started.elapsed(), ..line });
            self.relay.metrics.in_flight.dec();
        }
    }
}

fn failed(outcome: Outcome, cause: String) -> (Outcome, Reply) {
    (outcome, Ok(tool_error(format_args!("Error: {cause}"))))
}

/// Whether a result has `isError: true`. Most have no such text, and needn't be parsed.
fn is_error(result: &RawValue) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Flag {
        is_error: bool,
    }
    static KEY: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("\"isError\""));

    let json = result.get().as_bytes();
    let is_true = |at: usize| {
        json[at + KEY.needle().len()..].iter().find(|byte| !b" \t\r\n:".contains(byte))
            == Some(&b't')
    };
    KEY.find_iter(json).any(is_true)
        && serde_json::from_str(result.get()).is_ok_and(|flag: Flag| flag.is_error)
}

impl Relay {
    /// Counts a call against its key's rate limit, or says how long to wait.
    pub(super) async fn admit(&self, caller: &Caller) -> Result<(), Duration> {
        let Some(cost) = rate::cost(self.tower.settings().rate_limit) else { return Ok(()) };
        let shared = match &self.replicas {
            Some(replicas) => replicas.admit(caller.token_id(), cost).await,
            None => None,
        };
        let admitted =
            shared.unwrap_or_else(|| self.limiter.admit(caller.token_id(), cost, Instant::now()));
        if admitted.is_err() {
            self.metrics.rate_limited.inc();
        }
        admitted
    }

    /// Calls a tool of a collection as an agent would, and gives MCP's result.
    pub async fn try_tool(
        &self,
        caller: &Caller,
        id: CollectionId,
        name: &str,
        arguments: Option<Raw>,
    ) -> ApiResult<Raw> {
        caller.require(Scope::McpExecute)?;
        let found = self.visible(caller, id).await?;
        self.admit(caller).await.map_err(|_| {
            let message = format!("rate limit reached. {NOT_RUN} Try again in a second.");
            ApiError::new(http::StatusCode::TOO_MANY_REQUESTS, "RATE_LIMITED", message)
                .retry_after(rate::BURST.as_secs())
        })?;
        let call = ToolCall { name: name.into(), arguments, ..ToolCall::default() };
        self.call(caller, &found, call).await.map_err(|error| ApiError::bad_request(error.message))
    }

    /// Runs a call, at most once. Dropping the future cancels it.
    pub(super) async fn call(
        &self,
        caller: &Caller,
        (account, collection): &Found,
        call: ToolCall,
    ) -> Reply {
        // A guest can't tell a tool that isn't granted from one that isn't there.
        let Some(tool) = collection.tool(&call.name).filter(|tool| tool.is_open_to(caller)) else {
            let (name, slug) = (excerpt(&call.name), &collection.slug);
            let message = match account.owner == caller.user_id() {
                true => format!("`{slug}` has no tool `{name}`: list the tools again"),
                false => format!(
                    "`{slug}` has no tool `{name}` that is granted to you: its owner grants one with `autopilot bridge grant`"
                ),
            };
            return Err(RpcError::new(RpcError::INVALID_PARAMS, message));
        };
        self.metrics.in_flight.inc();
        let keep = |json: &Raw| account.log_payloads.then(|| log::payload(json.get()));
        let mut logged = Logged { relay: self, started: Instant::now(), line: None };
        let line = logged.line.insert(Line {
            at: time::now(),
            caller: caller.clone(),
            collection: Arc::clone(collection),
            tool: Arc::clone(tool),
            took: Duration::ZERO,
            outcome: Outcome::Cancelled,
            arguments: call.arguments.as_ref().and_then(keep),
            result: None,
        });
        let (outcome, reply) = match tool.offered {
            Some(_) => self.relay(line, call).await,
            None => self.not_offered(caller, tool),
        };
        (line.outcome, line.result) = (outcome, reply.as_ref().ok().and_then(keep));
        reply
    }

    async fn relay(&self, line: &Line, call: ToolCall) -> (Outcome, Reply) {
        let Line { caller, tool, .. } = line;
        if let Err(cause) = self.check_call(caller, &call) {
            return failed(Outcome::Refused, format!("{cause}. {NOT_RUN}"));
        }
        let id = CallId::generate();
        let no_arguments =
            || RawValue::from_string("{}".into()).ok().filter(|_| tool.laptop.is_plain);
        let frame = Downlink::Call(wire::Call {
            call_id: id.clone(),
            server_id: tool.server_id.clone(),
            tool_name: tool.tool_name.clone(),
            args: call.arguments.or_else(no_arguments),
            timestamp: line.at.as_millisecond(),
            caller: Some(caller.name().as_str().into()),
            meta: call.meta,
            progress: call.progress.is_some(),
        })
        .encode();
        let outgoing = Outgoing { id, frame: frame.into(), progress: call.progress };
        let cancellable = call.key.map(|key| self.cancellers.add((caller.user_id(), key)));
        let cancelled = async {
            match &cancellable {
                Some(cancellable) => cancellable.cancelled.notified().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            ending = self.route(tool.laptop.key, outgoing) => self.explain(tool, ending),
            () = cancelled => (Outcome::Cancelled, Err(RpcError::new(CANCELLED, "the call was cancelled"))),
            cause = self.interruption(line) => failed(Outcome::Cancelled, format!("{cause}, so the call was cancelled. {UNKNOWN}")),
        }
    }

    fn check_call(&self, caller: &Caller, call: &ToolCall) -> Result<(), Invalid> {
        self.unread.check(caller.token_id(), self.settings().max_held_bytes())?;
        let mut payloads = [&call.arguments, &call.meta].into_iter().flatten();
        payloads.try_for_each(|json| wire::check_nesting("a call's arguments and `_meta`", json))
    }

    /// Resolves once a call may not go on, with the reason.
    async fn interruption(&self, Line { caller, collection, tool, .. }: &Line) -> &'static str {
        loop {
            tokio::time::sleep(RECHECK).await;
            if self.drained.is_cancelled() {
                return "the tower is stopping";
            } else if caller.has_ended() {
                return "the token no longer works";
            }
            let owner = tool.laptop.key.owner;
            if owner != caller.user_id()
                && let Ok(account) = self.account(owner).await
            {
                let shared = account
                    .collection_by_id(collection.id)
                    .filter(|now| account.admits(caller, now));
                if !shared
                    .and_then(|now| now.tool(&tool.name))
                    .is_some_and(|tool| tool.is_open_to(caller))
                {
                    return "the tool's owner took your access back";
                }
            }
        }
    }

    fn not_offered(&self, caller: &Caller, tool: &Tool) -> (Outcome, Reply) {
        let Tool { name, laptop, server_id, .. } = tool;
        let server = laptop.offer.servers.iter().find(|server| server.id == *server_id);
        let Some(server) = server.filter(|server| server.state != ServerState::Running) else {
            let message = format!(
                "the tool `{name}` is gone: the laptop `{}` no longer offers it. List the tools again.",
                laptop.name
            );
            return (Outcome::Refused, Err(RpcError::new(RpcError::INVALID_PARAMS, message)));
        };
        if !self.is_connected(laptop.key) {
            return self.away(laptop);
        }
        // The cause may name the laptop's files, which are no guest's business.
        let cause = match laptop.key.owner == caller.user_id() {
            true => server.cause.as_deref().unwrap_or("it is starting"),
            false => "its owner can see why",
        };
        failed(
            Outcome::Offline,
            format!(
                "the server `{server_id}` on the laptop `{}` isn't running: {cause}. {NOT_RUN}",
                laptop.name
            ),
        )
    }

    fn away(&self, laptop: &Laptop) -> (Outcome, Reply) {
        let advice = match &self.replicas {
            _ if self.is_stopping() => "This tower is stopping: try again in a moment.",
            Some(replicas) if !replicas.are_reachable() => {
                "This replica has lost Redis, and can't reach laptops on other replicas until it is back."
            }
            None if !self.is_sole_tower() && !laptop.has_left => {
                "If it is connected to another replica, this one can't reach it: replicas need `--redis`."
            }
            _ => "Wake it, or run `autopilot bridge start` on it.",
        };
        failed(
            Outcome::Offline,
            format!("the laptop `{}` is not connected. {NOT_RUN} {advice}", laptop.name),
        )
    }

    pub(super) fn result_too_large(&self) -> String {
        let limit = self.settings().max_message_bytes;
        format!("the call ran, but its result is over the limit of {limit} bytes on a message.")
    }

    fn explain(&self, tool: &Tool, ending: Ending) -> (Outcome, Reply) {
        let (laptop, settings) = (&tool.laptop.name, self.settings());
        match ending {
            Ending::Result(result) if result.get().len() > settings.max_message_bytes.get() => {
                failed(Outcome::Error, self.result_too_large())
            }
            Ending::Result(result) => {
                (if is_error(&result) { Outcome::Error } else { Outcome::Ok }, Ok(result))
            }
            Ending::Error(error) => {
                match error.rpc.and_then(|rpc| serde_json::from_str(rpc.get()).ok()) {
                    Some(rpc) => (Outcome::Error, Err(rpc)),
                    None => failed(outcome_of(error.code), error.message),
                }
            }
            Ending::Away => self.away(&tool.laptop),
            Ending::TooMany(limit) => failed(
                Outcome::Refused,
                format!(
                    "the laptop `{laptop}` is at its limit of {limit} calls in flight. {NOT_RUN} Try again when one has ended."
                ),
            ),
            Ending::TooMuch => failed(
                Outcome::Refused,
                format!(
                    "the calls in flight to the laptop `{laptop}` are at their limit of {} bytes. {NOT_RUN}",
                    settings.max_held_bytes()
                ),
            ),
            Ending::Timeout { sent } => failed(
                Outcome::Timeout,
                format!(
                    "the call timed out after {} s without progress from the laptop `{laptop}`. {}",
                    settings.call_timeout().as_secs_f64(),
                    if sent { UNKNOWN } else { NOT_RUN }
                ),
            ),
            Ending::Lost => failed(
                Outcome::Unknown,
                format!("the connection to the laptop `{laptop}` was lost. {UNKNOWN}"),
            ),
        }
    }
}

fn outcome_of(failure: Failure) -> Outcome {
    match failure {
        Failure::NotGranted | Failure::Busy => Outcome::Refused,
        Failure::Unavailable => Outcome::Offline,
        Failure::Timeout => Outcome::Timeout,
        Failure::OutcomeUnknown => Outcome::Unknown,
        Failure::TooLarge | Failure::ExecutionFailed => Outcome::Error,
    }
}
