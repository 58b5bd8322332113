//! The way of every write: to the store, or during an outage to the outbox.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use autopilot_core::{
    Checkpoint, CostRecord, Lane, Receipt, Record, RecordId, Stamp, StoreError, StoreResult,
};
use autopilot_store_local::outbox::{Courier, Waiting, is_for_good};

use super::{Backend, local};
use crate::error::{CliError, CliResult, DISCARD};

/// Proof that a record is stored, or knowingly queued.
#[derive(Debug, Clone)]
pub(crate) struct Written {
    pub(crate) id: RecordId,
    pub(crate) duplicate: bool,
    /// The file that it went into, if it went into the project's files.
    pub(crate) path: Option<PathBuf>,
    /// Whether it waits in the outbox. The user has been told so.
    pub(crate) queued: bool,
}

impl From<Receipt> for Written {
    fn from(Receipt { id, duplicate, path }: Receipt) -> Self {
        Self { id, duplicate, path, queued: false }
    }
}

impl Backend {
    /// Stores a record in this project. Every command's writes come through here.
    pub(crate) async fn write(&self, mut record: Record) -> CliResult<Written> {
        record.stamp().check_past(jiff::SignedDuration::from_mins(5))?;
        if let Record::Cost(cost @ CostRecord { phase: None, .. }) = &mut record {
            cost.phase = self.phase_of(&cost.stamp).await;
        }
        self.write_at_any_time(record).await
    }

    /// The phase of a cost that names none. A checkpoint that can't be read must not cost the record.
    async fn phase_of(&self, stamp: &Stamp) -> Option<String> {
        match &self.named_phase {
            // Today's checkpoint says nothing of an earlier time.
            None if stamp.is_fresh() => self.latest(stamp.lane.as_ref()).await.ok()?.phase(),
            named => named.clone(),
        }
    }

    /// [`Backend::write`] for a record that is dated by a stored one, which may be ahead of this clock.
    pub(crate) async fn write_at_any_time(&self, record: Record) -> CliResult<Written> {
        record.check()?;
        let Some(courier) = &self.courier else {
            return Ok(self.store.write(self.registered().await?, record).await?.into());
        };
        let send = async { self.store.write(self.registered().await?, record.clone()).await };
        match send.await {
            Ok(receipt) => {
                if let Record::Checkpoint(saved) = &record {
                    self.note_checkpoint(saved.stamp.lane.as_ref(), saved);
                }
                Ok(receipt.into())
            }
            Err(error) => Ok(self.keep(courier, &[record], error)?.remove(0)),
        }
    }

    /// Stores many records in this project, in as few calls as can be.
    pub(crate) async fn write_all(&self, records: Vec<Record>) -> CliResult<Vec<Written>> {
        if records.is_empty() {
            return Ok(Vec::new());
        }
        records.iter().try_for_each(Record::check)?;
        let copy = self.courier.as_ref().map(|courier| (courier, records.clone()));
        let send = async { self.store.write_all(self.registered().await?, records).await };
        match (send.await, copy) {
            (Err(error), Some((courier, records))) => self.keep(courier, &records, error),
            (receipts, _) => receipts?.into_iter().map(|receipt| Ok(receipt?.into())).collect(),
        }
    }

    /// Deals with records that the tower didn't take. Only `--queue` in an outage makes that a success.
    fn keep(
        &self,
        courier: &Courier,
        records: &[Record],
        error: StoreError,
    ) -> CliResult<Vec<Written>> {
        let what = match records {
            _ if is_for_good(&error) => return Err(error.into()),
            [Record::Checkpoint(_)] => "the checkpoint",
            _ if !self.queue && error.is_outage() => {
                return Err(CliError::from(error)
                    .hint("pass `--queue` to keep writes in the outbox until the tower is back"));
            }
            _ if !self.queue => return Err(error.into()),
            [_] => "the record",
            _ => "each batch of records",
        };
        if let Err(outbox) = courier.queue(&local::describe(&self.workspace), records) {
            return Err(CliError::from(error)
                .hint(format!("{what} could not be kept in the outbox either: {outbox}")));
        }
        let when = match error {
            StoreError::Forbidden(_) => {
                format!("only once your role and token allow it; {DISCARD}")
            }
            _ => "with `autopilot sync` or the next command that reaches the tower".to_owned(),
        };
        let kept = format!("{what} is kept in the outbox, and goes up {when}");
        if !(self.queue && error.is_outage()) {
            return Err(CliError::from(error).hint(kept));
        }
        if records.len() == 1 || !self.has_told_of_batches.swap(true, Ordering::Relaxed) {
            self.out.notice(format_args!("Control Tower unavailable: {error}. Queued: {kept}"));
        }
        let queued = |record: &Record| Written {
            id: record.stamp().id,
            duplicate: false,
            path: None,
            queued: true,
        };
        Ok(records.iter().map(queued).collect())
    }

    /// Sends what waits in the outbox, so that the command sees it. It fails only if the tower can't be used.
    pub(crate) async fn catch_up(&self) -> StoreResult<()> {
        let Some(courier) = self.courier.as_ref().filter(|_| self.catches_up) else {
            return Ok(());
        };
        let mut warnings = Vec::new();
        let outcome = courier.catch_up().await.check(&mut warnings);
        warnings.iter().for_each(|warning| self.out.warn(warning));
        outcome
    }

    /// How much is in the outbox, as seen from here.
    pub(crate) fn waiting(&self) -> StoreResult<Waiting> {
        self.outbox.waiting(&self.workspace.key().path, self.courier.as_ref())
    }

    /// Notes the checkpoint that a tower gave for `lane`, to hand back while it is down.
    pub(super) fn note_checkpoint(&self, lane: Option<&Lane>, checkpoint: &Checkpoint) {
        if let Some(courier) = &self.courier {
            courier.note_checkpoint(&self.workspace.key(), lane, checkpoint);
        }
    }

    /// The best checkpoint that is queued or was last seen on the tower, and whether it is a queued one.
    pub(crate) fn offline_checkpoint(
        &self,
        lane: Option<&Lane>,
    ) -> StoreResult<Option<(Checkpoint, bool)>> {
        let key = self.workspace.key();
        self.courier.as_ref().map_or(Ok(None), |courier| courier.offline_checkpoint(&key, lane))
    }
}
