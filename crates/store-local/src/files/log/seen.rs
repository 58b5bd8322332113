//! The ids that a reader has met.

use std::collections::HashSet;

use autopilot_core::RecordId;

/// A set of ids. Ours sort by time, so most of a log's come in order and need no hashing.
#[derive(Debug, Default)]
pub(in crate::files) struct Seen {
    rising: Vec<RecordId>,
    /// Each is less than the last of `rising`.
    others: HashSet<RecordId>,
}

impl Seen {
    fn is_past_all(&self, id: RecordId) -> bool {
        self.rising.last().is_none_or(|last| *last < id)
    }

    pub(super) fn contains(&self, id: RecordId) -> bool {
        !self.is_past_all(id)
            && (self.rising.binary_search(&id).is_ok() || self.others.contains(&id))
    }

    /// Says whether `id` is new.
    pub(super) fn insert(&mut self, id: RecordId) -> bool {
        if self.is_past_all(id) {
            self.rising.push(id);
            return true;
        }
        self.rising.binary_search(&id).is_err() && self.others.insert(id)
    }
}
