//! Records as calls of the tools that store them, singly or in batches.

use autopilot_core::{
    Checkpoint, Entry, EntryKind, ProjectId, Receipt, Record, Stamp, StoreError, StoreResult,
};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::TowerStore;
use crate::contract::{
    ActivityLog, CheckpointSave, CostRecordArguments, MAX_BATCH_RECORDS, Outcome, Outcomes,
    ProgressUpdate, RecordsWrite,
};
use crate::protocol::message::raw;
use crate::tools::ToolError;

/// A batch stops growing here, so that it fits a reverse proxy's usual limit of 1 MiB.
const BATCH_BYTES: usize = 900 * 1024;

/// The result of any write. Other servers make ids of their own, of any type.
#[derive(Deserialize)]
struct Stored {
    id: Option<Value>,
    checkpoint_id: Option<Value>,
    #[serde(default)]
    duplicate: bool,
}

impl TowerStore {
    /// Writes a record with its own tool.
    pub(super) async fn write_one(
        &self,
        project: ProjectId,
        record: Record,
    ) -> StoreResult<Receipt> {
        record.check()?;
        let Stamp { id: own_id, created_at, execution_id, lane, author: _ } =
            record.stamp().clone();
        let (project_id, id, created_at) = (None, Some(own_id), Some(created_at));
        let stored: Stored = match record {
            Record::Checkpoint(Checkpoint {
                state, name, commit, context_usage_pct, hold, ..
            }) => {
                let (phase, task) = (state.phase().map(Into::into), state.task().map(Into::into));
                let hold = hold.then_some(true);
                let arguments = CheckpointSave {
                    state,
                    phase,
                    task,
                    context_usage_pct,
                    name,
                    hold,
                    commit,
                    project_id,
                    execution_id,
                    lane,
                    id,
                    created_at,
                };
                self.call_in(project, "checkpoint_save", &arguments).await?
            }
            Record::Entry(Entry {
                kind: EntryKind::Progress { phase, task, status },
                message,
                ..
            }) => {
                let arguments = ProgressUpdate {
                    phase,
                    task,
                    status,
                    message,
                    project_id,
                    execution_id,
                    lane,
                    id,
                    created_at,
                };
                self.call_in(project, "progress_update", &arguments).await?
            }
            Record::Entry(Entry { kind: EntryKind::Activity, message, .. }) => {
                let arguments =
                    ActivityLog { message, project_id, execution_id, lane, id, created_at };
                self.call_in(project, "activity_log", &arguments).await?
            }
            Record::Cost(cost) => {
                let some = |count: u64| (count > 0).then_some(count);
                let arguments = CostRecordArguments {
                    model: cost.model,
                    input_tokens: cost.tokens.input_tokens,
                    output_tokens: cost.tokens.output_tokens,
                    cost: cost.cost,
                    cache_read_tokens: some(cost.tokens.cache_read_tokens),
                    cache_write_5m_tokens: some(cost.tokens.cache_write_5m_tokens),
                    cache_write_1h_tokens: some(cost.tokens.cache_write_1h_tokens),
                    phase: cost.phase,
                    project_id,
                    execution_id,
                    lane,
                    id,
                    created_at,
                };
                self.call_in(project, "cost_record", &arguments).await?
            }
        };
        let id = stored.checkpoint_id.or(stored.id).and_then(|id| id.as_str()?.parse().ok());
        Ok(Receipt { id: id.unwrap_or(own_id), duplicate: stored.duplicate, path: None })
    }

    /// Writes to a server that takes no batches.
    pub(super) async fn write_singly(
        &self,
        project: ProjectId,
        records: Vec<Record>,
    ) -> StoreResult<Vec<StoreResult<Receipt>>> {
        let mut outcomes = Vec::with_capacity(records.len());
        for record in records {
            match self.write_one(project, record).await {
                outcome @ (Ok(_) | Err(StoreError::Invalid(_))) => outcomes.push(outcome),
                Err(error) => return Err(error),
            }
        }
        Ok(outcomes)
    }

    async fn write_batch(
        &self,
        project: ProjectId,
        records: Vec<Box<RawValue>>,
    ) -> StoreResult<Vec<StoreResult<Receipt>>> {
        let count = records.len();
        let Outcomes { results } = self
            .call_in(project, "records_write", &RecordsWrite { records, project_id: None })
            .await?;
        if results.len() != count {
            return Err(self.placed(StoreError::Protocol(format!(
                "`records_write` gave {} outcomes for {count} records",
                results.len()
            ))));
        }
        let outcomes = results.into_iter().map(|outcome| match outcome {
            Outcome::Written(written) => {
                Ok(Receipt { id: written.id, duplicate: written.duplicate, path: None })
            }
            Outcome::Refused { kind, error } => Err(ToolError::new(kind, error).into()),
        });
        Ok(outcomes.collect())
    }

    pub(super) async fn write_batches(
        &self,
        project: ProjectId,
        records: &[Record],
    ) -> StoreResult<Vec<StoreResult<Receipt>>> {
        let mut outcomes = Vec::with_capacity(records.len());
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for record in records {
            let json = raw(record);
            if batch.len() == MAX_BATCH_RECORDS
                || (!batch.is_empty() && bytes + json.get().len() > BATCH_BYTES)
            {
                outcomes.extend(self.write_batch(project, std::mem::take(&mut batch)).await?);
                bytes = 0;
            }
            bytes += json.get().len();
            batch.push(json);
        }
        if !batch.is_empty() {
            outcomes.extend(self.write_batch(project, batch).await?);
        }
        Ok(outcomes)
    }
}
