//! One unbroken connection to Redis, and all that is known of the other replicas through it.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

use super::note::{AskId, Letter, Note, ReplicaId};
use super::wire::{Commands, Inbox, Wire};
use crate::relay::Relay;
use crate::relay::hub::LaptopKey;
use crate::relay::link::ProgressSink;
use crate::relay::replicas::{Answer, Presence, Request, Unanswered};

const BEACON: Duration = Duration::from_millis(500);

/// A replica that is still subscribed, but hasn't been heard for this long, is taken for dead.
const SILENCE: Duration = Duration::from_secs(10);

/// How long a replica that stops waits for its last answers to leave.
const FAREWELL: Duration = Duration::from_secs(1);

const BATCH: usize = 256;

/// Progress is dropped while this much waits to be published.
const MAX_BACKLOG_BYTES: usize = 16 * 1024 * 1024;

struct Asked {
    reply: oneshot::Sender<Result<Answer, Unanswered>>,
    progress: Option<ProgressSink>,
}

/// What we have with one other replica. Dropping it fails what we asked, and stops what it asked.
struct Peer {
    heard: Instant,
    asked: HashMap<AskId, Asked>,
    serving: HashMap<AskId, AbortHandle>,
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.serving.values().for_each(AbortHandle::abort);
    }
}

#[derive(Default)]
struct State {
    peers: HashMap<ReplicaId, Peer>,
    homes: HashMap<LaptopKey, (ReplicaId, Presence)>,
    last_ask: AskId,
}

pub(super) struct Session {
    commands: Commands,
    state: Mutex<State>,
    outbox: mpsc::UnboundedSender<Letter>,
    backlog_bytes: AtomicUsize,
}

impl Session {
    /// Runs until Redis is lost or the relay has drained. `share` gets the session while it lasts.
    pub(super) async fn run(
        relay: &Arc<Relay>,
        Wire { commands, inbox }: Wire,
        share: impl Fn(Option<Arc<Self>>),
    ) -> io::Result<()> {
        let (outbox, letters) = mpsc::unbounded_channel();
        let (state, backlog_bytes) = Default::default();
        let session = Arc::new(Self { commands, state, outbox, backlog_bytes });
        share(Some(Arc::clone(&session)));
        let ended = tokio::select! {
            ended = session.write(relay, letters) => ended,
            ended = session.read(relay, inbox) => ended,
            () = session.beat(relay) => Ok(()),
        };
        share(None);
        session.peers().into_iter().for_each(|peer| session.forget(relay, peer));
        ended
    }

    pub(super) fn commands(&self) -> Commands {
        self.commands.clone()
    }

    pub(super) fn peers(&self) -> Vec<ReplicaId> {
        self.state.lock().peers.keys().copied().collect()
    }

    pub(super) fn home(&self, laptop: LaptopKey) -> Option<(ReplicaId, Presence)> {
        self.state.lock().homes.get(&laptop).copied()
    }

    pub(super) fn announce(&self, presence: Presence) {
        if presence.connected {
            self.state.lock().homes.remove(&presence.laptop);
        }
        self.send(None, Note::Home(presence), Bytes::new());
    }

    fn send(&self, to: Option<ReplicaId>, note: Note, payload: Bytes) {
        self.backlog_bytes.fetch_add(payload.len(), Ordering::Relaxed);
        // This fails only once the session is over, and then so does all that waits on it.
        drop(self.outbox.send(Letter { to, note, payload }));
    }

    fn with_peer<T>(&self, peer: ReplicaId, act: impl FnOnce(&mut Peer) -> Option<T>) -> Option<T> {
        self.state.lock().peers.get_mut(&peer).and_then(act)
    }

    pub(super) async fn ask(
        &self,
        to: ReplicaId,
        request: Request,
        payload: Bytes,
        progress: Option<ProgressSink>,
    ) -> Result<Answer, Unanswered> {
        let (reply, answer) = oneshot::channel();
        let wants_progress = progress.is_some();
        let id = {
            let State { peers, last_ask, .. } = &mut *self.state.lock();
            *last_ask += 1;
            let peer = peers.get_mut(&to).ok_or(Unanswered::NotSent)?;
            peer.asked.insert(*last_ask, Asked { reply, progress });
            *last_ask
        };
        let _withdraw = Withdraw { session: self, to, id };
        self.send(Some(to), Note::Ask { id, request, progress: wants_progress }, payload);
        answer.await.unwrap_or(Err(Unanswered::Lost))
    }

    fn settle(&self, peer: ReplicaId, id: AskId, answer: Result<Answer, Unanswered>) {
        if let Some(asked) = self.with_peer(peer, |peer| peer.asked.remove(&id)) {
            drop(asked.reply.send(answer));
        }
    }

    fn forget(&self, relay: &Relay, peer: ReplicaId) {
        let mut state = self.state.lock();
        let gone = state.peers.remove(&peer);
        let laptops: Vec<_> = state.homes.extract_if(|_, (home, _)| *home == peer).collect();
        drop((state, gone));
        laptops.iter().for_each(|(laptop, _)| relay.directory.stir(laptop.owner));
    }

    async fn write(
        &self,
        relay: &Relay,
        mut letters: mpsc::UnboundedReceiver<Letter>,
    ) -> io::Result<()> {
        let (mut commands, mut batch) = (self.commands(), Vec::new());
        while letters.recv_many(&mut batch, BATCH).await > 0 {
            let heard = commands.publish(&batch).await.map_err(io::Error::other)?;
            let mut absent = Vec::new();
            for (letter, heard) in batch.drain(..).zip(heard) {
                self.backlog_bytes.fetch_sub(letter.payload.len(), Ordering::Relaxed);
                match (letter.to.filter(|_| heard == 0), letter.note) {
                    (_, Note::Bye) => return Ok(()),
                    (Some(peer), Note::Ask { id, .. }) => {
                        self.settle(peer, id, Err(Unanswered::NotSent));
                        absent.push(peer);
                    }
                    (peer, _) => absent.extend(peer),
                }
            }
            absent.into_iter().for_each(|peer| self.forget(relay, peer));
        }
        Ok(())
    }

    /// Shows that we are there, finds out who isn't, and says goodbye once the relay has drained.
    async fn beat(&self, relay: &Relay) {
        let beats = async {
            loop {
                self.send(None, Note::Beacon, Bytes::new());
                for peer in self.peers() {
                    let silent = self.with_peer(peer, |peer| Some(peer.heard.elapsed() > SILENCE));
                    if silent == Some(true) {
                        self.forget(relay, peer);
                    }
                    // Redis says how many heard a note, so one to a dead replica shows it up.
                    let note = if silent == Some(true) { Note::Forgotten } else { Note::Beacon };
                    self.send(Some(peer), note, Bytes::new());
                }
                tokio::time::sleep(BEACON).await;
            }
        };
        relay.drained.run_until_cancelled(beats).await;
        let deadline = Instant::now() + FAREWELL;
        while Instant::now() < deadline
            && self.state.lock().peers.values().any(|peer| !peer.serving.is_empty())
        {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        self.send(None, Note::Bye, Bytes::new());
        tokio::time::sleep(FAREWELL).await;
    }

    async fn read(self: &Arc<Self>, relay: &Arc<Relay>, mut inbox: Inbox) -> io::Result<()> {
        loop {
            // Our own beacons come back, so silence means that the connection is dead.
            let (from, note, payload) = tokio::time::timeout(SILENCE, inbox.next()).await??;
            if from == self.commands.me {
                continue;
            }
            self.greet(relay, from);
            match note {
                Note::Beacon => {}
                Note::Bye => self.forget(relay, from),
                Note::Forgotten => return Err(io::Error::other("another replica gave us up")),
                Note::Home(presence) => self.learn(relay, from, presence),
                Note::Ask { id, request, progress } => {
                    self.serve(relay, from, id, request, payload, progress);
                }
                Note::Withdraw(id) => {
                    self.with_peer(from, |peer| peer.serving.remove(&id).map(|task| task.abort()));
                }
                Note::Step(id) => {
                    if let Some(sink) =
                        self.with_peer(from, |peer| peer.asked.get(&id)?.progress.clone())
                    {
                        sink(serde_json::from_slice(&payload)?);
                    }
                }
                Note::Answer { id, status } => {
                    let status = StatusCode::from_u16(status).map_err(io::Error::other)?;
                    self.settle(from, id, Ok(Answer { status, body: payload }));
                }
            }
        }
    }

    /// Notes that `from` is alive, and tells a stranger of our laptops.
    fn greet(&self, relay: &Relay, from: ReplicaId) {
        let heard = Instant::now();
        if self.with_peer(from, |peer| Some(std::mem::replace(&mut peer.heard, heard))).is_some() {
            return;
        }
        let peer = Peer { heard, asked: HashMap::new(), serving: HashMap::new() };
        self.state.lock().peers.insert(from, peer);
        self.send(Some(from), Note::Beacon, Bytes::new());
        for (laptop, link) in relay.links.all() {
            link.with_presence(laptop, |presence| {
                self.send(Some(from), Note::Home(presence), Bytes::new());
            });
        }
    }

    fn learn(&self, relay: &Relay, from: ReplicaId, presence: Presence) {
        let has_moved_there = presence.connected && relay.yield_to(presence);
        {
            let homes = &mut self.state.lock().homes;
            let is_news = match homes.get(&presence.laptop) {
                Some((home, _)) if *home == from => true,
                Some((_, known)) if known.connected => {
                    has_moved_there && presence.is_later_than(*known)
                }
                _ => has_moved_there,
            };
            if is_news {
                homes.insert(presence.laptop, (from, presence));
            }
        }
        relay.directory.stir(presence.laptop.owner);
    }

    fn serve(
        self: &Arc<Self>,
        relay: &Arc<Relay>,
        from: ReplicaId,
        id: AskId,
        request: Request,
        payload: Bytes,
        wants_progress: bool,
    ) {
        let (session, relay) = (Arc::clone(self), Arc::clone(relay));
        let progress = wants_progress.then(|| {
            let session = Arc::clone(self);
            Arc::new(move |params: &RawValue| {
                if session.backlog_bytes.load(Ordering::Relaxed) < MAX_BACKLOG_BYTES {
                    session.send(Some(from), Note::Step(id), params.get().to_owned().into());
                }
            }) as ProgressSink
        });
        let task = async move {
            let Answer { status, body } = relay.answer(request, payload, progress).await;
            session.send(Some(from), Note::Answer { id, status: status.as_u16() }, body);
            session.with_peer(from, |peer| peer.serving.remove(&id));
        };
        // Spawned under the lock, so that the task can't finish before it is listed.
        self.with_peer(from, |peer| peer.serving.insert(id, tokio::spawn(task).abort_handle()));
    }
}

/// Withdraws a request whose asker has gone.
struct Withdraw<'a> {
    session: &'a Session,
    to: ReplicaId,
    id: AskId,
}

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        if self.session.with_peer(self.to, |peer| peer.asked.remove(&self.id)).is_some() {
            self.session.send(Some(self.to), Note::Withdraw(self.id), Bytes::new());
        }
    }
}
