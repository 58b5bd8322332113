//! Sending what waits, in batches.
//!
//! A tower stores each record and line once, so it does no harm if two commands send the same rows, or
//! if one dies between sending rows and deleting them.

use std::collections::BTreeMap;
use std::path::Path;

use autopilot_core::run::RunPush;
use autopilot_core::{ProjectId, Record, StoreError, StoreResult};

use super::{Courier, is_for_good, to_json};
use crate::runs::RunFolder;
use crate::sql;
use crate::sql::Row;

const BATCH_ROWS: usize = 1000;

/// A batch stops growing at this size, which leaves room in a request for one more of the largest rows.
const BATCH_BYTES: usize = 512 * 1024;

/// What came of sending.
#[derive(Debug, Default)]
pub struct Delivery {
    /// How many records and events the tower now has that were waiting.
    pub sent: usize,
    /// The reason for each that it rejected for good.
    pub rejected: Vec<String>,
    /// Why some could not be offered. They still wait.
    pub stopped: Option<StoreError>,
}

impl Delivery {
    /// Fails if the tower can't be used at all. Anything less is added to `warnings`.
    pub fn check(self, warnings: &mut Vec<String>) -> StoreResult<()> {
        if let Some(reason) = self.rejected.first() {
            warnings.push(format!(
                "{} from the outbox rejected and set aside ({reason}): see `autopilot sync --list`",
                self.rejected.len()
            ));
        }
        match self.stopped {
            Some(error) if error.shuts_out() => {
                return Err(error);
            }
            Some(error) => warnings.push(format!("the outbox was not emptied: {error}")),
            None => {}
        }
        Ok(())
    }
}

/// The rows of one batch that are done with.
#[derive(Default)]
struct Settled {
    sent: Vec<i64>,
    rejected: Vec<(i64, String)>,
}

impl Settled {
    /// Takes the outcome of some rows. An error that may pass is handed back.
    fn take(&mut self, ids: &[i64], outcome: StoreResult<()>) -> StoreResult<()> {
        match outcome {
            Ok(()) => self.sent.extend(ids),
            Err(error) if is_for_good(&error) => {
                self.rejected.extend(ids.iter().map(|&id| (id, error.to_string())));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// The rows' payloads. One that can't be read is set aside, where it still shows.
    fn read<T: serde::de::DeserializeOwned>(
        &mut self,
        rows: &[&Row],
    ) -> StoreResult<Vec<(i64, T)>> {
        let mut payloads = Vec::with_capacity(rows.len());
        for row in rows {
            match serde_json::from_str(row.get(3)?) {
                Ok(payload) => payloads.push((row.get(0)?, payload)),
                Err(error) => self.rejected.push((row.get(0)?, format!("unreadable: {error}"))),
            }
        }
        Ok(payloads)
    }
}

impl Courier {
    /// Sends all that waits for this tower and user, untracked runs included.
    pub async fn drain(&self) -> Delivery {
        let mut delivery = Delivery::default();
        if let Err(error) = self.drain_into(&mut delivery).await {
            delivery.stopped = Some(error);
        }
        delivery
    }

    async fn drain_into(&self, delivery: &mut Delivery) -> StoreResult<()> {
        let owner = self.remote.user().await?;
        if !self.outbox.is_flagged(None) {
            return Ok(());
        }
        delivery.rejected.extend(self.outbox.adopt_for(&self.tower, owner.as_deref())?);
        let ledger = self.outbox.ledger()?;
        let mut last = 0_i64;
        loop {
            let query = sql!(
                "SELECT id, kind, subject, payload FROM outbox
                 WHERE tower = $1 AND id > $2 AND (owner IS NULL OR owner = $3)
                 AND rejected IS NULL AND kind <> 'untracked' ORDER BY id LIMIT $4",
                &self.tower,
                last,
                owner.as_ref(),
                BATCH_ROWS
            );
            let rows = ledger.rows(query.at_most_bytes(BATCH_BYTES))?;
            let Some(row) = rows.last() else { return self.outbox.lower(Some(&self.tower)) };
            last = row.get(0)?;
            let mut settled = Settled::default();
            let outcome = self.send_batch(&rows, &mut settled, delivery).await;
            let delete = "DELETE FROM outbox WHERE id IN (SELECT value FROM json_each($1))";
            let mut statements = vec![sql!(delete, to_json(&settled.sent)?)];
            statements.extend(settled.rejected.iter().map(|(id, reason)| {
                sql!("UPDATE outbox SET rejected = $2 WHERE id = $1", *id, reason)
            }));
            ledger.write(statements)?;
            delivery.sent += settled.sent.len();
            delivery.rejected.extend(settled.rejected.into_iter().map(|(_, reason)| reason));
            outcome?;
        }
    }

    async fn send_batch(
        &self,
        rows: &[Row],
        settled: &mut Settled,
        delivery: &mut Delivery,
    ) -> StoreResult<()> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for row in rows {
            let is_run = row.get::<&str>(1)? == "run";
            groups.entry((is_run, row.get::<&str>(2)?)).or_default().push(row);
        }
        for ((is_run, subject), rows) in groups {
            let outcome = match is_run {
                true => self.send_run_rows(Path::new(subject), &rows, settled).await,
                false => self.send_record_rows(&rows, settled).await,
            };
            match outcome {
                // A server that keeps no runs, or chokes on one group, may still take the others.
                Err(error @ (StoreError::MissingTool(_) | StoreError::Protocol(_))) => {
                    delivery.stopped = Some(error);
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn send_record_rows(&self, rows: &[&Row], settled: &mut Settled) -> StoreResult<()> {
        let Some(first) = rows.first() else { return Ok(()) };
        let (ids, records): (Vec<i64>, Vec<Record>) = settled.read(rows)?.into_iter().unzip();
        let project = match self.remote.store().project_register(&first.json(2)?).await {
            Ok(project) => project,
            Err(error) => return settled.take(&ids, Err(error)),
        };
        let outcomes = self.write_each(project, records).await?;
        ids.iter().zip(outcomes).try_for_each(|(&id, one)| settled.take(&[id], one.map(drop)))
    }

    /// Writes one batch, and says of each record whether it was new. If the tower rejects the batch as a
    /// whole, the records go singly, so that only the one at fault is blamed.
    async fn write_each(
        &self,
        project: ProjectId,
        records: Vec<Record>,
    ) -> StoreResult<Vec<StoreResult<bool>>> {
        let store = self.remote.store();
        let receipts = match store.write_all(project, records.clone()).await {
            Err(error) if is_for_good(&error) => {
                let mut receipts = Vec::new();
                for record in records {
                    match store.write(project, record).await {
                        Err(error) if !is_for_good(&error) => return Err(error),
                        receipt => receipts.push(receipt),
                    }
                }
                receipts
            }
            receipts => receipts?,
        };
        Ok(receipts.into_iter().map(|receipt| receipt.map(|receipt| !receipt.duplicate)).collect())
    }

    async fn send_run_rows(
        &self,
        folder: &Path,
        rows: &[&Row],
        settled: &mut Settled,
    ) -> StoreResult<()> {
        let mut pushes: Vec<(i64, RunPush)> = settled.read(rows)?;
        pushes.sort_by_key(|(_, push)| push.last());
        let mut joined: Vec<(Vec<i64>, RunPush)> = Vec::new();
        for (id, push) in pushes {
            match joined.last_mut() {
                Some((ids, before)) if before.key == push.key && before.last() == push.after => {
                    ids.push(id);
                    before.lines.extend(push.lines);
                }
                _ => joined.push((vec![id], push)),
            }
        }
        let folder = RunFolder::at(folder.to_owned());
        for (ids, push) in joined {
            settled.take(&ids, self.push(&folder, &push).await.map(drop))?;
        }
        Ok(())
    }

    /// Sends lines of a run, and gives how many were new. If the tower lacks earlier ones, as after a
    /// crash here or a restore there, the folder supplies them.
    pub(crate) async fn push(&self, folder: &RunFolder, push: &RunPush) -> StoreResult<usize> {
        let pushed = self.remote.runs().run_push(push).await?;
        if !pushed.gap {
            return Ok(pushed.stored);
        }
        let pushes = folder.pushes(|root| self.remote.project_at(root)).map_err(|error| {
            StoreError::NotFound(format!("the tower lacks this run's start, and {error}"))
        })?;
        let mut stored = 0;
        for push in pushes {
            stored += self.remote.runs().run_push(&push).await?.stored;
        }
        Ok(stored)
    }

    /// Offers a project's local history to the tower, which keeps what it lacks. Only new records count as
    /// sent. Rejected ones stay where they are.
    pub async fn carry(
        &self,
        project: ProjectId,
        history: Vec<Record>,
        delivery: &mut Delivery,
    ) -> StoreResult<()> {
        let mut history = history.into_iter().peekable();
        while history.peek().is_some() {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some(record) =
                history.next_if(|_| batch.len() < BATCH_ROWS && bytes < BATCH_BYTES)
            {
                bytes += to_json(&record)?.len();
                batch.push(record);
            }
            for outcome in self.write_each(project, batch).await? {
                match outcome {
                    Ok(new) => delivery.sent += usize::from(new),
                    Err(error) if is_for_good(&error) => delivery.rejected.push(error.to_string()),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }
}
