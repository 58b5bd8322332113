//! The seam between replicas: what one asks of another, and how that is answered.
//!
//! A laptop's connection and calls live on one replica, its *home*. Any other passes calls, polls
//! and results to the home and waits for the answer.
//!
//! **Invariant:** nothing is asked twice. If an answer can't come, the asker is told so.

use std::time::Duration;

use async_trait::async_trait;
use autopilot_bridge::wire::{CallId, InstanceId};
use bytes::Bytes;
use http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Relay;
use super::hub::LaptopKey;
use super::link::{Outgoing, ProgressSink};
use super::polling::Visit;
use crate::{TokenId, UserId};

/// What one replica asks of another. A payload travels beside it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Request {
    /// Run the call in the payload.
    Call { laptop: LaptopKey, id: CallId },
    /// Answer a polling laptop's request, whose body is the payload.
    Visit(Visit),
    /// This user's collections, laptops or preferences have changed in the database.
    Changed(UserId),
    /// This user cancels the request with this key.
    Cancel(UserId, String),
    /// Write out the call log, which is about to be read.
    FlushLog,
    /// Do nothing. The answer shows that all that was said before has been heard.
    CatchUp,
}

/// An HTTP reply, which may cross between replicas.
#[derive(Debug)]
pub(super) struct Answer {
    pub(super) status: StatusCode,
    pub(super) body: Bytes,
}

impl Answer {
    pub(super) fn json(status: StatusCode, body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).expect("an answer has only text for keys");
        Self { status, body: body.into() }
    }
}

/// Why a request has no answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "only Redis joins replicas"))]
pub(super) enum Unanswered {
    /// No replica got it.
    NotSent,
    /// A replica may have acted on it.
    Lost,
}

/// What a home says of a laptop.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Presence {
    pub(super) laptop: LaptopKey,
    pub(super) instance: Option<InstanceId>,
    pub(super) epoch: u64,
    /// When the connection opened, by its home's clock.
    pub(super) since: Timestamp,
    pub(super) connected: bool,
}

impl Presence {
    /// Of two homes, the one with the later connection wins. Clocks decide only where epochs can't.
    pub(super) fn is_later_than(self, other: Self) -> bool {
        match self.instance == other.instance {
            true => (self.epoch, self.since) > (other.epoch, other.since),
            false => self.since > other.since,
        }
    }
}

/// The other replicas.
#[async_trait]
pub(super) trait Replicas: Send + Sync {
    /// Whether they can be reached just now.
    fn are_reachable(&self) -> bool;

    /// Whether `laptop` is connected to one of them.
    fn have(&self, laptop: LaptopKey) -> bool;

    /// Tells them of a laptop whose home this is.
    fn announce(&self, presence: Presence);

    /// Asks `laptop`'s home. Dropping the future withdraws the request.
    async fn ask(
        &self,
        laptop: LaptopKey,
        request: Request,
        payload: Bytes,
        progress: Option<ProgressSink>,
    ) -> Result<Answer, Unanswered>;

    /// Asks them all, and waits a moment for them to have acted.
    async fn tell(&self, request: Request);

    /// Counts a call against the limit that all share. `None` means that the count can't be reached.
    async fn admit(&self, key: TokenId, cost: Duration) -> Option<Result<(), Duration>>;
}

impl Relay {
    /// Has the other replicas act on `request`, if there are any.
    pub(super) async fn tell_replicas(&self, request: Request) {
        if let Some(replicas) = &self.replicas {
            replicas.tell(request).await;
        }
    }

    /// Answers another replica.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "only Redis joins replicas"))]
    pub(super) async fn answer(
        &self,
        request: Request,
        payload: Bytes,
        progress: Option<ProgressSink>,
    ) -> Answer {
        match request {
            Request::Call { laptop, id } => {
                let ending =
                    self.call_here(laptop, Outgoing { id, frame: payload, progress }).await;
                return Answer::json(StatusCode::OK, &ending);
            }
            Request::Visit(visit) => return self.visit_from_replica(visit, &payload).await,
            Request::Changed(user) => self.directory.forget(user),
            Request::Cancel(user, key) => drop(self.cancellers.cancel(user, key)),
            Request::FlushLog => self.flush_log().await,
            Request::CatchUp => {}
        }
        Answer { status: StatusCode::OK, body: Bytes::new() }
    }
}
