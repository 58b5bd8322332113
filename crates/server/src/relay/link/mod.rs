//! One laptop's connection to this process, and its calls in flight.
//!
//! **Invariant:** a call is handed out once on a connection. It is handed out on a later one only
//! when the same run of the bridge says that it never had it, and no result can have gone astray.
//!
//! **Invariant:** every call ends: with its result, or through [`Link::sweep`].

mod state;

use std::sync::Arc;
use std::time::{Duration, Instant};

use autopilot_bridge::wire::{
    CallError, CallId, CallResult, Close, CloseCode, Connection, Raw, Registration,
};
use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::{Notify, oneshot};

use self::state::{State, Waiting};
use super::RelaySettings;
use super::hub::LaptopKey;
use super::replicas::Presence;

/// Bounds what a laptop that writes and never reads can make the tower hold.
const MAX_ECHOES: usize = 4096;

/// Takes the `params` of a call's progress notifications.
pub(super) type ProgressSink = Arc<dyn Fn(&RawValue) + Send + Sync>;

/// A call on its way to a laptop.
pub(super) struct Outgoing {
    pub(super) id: CallId,
    /// The call as the laptop reads it, encoded once.
    pub(super) frame: Bytes,
    pub(super) progress: Option<ProgressSink>,
}

/// How a call ended.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Ending {
    /// The tool's result.
    Result(Raw),
    /// The laptop's reason for having none.
    Error(CallError),
    /// Not run: the laptop is away.
    Away,
    /// Not run: the laptop has this many calls in flight.
    TooMany(usize),
    /// Not run: the laptop's calls in flight hold too many bytes.
    TooMuch,
    /// It made no progress for too long.
    Timeout { sent: bool },
    /// It may have run, and no answer can come any more.
    Lost,
}

/// How a connection carries messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Transport {
    Socket,
    Polling,
}

/// What waits to go down a connection.
#[derive(Debug, Default)]
pub(super) struct Batch {
    pub(super) calls: Vec<Bytes>,
    pub(super) cancels: Vec<CallId>,
    pub(super) echoes: Vec<u64>,
}

pub(super) struct Link {
    state: Mutex<State>,
    wake: Notify,
}

/// Tells a laptop to open a new connection.
pub(super) fn reconnect(why: &str) -> Close {
    Close { code: CloseCode::Reconnect, error: why.into() }
}

/// Tells a run of a bridge that another has taken its place.
pub(super) fn replaced() -> Close {
    Close { code: CloseCode::Replaced, error: "another bridge has connected as this laptop".into() }
}

impl Link {
    /// A link with no connection yet.
    pub(super) fn new() -> Self {
        Self { state: Mutex::new(State::new()), wake: Notify::new() }
    }

    /// Changes the state, and wakes whoever sends to the laptop.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut self.state.lock());
        self.wake.notify_waiters();
        outcome
    }

    pub(super) fn is_open(&self) -> bool {
        self.state.lock().closed.is_none()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.state.lock().calls.is_empty()
    }

    pub(super) fn is_spent(&self, linger: Duration) -> bool {
        let state = self.state.lock();
        state.calls.is_empty() && state.closed.as_ref().is_some_and(|(at, _)| at.elapsed() > linger)
    }

    pub(super) fn connection(&self) -> Option<Connection> {
        self.state.lock().connection
    }

    pub(super) fn seen(&self) -> Instant {
        self.state.lock().seen
    }

    pub(super) fn transport(&self) -> Transport {
        self.state.lock().transport
    }

    /// Calls `tell` while the link can't change.
    pub(super) fn with_presence<T>(
        &self,
        laptop: LaptopKey,
        tell: impl FnOnce(Presence) -> T,
    ) -> T {
        let state = self.state.lock();
        tell(Presence {
            laptop,
            instance: state.connection.map(|connection| connection.instance),
            epoch: state.connection.map_or(0, |connection| connection.epoch),
            since: state.since,
            connected: state.closed.is_none(),
        })
    }

    /// Fails if [`Link::open`] would.
    pub(super) fn admit(&self, connection: Option<Connection>) -> Result<(), Close> {
        self.state.lock().admit(connection)
    }

    /// Opens the registration's connection, and says whether it wasn't open already.
    pub(super) fn open(
        &self,
        registration: &Registration,
        transport: Transport,
        sole_tower: bool,
    ) -> Result<bool, Close> {
        self.change(|state| {
            let connection = registration.connection;
            state.admit(connection)?;
            let new = state.check(connection).is_err();
            if let (true, Some(connection)) = (new, connection) {
                state.resume(connection, &registration.held, sole_tower);
            }
            // A plain laptop registers once in a run, and can't say which calls it still holds.
            for call in state.calls.values_mut().filter(|call| connection.is_none() && call.sent) {
                call.orphaned.get_or_insert_with(Instant::now);
            }
            if new {
                (state.sent, state.echoes) = (0, Vec::new());
                (state.transport, state.since) = (transport, Timestamp::now());
            }
            (state.connection, state.closed) = (connection, None);
            (state.seen, state.max_calls) = (Instant::now(), registration.max_calls);
            Ok(new)
        })
    }

    /// Ends `connection` if it is the open one, and says whether it was. Calls that the laptop has
    /// taken wait a while for it to come back.
    pub(super) fn close(&self, connection: Option<Connection>, close: Close) -> bool {
        self.change(|state| state.connection == connection && state.close(close))
    }

    /// Ends the calls that the laptop has taken, since it won't be back for them.
    pub(super) fn abandon(&self) {
        self.change(|state| state.end_calls(|_, call| call.sent.then_some(Ending::Lost)));
    }

    /// Notes a sign of life. `received` is the laptop's count of the calls on this connection.
    pub(super) fn touch(
        &self,
        connection: Option<Connection>,
        received: Option<u64>,
    ) -> Result<(), Close> {
        let mut state = self.state.lock();
        state.check(connection)?;
        state.seen = Instant::now();
        match received {
            Some(received) if received != state.sent => Err(reconnect("a poll's reply was lost")),
            _ => Ok(()),
        }
    }

    /// Confirms a heartbeat. Each gets its own echo, since the laptop counts them.
    pub(super) fn echo(&self, connection: Connection, seq: u64) {
        self.change(|state| {
            if state.connection == Some(connection) && state.echoes.len() < MAX_ECHOES {
                state.echoes.push(seq);
            }
        });
    }

    /// Resolves once `connection` is over.
    pub(super) async fn ended(&self, connection: Option<Connection>) -> Close {
        loop {
            let woken = self.wake.notified();
            if let Err(close) = self.state.lock().check(connection) {
                return close;
            }
            woken.await;
        }
    }

    /// Ends a call. A result that nobody waits for is dropped.
    pub(super) fn finish(&self, result: CallResult) {
        let waiting = self.state.lock().remove(&result.call_id);
        if let Some(waiting) = waiting {
            drop(waiting.reply.send(result.outcome.map_or_else(Ending::Error, Ending::Result)));
        }
    }

    pub(super) fn progress(&self, id: &CallId, params: &RawValue) {
        let sink = self.state.lock().calls.get_mut(id).and_then(|call| {
            call.active = Instant::now();
            call.progress.clone()
        });
        if let Some(sink) = sink {
            sink(params);
        }
    }

    /// Waits for something to send on `connection`. The calls fit `max_bytes`, unless there is only one.
    pub(super) async fn next(
        &self,
        connection: Option<Connection>,
        max_bytes: usize,
    ) -> Result<Batch, Close> {
        loop {
            let woken = self.wake.notified();
            if let Some(batch) = self.state.lock().take(connection, max_bytes)? {
                return Ok(batch);
            }
            woken.await;
        }
    }

    /// Runs a call. Dropping the future cancels it.
    pub(super) async fn call(&self, call: Outgoing, settings: &RelaySettings) -> Ending {
        let Outgoing { id, frame, progress } = call;
        let (reply, ending) = oneshot::channel();
        {
            let mut state = self.state.lock();
            let limit = state.max_calls.unwrap_or(usize::MAX).min(settings.max_calls.get());
            if state.closed.is_some() {
                return Ending::Away;
            } else if state.calls.len() >= limit {
                return Ending::TooMany(limit);
            } else if state.held_bytes + frame.len() > settings.max_held_bytes() {
                return Ending::TooMuch;
            }
            state.held_bytes += frame.len();
            let waiting = Waiting {
                frame,
                sent: false,
                active: Instant::now(),
                orphaned: None,
                progress,
                reply,
            };
            state.calls.insert(id.clone(), waiting);
            state.queue.push_back(id.clone());
        }
        self.wake.notify_waiters();
        let mut unfinished = Unfinished { link: self, id: Some(id) };
        let ending = ending.await.unwrap_or(Ending::Lost);
        unfinished.id = None;
        ending
    }

    /// Applies the time limits, and says whether that ended the connection.
    pub(super) fn sweep(&self, now: Instant, settings: &RelaySettings) -> bool {
        let mut state = self.state.lock();
        let silent = now > state.seen + settings.silence(state.connection.is_none());
        let closed = silent && state.close(reconnect("the laptop was silent for too long"));
        let is_past = |since: Instant| now > since + settings.reconnect_grace();
        let gone = state.closed.as_ref().is_some_and(|(at, _)| is_past(*at));
        state.end_calls(|_, call| match now > call.active + settings.call_timeout() {
            true => Some(Ending::Timeout { sent: call.sent }),
            false => (gone || call.orphaned.is_some_and(is_past)).then_some(Ending::Lost),
        });
        if closed || !state.cancels.is_empty() {
            self.wake.notify_waiters();
        }
        closed
    }
}

/// Withdraws a call whose caller has gone.
struct Unfinished<'a> {
    link: &'a Link,
    id: Option<CallId>,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if let Some(id) = &self.id {
            self.link.change(|state| state.withdraw(id));
        }
    }
}
