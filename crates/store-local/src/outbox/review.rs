//! Showing what waits, and dealing with what was set aside.

use autopilot_core::StoreResult;
use autopilot_core::text::counted;
use jiff::Timestamp;
use serde::Serialize;

use super::{Courier, Outbox};
use crate::sql;

/// How much is in the outbox.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Waiting {
    /// What `sync` would send from here: for this tower and user, and this project's untracked runs.
    pub pending: u64,
    /// What is for another tower or user, or is another project's untracked run.
    pub elsewhere: u64,
    /// What was rejected for good, and is set aside.
    pub rejected: u64,
    /// When the oldest that is pending was queued.
    pub oldest: Option<Timestamp>,
}

impl Waiting {
    /// One sentence for each count that is not zero, with the next step.
    pub fn sentences(&self) -> Vec<String> {
        let kinds = [
            (self.pending, "waiting in the outbox: run `autopilot sync`"),
            (self.rejected, "rejected by the tower and set aside: see `autopilot sync --list`"),
            (
                self.elsewhere,
                "waiting for another tower, user or project: see `autopilot sync --list`",
            ),
        ];
        let sentence = |(count, what)| format!("{} {what}", counted(count, "record", "records"));
        kinds.into_iter().filter(|&(count, _)| count > 0).map(sentence).collect()
    }
}

/// One row of the outbox.
#[derive(Debug, Clone, Serialize)]
pub struct Queued {
    /// Its number.
    pub id: i64,
    /// When it was queued.
    pub queued_at: Timestamp,
    /// `checkpoint`, `entry`, `cost`, `run` or `untracked`.
    pub kind: String,
    /// The tower that it is for.
    pub tower: Option<String>,
    /// The user that it is for.
    pub user: Option<String>,
    /// Its project's folder.
    pub project: String,
    /// Why it was set aside.
    pub rejected: Option<String>,
    /// What would be sent.
    pub content: serde_json::Value,
}

impl Outbox {
    /// How much waits, seen from the project at `root` and its tower. An empty outbox opens nothing.
    pub fn waiting(&self, root: &str, courier: Option<&Courier>) -> StoreResult<Waiting> {
        let mut waiting = Waiting::default();
        if !self.is_flagged(None) {
            return Ok(waiting);
        }
        let to = courier.map(Courier::address).unwrap_or_default();
        let query = sql!(
            "SELECT CASE WHEN rejected IS NOT NULL THEN 'rejected'
                         WHEN tower = $1 AND (owner IS NULL OR owner = $2) THEN 'pending'
                         WHEN tower IS NULL AND root = $3 THEN 'pending'
                         ELSE 'elsewhere' END, COUNT(*), MIN(queued_at)
             FROM outbox GROUP BY 1",
            to.tower,
            to.owner,
            root
        );
        for row in self.ledger()?.rows(query)? {
            match row.get(0)? {
                "pending" => (waiting.pending, waiting.oldest) = (row.get(1)?, row.get(2)?),
                "rejected" => waiting.rejected = row.get(1)?,
                _ => waiting.elsewhere = row.get(1)?,
            }
        }
        Ok(waiting)
    }

    /// Every row: those set aside, then the rest, oldest first.
    pub fn list(&self) -> StoreResult<Vec<Queued>> {
        if !self.is_flagged(None) {
            return Ok(Vec::new());
        }
        let rows = self.ledger()?.rows(sql!(
            "SELECT id, queued_at, kind, tower, owner, root, rejected, payload FROM outbox
             ORDER BY rejected IS NULL, id"
        ))?;
        let queued = rows.iter().map(|row| {
            Ok(Queued {
                id: row.get(0)?,
                queued_at: row.get(1)?,
                kind: row.get(2)?,
                tower: row.get(3)?,
                user: row.get(4)?,
                project: row.get(5)?,
                rejected: row.get(6)?,
                content: row.json(7).or_else(|_| row.get::<&str>(7).map(Into::into))?,
            })
        });
        queued.collect()
    }

    /// Puts what was set aside for `tower`, or for none, back in the queue.
    pub fn retry(&self, tower: Option<&str>) -> StoreResult<()> {
        if self.is_flagged(None) {
            let held = self.hold()?;
            self.raise(&held, tower)?;
            let retry = "UPDATE outbox SET rejected = NULL WHERE tower IS NULL OR tower = $1";
            self.ledger()?.write(vec![sql!(retry, tower)])?;
        }
        Ok(())
    }

    /// Deletes the rows with these numbers for good, and gives how many there were.
    pub fn discard(&self, ids: &[i64]) -> StoreResult<u64> {
        let delete = ids.iter().map(|&id| sql!("DELETE FROM outbox WHERE id = $1", id));
        let outcomes = self.ledger()?.write(delete.collect())?;
        self.lower(None)?;
        Ok(outcomes.iter().map(|outcome| outcome.changed).sum())
    }
}
