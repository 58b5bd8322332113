//! The calls that this run has taken, and what is still to be said about them.
//!
//! **Invariant:** a call is *held* from its arrival until the tower confirms its result or cancels
//! it. An id that is held, or was lately, is never run again.

use std::collections::{HashMap, HashSet, VecDeque};

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::Notify;

use crate::wire::{CallError, CallId, CallProgress, CallResult, Failure, Raw, Uplink};

/// How many ids are remembered after their calls are over.
const REMEMBERED: usize = 8192;

/// With this much waiting for a slow tower, new calls are refused and progress is dropped.
const MAX_BACKLOG_BYTES: usize = 256 * 1024 * 1024;

/// An encoded message for the tower.
#[derive(Debug, Clone)]
pub(crate) struct Outgoing {
    /// The call that it ends. Progress has none, and is not sent twice.
    pub(crate) ends: Option<CallId>,
    pub(crate) json: Bytes,
}

impl Outgoing {
    fn result(call_id: CallId, outcome: Result<&RawValue, CallError>) -> Self {
        let json = CallResult::encode(&call_id, outcome.as_ref().copied());
        Self { ends: Some(call_id), json: json.into() }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Calls {
    state: Mutex<State>,
    queued: Notify,
}

#[derive(Debug, Default)]
struct State {
    /// Each running call's server.
    running: HashMap<CallId, String>,
    /// Calls whose results are in `unsent` or `sent`.
    answered: HashSet<CallId>,
    unsent: VecDeque<Outgoing>,
    /// Sent on this connection and not yet confirmed, oldest first.
    sent: VecDeque<Outgoing>,
    backlog_bytes: usize,
    over: HashSet<CallId>,
    over_in_order: VecDeque<CallId>,
}

impl State {
    fn push(&mut self, message: Outgoing) {
        self.answered.extend(message.ends.clone());
        self.backlog_bytes += message.json.len();
        self.unsent.push_back(message);
    }

    fn remember(&mut self, id: CallId) {
        if self.over.insert(id.clone()) {
            self.over_in_order.push_back(id);
        }
        if self.over_in_order.len() > REMEMBERED
            && let Some(oldest) = self.over_in_order.pop_front()
        {
            self.over.remove(&oldest);
        }
    }

    fn release(&mut self, message: Outgoing) {
        self.backlog_bytes -= message.json.len();
        if let Some(id) = message.ends {
            self.answered.remove(&id);
            self.remember(id);
        }
    }
}

impl Calls {
    /// Takes a call for `server`, and says whether to run it. One that isn't run has its answer.
    pub(crate) fn begin(&self, id: &CallId, server: &str, max_calls: usize) -> bool {
        let mut state = self.state.lock();
        let refusal = if state.running.contains_key(id) || state.answered.contains(id) {
            return false;
        } else if state.over.contains(id) {
            CallError::new(
                Failure::OutcomeUnknown,
                "this call reached the laptop before and was not run again: its outcome is unknown",
            )
        } else if state.running.len() >= max_calls {
            CallError::new(
                Failure::Busy,
                format!(
                    "the call was not run: the laptop is at its limit of {max_calls} calls in flight (`maxCalls`)"
                ),
            )
        } else if state.backlog_bytes > MAX_BACKLOG_BYTES {
            CallError::new(
                Failure::Busy,
                "the call was not run: the laptop is still sending 256 MiB of earlier results",
            )
        } else {
            state.running.insert(id.clone(), server.to_owned());
            return true;
        };
        state.push(Outgoing::result(id.clone(), Err(refusal)));
        self.queued.notify_one();
        false
    }

    pub(crate) fn running(&self) -> usize {
        self.state.lock().running.len()
    }

    pub(crate) fn is_running(&self, id: &CallId) -> bool {
        self.state.lock().running.contains_key(id)
    }

    /// Ends a call. If it was cancelled meanwhile, its outcome reaches nobody.
    pub(crate) fn finish(&self, id: CallId, outcome: Result<&RawValue, CallError>) {
        let mut state = self.state.lock();
        if state.running.remove(&id).is_some() {
            state.push(Outgoing::result(id, outcome));
            self.queued.notify_one();
        }
    }

    pub(crate) fn fail(&self, id: CallId, code: Failure, message: impl Into<String>) {
        self.finish(id, Err(CallError::new(code, message)));
    }

    /// Ends every running call, because the bridge stops.
    pub(crate) fn abandon(&self) {
        let running: Vec<_> = self.state.lock().running.keys().cloned().collect();
        for id in running {
            let message = "the bridge was stopped during the call, so its outcome is unknown";
            self.fail(id, Failure::OutcomeUnknown, message);
        }
    }

    pub(crate) fn progress(&self, call_id: CallId, params: Raw) {
        let mut state = self.state.lock();
        if state.backlog_bytes < MAX_BACKLOG_BYTES && state.running.contains_key(&call_id) {
            let json = Uplink::Progress(CallProgress { call_id, params }).encode().into();
            state.push(Outgoing { ends: None, json });
            self.queued.notify_one();
        }
    }

    /// Lets go of a running call, and names its server.
    pub(crate) fn cancel(&self, id: &CallId) -> Option<String> {
        let mut state = self.state.lock();
        let server = state.running.remove(id)?;
        state.remember(id.clone());
        Some(server)
    }

    /// Begins a connection: results that the last one didn't confirm are sent again. Gives the held calls.
    pub(crate) fn reconnect(&self) -> Vec<CallId> {
        let state = &mut *self.state.lock();
        state.sent.append(&mut state.unsent);
        state.unsent.extend(state.sent.drain(..).filter(|message| message.ends.is_some()));
        state.backlog_bytes = state.unsent.iter().map(|message| message.json.len()).sum();
        state.running.keys().chain(&state.answered).cloned().collect()
    }

    /// Waits until there is something to [`take`](Self::take).
    pub(crate) async fn ready(&self) {
        while self.state.lock().unsent.is_empty() {
            self.queued.notified().await;
        }
    }

    /// The next messages to send: one of any size, or as many as fit in `batch_bytes`.
    ///
    /// A result over `max_bytes` becomes an error, since the tower would end the connection over it.
    pub(crate) fn take(&self, batch_bytes: usize, max_bytes: usize) -> Vec<Outgoing> {
        let state = &mut *self.state.lock();
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while let Some(message) = state.unsent.pop_front() {
            let size = message.json.len();
            if size > max_bytes.saturating_add(crate::wire::ENVELOPE_BYTES / 2) {
                state.backlog_bytes -= size;
                let cause = format!("the tower's limit is {max_bytes} bytes");
                message.ends.into_iter().for_each(|id| state.push(undeliverable(id, size, &cause)));
            } else if bytes + size > batch_bytes && !batch.is_empty() {
                state.unsent.push_front(message);
                break;
            } else {
                bytes += size + 1;
                state.sent.push_back(message.clone());
                batch.push(message);
            }
        }
        batch
    }

    /// The tower has the oldest `count` messages that were taken.
    pub(crate) fn confirm(&self, count: usize) {
        let mut state = self.state.lock();
        for _ in 0..count {
            let Some(message) = state.sent.pop_front() else { break };
            state.release(message);
        }
    }

    /// All that was taken was refused, and would be again. Its largest message gives way to an
    /// error, or is dropped if it is no larger than one, and the others go back in the queue.
    pub(crate) fn refused(&self, cause: &str) {
        let state = &mut *self.state.lock();
        let largest = (0..state.sent.len()).max_by_key(|&index| state.sent[index].json.len());
        let Some(message) = largest.and_then(|index| state.sent.remove(index)) else { return };
        state.sent.append(&mut state.unsent);
        std::mem::swap(&mut state.sent, &mut state.unsent);
        let size = message.json.len();
        let error = message.ends.clone().map(|id| undeliverable(id, size, cause));
        state.release(message);
        error.into_iter().filter(|error| error.json.len() < size).for_each(|e| state.push(e));
    }

    /// The size of what was taken and is not yet confirmed.
    pub(crate) fn unconfirmed_bytes(&self) -> usize {
        self.state.lock().sent.iter().map(|message| message.json.len()).sum()
    }
}

fn undeliverable(id: CallId, bytes: usize, cause: &str) -> Outgoing {
    let message = format!("the tool ran, but its result of {bytes} bytes can't be sent: {cause}");
    Outgoing::result(id, Err(CallError::new(Failure::TooLarge, message)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn result(bytes: usize) -> Raw {
        serde_json::value::to_raw_value(&"x".repeat(bytes)).unwrap()
    }

    fn sent(calls: &Calls) -> Vec<String> {
        let batch = calls.take(usize::MAX, 100_000).into_iter();
        batch.map(|message| String::from_utf8(message.json.into()).unwrap()).collect()
    }

    #[test]
    fn a_call_runs_once_and_its_result_is_sent_until_confirmed() {
        let (calls, id) = (Calls::default(), CallId("1".into()));
        assert!(calls.begin(&id, "notes", 1));
        assert!(!calls.begin(&id, "notes", 1));
        calls.finish(id.clone(), Ok(&result(1)));
        let first = sent(&calls);
        assert_eq!(calls.reconnect(), std::slice::from_ref(&id));
        assert!(!calls.begin(&id, "notes", 1));
        assert_eq!(sent(&calls), first);
        calls.confirm(1);
        assert_eq!((calls.reconnect(), sent(&calls)), (vec![], vec![]));
        assert!(!calls.begin(&id, "notes", 1));
        assert!(sent(&calls)[0].contains("OUTCOME_UNKNOWN"));
    }

    #[test]
    fn a_result_that_cannot_be_sent_holds_up_no_other() {
        let calls = Calls::default();
        for (id, bytes) in [("small", 1), ("refused", 5000), ("huge", 200_000)] {
            assert!(calls.begin(&CallId(id.into()), "notes", 9));
            calls.finish(CallId(id.into()), Ok(&result(bytes)));
        }
        assert!(sent(&calls)[2].contains("the tower's limit is 100000 bytes"));
        calls.refused("HTTP 413");
        let again = sent(&calls);
        assert!(again[0].contains(r#""result":"x""#) && again[2].contains("HTTP 413"), "{again:?}");
        calls.confirm(3);
        assert_eq!(calls.state.lock().backlog_bytes, 0);
    }
}
