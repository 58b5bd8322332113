//! What all records share.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Checkpoint, CostRecord, Entry, ExecutionId, Invalid, Lane, RecordId, time};

/// A record's identity: which it is, and when, where and by whom it was made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stamp {
    /// A store keeps one record for each id.
    pub id: RecordId,
    /// The record's own time, to the microsecond. "Latest" goes by this, then by the id.
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// Its flight. Without one, a tower files the record under the caller's open flight.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub execution_id: Option<ExecutionId>,
    /// Its lane. There is none outside git, unless one was named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lane: Option<Lane>,
    /// Who made it. A tower replaces this with the token's user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

impl Stamp {
    /// The stamp of a record made now.
    pub fn now(lane: Option<Lane>) -> Self {
        Self {
            id: RecordId::generate(),
            created_at: time::now(),
            execution_id: None,
            lane,
            author: None,
        }
    }

    /// Refuses a time that a caller gave, if it is still to come: [`Stamp::follow`] would date every
    /// later checkpoint after it. `slack` allows for another machine's clock.
    pub fn check_past(&self, slack: SignedDuration) -> Result<(), Invalid> {
        if self.created_at.duration_since(time::now()) > slack {
            return Err(Invalid(format!(
                "{:.0} is in the future: give a time that has passed, or none for now",
                self.created_at
            )));
        }
        Ok(())
    }

    /// Whether the record was made just now, and is not backdated or replayed.
    pub fn is_fresh(&self) -> bool {
        time::now().duration_since(self.created_at).as_secs().abs() < 60
    }

    /// Moves a record that was made just now to after `latest`, if that lies in the future.
    ///
    /// The clock was set back, or another machine's runs ahead, and the newest work must not be hidden
    /// by that. A replay of an older record keeps its time.
    pub fn follow(&mut self, latest: Timestamp) {
        if self.is_fresh() && latest > time::now() && latest >= self.created_at {
            self.created_at = time::just_after(latest);
        }
    }
}

/// Anything that can be written to a [`Store`](crate::Store).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// Where the agent stands.
    Checkpoint(Checkpoint),
    /// Progress or activity.
    Entry(Entry),
    /// Tokens and money spent.
    Cost(CostRecord),
}

impl Record {
    /// The record's identity.
    pub fn stamp(&self) -> &Stamp {
        match self {
            Self::Checkpoint(checkpoint) => &checkpoint.stamp,
            Self::Entry(entry) => &entry.stamp,
            Self::Cost(cost) => &cost.stamp,
        }
    }

    /// The record's identity, for a store to complete.
    pub fn stamp_mut(&mut self) -> &mut Stamp {
        match self {
            Self::Checkpoint(checkpoint) => &mut checkpoint.stamp,
            Self::Entry(entry) => &mut entry.stamp,
            Self::Cost(cost) => &mut cost.stamp,
        }
    }

    /// Checks the limits that the fields' types don't. Every store calls this before it writes or queues.
    pub fn check(&self) -> Result<(), Invalid> {
        match self {
            Self::Checkpoint(checkpoint) => checkpoint.check(),
            Self::Entry(entry) => entry.check(),
            Self::Cost(cost) => cost.check(),
        }
    }
}
