//! What replicas say to each other.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::relay::replicas::{Presence, Request};

autopilot_core::uuid_id!(
    /// Names a replica for as long as it keeps one connection to Redis.
    ReplicaId,
    "a replica"
);

/// Numbers the requests of one replica.
pub(super) type AskId = u64;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Note {
    /// A sign of life. A replica that hears from a stranger introduces itself.
    Beacon,
    /// The sender stops.
    Bye,
    /// The sender found the receiver silent, and has dropped all that they had between them.
    Forgotten,
    /// A laptop whose home is the sender.
    Home(Presence),
    Ask {
        id: AskId,
        request: Request,
        progress: bool,
    },
    Withdraw(AskId),
    /// The payload is a step of progress.
    Step(AskId),
    /// The payload is the answer's body.
    Answer {
        id: AskId,
        status: u16,
    },
}

/// A note on its way out.
#[derive(Debug)]
pub(super) struct Letter {
    /// Without one, it goes to every replica.
    pub(super) to: Option<ReplicaId>,
    pub(super) note: Note,
    pub(super) payload: Bytes,
}
