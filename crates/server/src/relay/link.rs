//! One laptop's connection to this process, and its calls in flight.
//!
//! **Invariant:** a call is handed out once on a connection. It is handed out on a later one only
//! when the same run of the bridge says that it never had it, and no result can have gone astray.
//!
//! **Invariant:** every call ends: with its result, or through [`Link::sweep`].

use std::collections::{HashMap, HashSet, VecDeque};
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

struct Waiting {
    frame: Bytes,
    sent: bool,
    active: Instant,
    progress: Option<ProgressSink>,
    reply: oneshot::Sender<Ending>,
}

struct State {
    /// The latest connection. A plain laptop has none.
    connection: Option<Connection>,
    transport: Transport,
    since: Timestamp,
    /// Since when, and why, the connection is over.
    closed: Option<(Instant, Close)>,
    seen: Instant,
    max_calls: Option<usize>,
    calls: HashMap<CallId, Waiting>,
    held_bytes: usize,
    queue: VecDeque<CallId>,
    cancels: Vec<CallId>,
    echoes: Vec<u64>,
    /// How many calls have been handed out on this connection.
    sent: u64,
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

impl State {
    /// Fails unless `connection` is the open one.
    fn check(&self, connection: Option<Connection>) -> Result<(), Close> {
        match (self.connection, connection, &self.closed) {
            (ours, theirs, None) if ours == theirs => Ok(()),
            (ours, theirs, Some((_, close))) if ours == theirs => Err(close.clone()),
            (Some(ours), Some(theirs), None) if ours.instance != theirs.instance => Err(replaced()),
            _ => Err(reconnect("this connection is over")),
        }
    }

    /// Fails if a registration on `connection` comes too late.
    fn admit(&self, connection: Option<Connection>) -> Result<(), Close> {
        let Some((ours, theirs)) = self.connection.zip(connection) else { return Ok(()) };
        let newer = match ours.instance == theirs.instance {
            true => theirs.epoch > ours.epoch,
            false => theirs.instance > ours.instance || self.closed.is_some(),
        };
        if newer { Ok(()) } else { self.check(connection) }
    }

    fn remove(&mut self, id: &CallId) -> Option<Waiting> {
        let waiting = self.calls.remove(id)?;
        self.held_bytes -= waiting.frame.len();
        if !waiting.sent {
            self.queue.retain(|queued| queued != id);
        }
        Some(waiting)
    }

    /// Takes a call back, and tells the laptop if it has it.
    fn withdraw(&mut self, id: &CallId) -> Option<Waiting> {
        let waiting = self.remove(id)?;
        if waiting.sent && self.connection.is_some() {
            self.cancels.push(id.clone());
        }
        Some(waiting)
    }

    /// Ends each call for which `ending` gives a reason.
    fn end_calls(&mut self, ending: impl Fn(&CallId, &Waiting) -> Option<Ending>) {
        let ended =
            self.calls.iter().filter_map(|(id, call)| Some((id.clone(), ending(id, call)?)));
        for (id, ending) in ended.collect::<Vec<_>>() {
            if let Some(waiting) = self.withdraw(&id) {
                drop(waiting.reply.send(ending));
            }
        }
    }

    fn close(&mut self, close: Close) -> bool {
        let was_open = self.closed.is_none();
        if was_open {
            self.closed = Some((Instant::now(), close));
            self.end_calls(|_, call| (!call.sent).then_some(Ending::Away));
        }
        was_open
    }

    /// Settles the calls of the last connection against those that the laptop says it holds.
    fn resume(&mut self, connection: Connection, held: &[CallId], sole_tower: bool) {
        let last = self.connection.filter(|last| last.instance == connection.instance);
        // Another replica may have confirmed a result, unless all of it went over our own socket.
        let saw_every_result = last.is_some_and(|last| {
            sole_tower
                || (self.transport == Transport::Socket && connection.epoch - 1 == last.epoch)
        });
        let held: HashSet<_> = held.iter().collect();
        self.end_calls(|id, call| {
            (call.sent && !held.contains(id) && !saw_every_result).then_some(Ending::Lost)
        });
        for (id, call) in &mut self.calls {
            if call.sent && !held.contains(id) {
                call.sent = false;
                self.queue.push_front(id.clone());
            }
        }
        self.cancels =
            held.into_iter().filter(|id| !self.calls.contains_key(id)).cloned().collect();
    }
}

impl Link {
    /// A link with no connection yet.
    pub(super) fn new() -> Self {
        let now = Instant::now();
        let state = State {
            connection: None,
            transport: Transport::Polling,
            since: Timestamp::UNIX_EPOCH,
            closed: Some((now, reconnect("the tower doesn't know this connection"))),
            seen: now,
            max_calls: None,
            calls: HashMap::new(),
            held_bytes: 0,
            queue: VecDeque::new(),
            cancels: Vec::new(),
            echoes: Vec::new(),
            sent: 0,
        };
        Self { state: Mutex::new(state), wake: Notify::new() }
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
            if let Some(batch) = self.take(connection, max_bytes)? {
                return Ok(batch);
            }
            woken.await;
        }
    }

    fn take(
        &self,
        connection: Option<Connection>,
        max_bytes: usize,
    ) -> Result<Option<Batch>, Close> {
        let state = &mut *self.state.lock();
        state.check(connection)?;
        let (mut calls, mut bytes) = (Vec::new(), 0);
        while let Some(call) = state.queue.front().and_then(|id| state.calls.get_mut(id)) {
            bytes += call.frame.len();
            if bytes > max_bytes && !calls.is_empty() {
                break;
            }
            call.sent = true;
            calls.push(call.frame.clone());
            state.queue.pop_front();
            state.sent += 1;
        }
        let batch = Batch {
            calls,
            cancels: std::mem::take(&mut state.cancels),
            echoes: std::mem::take(&mut state.echoes),
        };
        let is_empty =
            batch.calls.is_empty() && batch.cancels.is_empty() && batch.echoes.is_empty();
        Ok((!is_empty).then_some(batch))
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
            let waiting = Waiting { frame, sent: false, active: Instant::now(), progress, reply };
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
        let gone =
            state.closed.as_ref().is_some_and(|(at, _)| now > *at + settings.reconnect_grace());
        state.end_calls(|_, call| match now > call.active + settings.call_timeout() {
            true => Some(Ending::Timeout { sent: call.sent }),
            false => gone.then_some(Ending::Lost),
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
