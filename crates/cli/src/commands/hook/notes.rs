//! What the ledger remembers of one session between its hooks.
//!
//! Hooks run side by side, so each note has its own key and none is read to be rewritten.

use std::fmt::Display;
use std::str::FromStr;

use autopilot_core::session::{Known, TodoChange};
use autopilot_core::{RecordId, StoreResult};
use autopilot_store_local::ledger::Ledger;
use autopilot_store_local::sql;

use crate::error::CliResult;

/// A single value that is kept for a session.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Note {
    /// How full the context is, which only the status line is told.
    ContextUsage,
    /// The time of the first reply.
    Began,
    /// The first flight that the session was counted towards.
    Flight,
    /// The budget's limit that the user was last told of.
    Warned,
}

pub(crate) struct Notes {
    pub(super) ledger: Ledger,
    prefix: String,
}

impl Notes {
    pub(crate) fn new(ledger: Ledger, session: &str) -> Self {
        Self { ledger, prefix: format!("session/1/{}/", RecordId::derive(session.as_bytes())) }
    }

    pub(crate) fn get<T: FromStr>(&self, note: Note) -> StoreResult<Option<T>> {
        Ok(self.ledger.get(&format!("{}{note:?}", self.prefix))?.and_then(|text| text.parse().ok()))
    }

    pub(crate) fn put(&self, note: Note, value: impl Display) -> StoreResult<()> {
        self.ledger.put(&format!("{}{note:?}", self.prefix), &value.to_string())
    }

    /// Notes a change to the todo list, after all those before it.
    pub(super) fn add(&self, change: &TodoChange) -> CliResult {
        let change = serde_json::to_string(change).expect("a change is plain data");
        let text = "INSERT INTO cache SELECT $1 || printf('%09d', count(*)), $2 FROM cache
                    WHERE key > $1 AND key < $1 || ':'";
        Ok(self.ledger.write(vec![sql!(text, self.todos(), change)]).map(drop)?)
    }

    fn todos(&self) -> String {
        format!("{}todo/", self.prefix)
    }

    /// The todo list, as those changes leave it.
    pub(super) fn known(&self) -> StoreResult<Known> {
        let mut known = Known::default();
        for (_, change) in self.ledger.with_prefix(&self.todos())? {
            serde_json::from_str(&change).into_iter().for_each(|change| known.change(change));
        }
        Ok(known)
    }

    /// Forgets the session.
    pub(super) fn clear(&self) -> StoreResult<()> {
        let text = "DELETE FROM cache WHERE key > $1 AND key < $1 || '~'";
        self.ledger.write(vec![sql!(text, &self.prefix)]).map(drop)
    }
}
