//! The rules by which a link's connection and calls change.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Instant;

use autopilot_bridge::wire::{CallId, Close, Connection};
use bytes::Bytes;
use jiff::Timestamp;
use tokio::sync::oneshot;

use super::{Batch, Ending, ProgressSink, Transport, reconnect, replaced};

pub(super) struct Waiting {
    pub(super) frame: Bytes,
    pub(super) sent: bool,
    pub(super) active: Instant,
    /// When the plain laptop that took it registered again, and so has most likely lost it.
    pub(super) orphaned: Option<Instant>,
    pub(super) progress: Option<ProgressSink>,
    pub(super) reply: oneshot::Sender<Ending>,
}

pub(super) struct State {
    /// The latest connection. A plain laptop has none.
    pub(super) connection: Option<Connection>,
    pub(super) transport: Transport,
    pub(super) since: Timestamp,
    /// Since when, and why, the connection is over.
    pub(super) closed: Option<(Instant, Close)>,
    pub(super) seen: Instant,
    pub(super) max_calls: Option<usize>,
    pub(super) calls: HashMap<CallId, Waiting>,
    pub(super) held_bytes: usize,
    pub(super) queue: VecDeque<CallId>,
    pub(super) cancels: Vec<CallId>,
    pub(super) echoes: Vec<u64>,
    /// How many calls have been handed out on this connection.
    pub(super) sent: u64,
}

impl State {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self {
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
        }
    }

    /// Hands out what waits to be sent, if anything does.
    pub(super) fn take(
        &mut self,
        connection: Option<Connection>,
        max_bytes: usize,
    ) -> Result<Option<Batch>, Close> {
        self.check(connection)?;
        let (mut calls, mut bytes) = (Vec::new(), 0);
        while let Some(call) = self.queue.front().and_then(|id| self.calls.get_mut(id)) {
            bytes += call.frame.len();
            if bytes > max_bytes && !calls.is_empty() {
                break;
            }
            call.sent = true;
            calls.push(call.frame.clone());
            self.queue.pop_front();
            self.sent += 1;
        }
        let batch = Batch {
            calls,
            cancels: std::mem::take(&mut self.cancels),
            echoes: std::mem::take(&mut self.echoes),
        };
        let is_empty =
            batch.calls.is_empty() && batch.cancels.is_empty() && batch.echoes.is_empty();
        Ok((!is_empty).then_some(batch))
    }

    /// Fails unless `connection` is the open one.
    pub(super) fn check(&self, connection: Option<Connection>) -> Result<(), Close> {
        match (self.connection, connection, &self.closed) {
            (ours, theirs, None) if ours == theirs => Ok(()),
            (ours, theirs, Some((_, close))) if ours == theirs => Err(close.clone()),
            (Some(ours), Some(theirs), None) if ours.instance != theirs.instance => Err(replaced()),
            _ => Err(reconnect("this connection is over")),
        }
    }

    /// Fails if a registration on `connection` comes too late.
    pub(super) fn admit(&self, connection: Option<Connection>) -> Result<(), Close> {
        let Some((ours, theirs)) = self.connection.zip(connection) else { return Ok(()) };
        let newer = match ours.instance == theirs.instance {
            true => theirs.epoch > ours.epoch,
            false => theirs.instance > ours.instance || self.closed.is_some(),
        };
        if newer { Ok(()) } else { self.check(connection) }
    }

    pub(super) fn remove(&mut self, id: &CallId) -> Option<Waiting> {
        let waiting = self.calls.remove(id)?;
        self.held_bytes -= waiting.frame.len();
        if !waiting.sent {
            self.queue.retain(|queued| queued != id);
        }
        Some(waiting)
    }

    /// Takes a call back, and tells the laptop if it has it.
    pub(super) fn withdraw(&mut self, id: &CallId) -> Option<Waiting> {
        let waiting = self.remove(id)?;
        if waiting.sent && self.connection.is_some() {
            self.cancels.push(id.clone());
        }
        Some(waiting)
    }

    /// Ends each call for which `ending` gives a reason.
    pub(super) fn end_calls(&mut self, ending: impl Fn(&CallId, &Waiting) -> Option<Ending>) {
        let ended =
            self.calls.iter().filter_map(|(id, call)| Some((id.clone(), ending(id, call)?)));
        for (id, ending) in ended.collect::<Vec<_>>() {
            if let Some(waiting) = self.withdraw(&id) {
                drop(waiting.reply.send(ending));
            }
        }
    }

    pub(super) fn close(&mut self, close: Close) -> bool {
        let was_open = self.closed.is_none();
        if was_open {
            self.closed = Some((Instant::now(), close));
            self.end_calls(|_, call| (!call.sent).then_some(Ending::Away));
        }
        was_open
    }

    /// Settles the calls of the last connection against those that the laptop says it holds.
    pub(super) fn resume(&mut self, connection: Connection, held: &[CallId], sole_tower: bool) {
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
