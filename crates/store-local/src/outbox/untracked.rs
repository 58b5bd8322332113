//! Untracked runs, whose whole record waits in the outbox until it is written into their folder.

use std::path::Path;

use autopilot_core::run::{Event, Line, RunHead, RunPush, Writer};
use autopilot_core::{StoreError, StoreResult, time};

use super::{Address, Courier, Held, Item, Outbox};
use crate::runs::RunFolder;
use crate::sql;
use crate::sql::Statement;

/// The rows of one untracked run. The `IN` lets the index serve.
const ROWS: &str =
    "FROM outbox WHERE subject = $1 AND kind IN ('run', 'untracked') AND kind <> 'run'";

/// An untracked run's record.
pub(crate) struct Untracked {
    pub(crate) head: RunHead,
    pub(crate) lines: Vec<Line>,
}

fn item(root: &str, folder: &Path, push: &RunPush) -> StoreResult<Vec<Item>> {
    Ok(vec![Item { kind: "untracked", ..Item::run(root, folder, push)? }])
}

impl Outbox {
    /// Queues the start of the run in `folder`.
    pub(crate) fn start_untracked(
        &self,
        to: &Address,
        folder: &Path,
        head: RunHead,
        first: Line,
    ) -> StoreResult<()> {
        let root = head.project.key.path.clone();
        let (key, lines) = (head.index.key(), vec![first]);
        let push = RunPush { key, head: Some(Box::new(head)), after: None, lines };
        self.add(to, item(&root, folder, &push)?)
    }

    /// Queues an event of the run in `folder`. False means that it is no untracked run, or is none any more.
    pub(crate) fn append_untracked(&self, folder: &RunFolder, event: &Event) -> StoreResult<bool> {
        if !self.is_flagged(None) {
            return Ok(false);
        }
        let held = self.hold()?;
        let query = format!("SELECT tower, owner, root, payload {ROWS} ORDER BY id DESC LIMIT 1");
        let rows = self.ledger()?.rows(sql!(query, &*folder.path().to_string_lossy()))?;
        let Some(row) = rows.first().filter(|_| !folder.has_index()) else { return Ok(false) };
        let before: RunPush = row.json(3)?;
        if let Some(line) = before.lines.last()
            && let Some(status) = line.read()?.event.ending()
        {
            return Ok(event.check_after_end(status).map(|()| true)?);
        }
        folder.check_artifact(event)?;
        let (now, after) = (time::now(), before.last());
        let line = Line::new(event, after.unwrap_or_default().next(Writer::Folder, now), now)?;
        let push = RunPush { key: before.key, head: None, after, lines: vec![line] };
        let to = Address { tower: row.get(0)?, owner: row.get(1)? };
        self.add_held(&held, &to, item(row.get(2)?, folder.path(), &push)?).map(|()| true)
    }

    /// The record of the run in `folder`, if it is untracked.
    pub(crate) fn untracked(&self, folder: &Path) -> StoreResult<Option<Untracked>> {
        if !self.is_flagged(None) {
            return Ok(None);
        }
        let query = sql!(format!("SELECT payload {ROWS} ORDER BY id"), &*folder.to_string_lossy());
        let (mut head, mut lines) = (None, Vec::new());
        for row in self.ledger()?.rows(query)? {
            let push: RunPush = row.json(0)?;
            head = head.or(push.head);
            lines.extend(push.lines);
        }
        Ok(head.map(|head| Untracked { head: *head, lines }))
    }

    /// Gives a record to the runs that began untracked while `tower` was down.
    /// Returns the reason for each row that had to be set aside.
    pub(super) fn adopt_for(&self, tower: &str, owner: Option<&str>) -> StoreResult<Vec<String>> {
        let runs = sql!(
            "SELECT subject, COUNT(*) FROM outbox WHERE tower = $1 AND (owner IS NULL OR owner = $2)
             AND kind = 'untracked' AND rejected IS NULL GROUP BY subject",
            tower,
            owner
        );
        let to = Address { tower: Some(tower.to_owned()), owner: owner.map(str::to_owned) };
        Ok(self.adopt(runs, &to)?.1)
    }

    /// Gives a record to the runs of the project at `root` that began with no tower configured: in their
    /// folders, and queued for `courier` if there is one. Returns how many runs, and the reason for each
    /// row that had to be set aside.
    pub fn adopt_unbound(
        &self,
        root: &str,
        courier: Option<&Courier>,
    ) -> StoreResult<(usize, Vec<String>)> {
        if !self.is_flagged(None) {
            return Ok((0, Vec::new()));
        }
        let runs = sql!(
            "SELECT subject, COUNT(*) FROM outbox WHERE tower IS NULL AND root = $1
             AND kind = 'untracked' AND rejected IS NULL GROUP BY subject",
            root
        );
        let adopted = self.adopt(runs, &courier.map(Courier::address).unwrap_or_default())?;
        self.lower(None).map(|()| adopted)
    }

    fn adopt(&self, runs: Statement, to: &Address) -> StoreResult<(usize, Vec<String>)> {
        let held = self.hold()?;
        let (mut adopted, mut rejected) = (0, Vec::new());
        for row in self.ledger()?.rows(runs)? {
            let subject: &str = row.get(0)?;
            let next = match self.adopt_one(&held, Path::new(subject), to) {
                Err(error) => {
                    rejected.extend(vec![error.to_string(); row.get(1)?]);
                    let update = "UPDATE outbox SET rejected = $2 WHERE id IN";
                    sql!(format!("{update} (SELECT id {ROWS})"), subject, error.to_string())
                }
                Ok(()) if to.tower.is_some() => {
                    adopted += 1;
                    let update =
                        "UPDATE outbox SET kind = 'run', tower = $2, owner = $3 WHERE id IN";
                    let (tower, owner) = (to.tower.as_ref(), to.owner.as_ref());
                    sql!(format!("{update} (SELECT id {ROWS})"), subject, tower, owner)
                }
                // The folder is the record now, and a later `sync` carries it to a tower.
                Ok(()) => {
                    adopted += 1;
                    sql!(format!("DELETE {ROWS}"), subject)
                }
            };
            self.ledger()?.write(vec![next])?;
        }
        Ok((adopted, rejected))
    }

    fn adopt_one(&self, held: &Held, folder: &Path, to: &Address) -> StoreResult<()> {
        self.raise(held, to.tower.as_deref())?;
        let lost = || StoreError::NotFound("the run's start was discarded".into());
        let Untracked { head, lines } = self.untracked(folder)?.ok_or_else(lost)?;
        RunFolder::at(folder.to_owned()).write_record(head.index, to.tower.as_deref(), &lines)
    }
}
