//! Each method of [`Store`] as a call of its tool.

use async_trait::async_trait;
use autopilot_core::{
    Checkpoint, CheckpointQuery, CostOrigin, CostQuery, CostReport, Cursor, Entry, EntryKind,
    Execution, ExecutionId, ExecutionStatus, GroupBy, Lane, LogQuery, NewProject, Page, PageQuery,
    Project, ProjectId, ProjectKey, ProjectStatus, Receipt, Record, RecordId, Stamp, Store,
    StoreError, StoreResult, time,
};
use jiff::Timestamp;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::TowerStore;
use crate::contract::{
    ActivityList, ActivityLog, CheckpointList, CheckpointLoad, CheckpointSave, CostRecordArguments,
    CostReportArguments, ExecutionFinish, Flight, Found, InProject, Loaded, MAX_BATCH_RECORDS,
    Nothing, Outcome, Outcomes, ProgressUpdate, ProjectLookup, Projects, RecordsWrite, Registered,
    Standing, StatusArguments,
};
use crate::protocol::message::raw;
use crate::tools::ToolError;

/// A batch stops growing here, so that it fits a reverse proxy's usual limit of 1 MiB.
const BATCH_BYTES: usize = 900 * 1024;

/// Arguments with the project that they are for.
#[derive(Serialize)]
struct Within<'a, Args> {
    project_id: ProjectId,
    #[serde(flatten)]
    arguments: &'a Args,
}

/// The result of any write. Other servers make ids of their own, of any type.
#[derive(Deserialize)]
struct Stored {
    id: Option<Value>,
    checkpoint_id: Option<Value>,
    #[serde(default)]
    duplicate: bool,
}

#[derive(Deserialize)]
struct Checkpoints {
    checkpoints: Vec<Listed>,
    next_cursor: Option<Cursor>,
}

/// A checkpoint in a list. Other servers may give it as `checkpoint_load` does.
#[derive(Deserialize)]
#[serde(untagged)]
enum Listed {
    Whole(Checkpoint),
    Brief(Loaded),
}

impl TryFrom<Listed> for Checkpoint {
    type Error = StoreError;

    fn try_from(listed: Listed) -> StoreResult<Self> {
        match listed {
            Listed::Whole(checkpoint) => Ok(checkpoint),
            Listed::Brief(loaded) => Option::from(loaded).ok_or_else(|| {
                StoreError::Protocol("`checkpoint_list` gave a checkpoint with no `state`".into())
            }),
        }
    }
}

#[derive(Deserialize)]
struct Entries {
    entries: Vec<Logged>,
    next_cursor: Option<Cursor>,
}

/// An entry of the log. Other servers may give its time alone, with no stamp.
#[derive(Deserialize)]
struct Logged {
    at: Timestamp,
    #[serde(flatten)]
    stamp: Option<Stamp>,
    #[serde(flatten)]
    kind: EntryKind,
    message: String,
}

impl From<Logged> for Entry {
    fn from(Logged { at, stamp, kind, message }: Logged) -> Self {
        let stamp = stamp.unwrap_or_else(|| Stamp {
            id: RecordId::derive(format!("{at} {} {message}", raw(&kind)).as_bytes()),
            created_at: at,
            ..Stamp::now(None)
        });
        Self { stamp, kind, message }
    }
}

impl TowerStore {
    /// Calls a tool that writes to `project`, whose id is added to `arguments` as `project_id`.
    ///
    /// If the id came from the cache and the tower no longer knows it, the project is registered again.
    pub async fn call_in<Out: DeserializeOwned>(
        &self,
        project: ProjectId,
        tool: &str,
        arguments: &(impl Serialize + Sync),
    ) -> StoreResult<Out> {
        let result = self.call_healing(project, tool, arguments, true).await?;
        result.ok_or_else(|| StoreError::NotFound(format!("no project `{project}`")))
    }

    /// Calls a tool that reads `project`. `None` means that the id came from the cache, and the project is gone.
    async fn read_in<Out: DeserializeOwned>(
        &self,
        project: ProjectId,
        tool: &str,
        arguments: &(impl Serialize + Sync),
    ) -> StoreResult<Option<Out>> {
        self.call_healing(project, tool, arguments, false).await
    }

    async fn call_healing<Out: DeserializeOwned>(
        &self,
        given: ProjectId,
        tool: &str,
        arguments: &(impl Serialize + Sync),
        register: bool,
    ) -> StoreResult<Option<Out>> {
        let project_id = self.replaced.lock().get(&given).copied().unwrap_or(given);
        let key =
            self.memory.key_of(project_id).or_else(|| self.lost.lock().get(&project_id).cloned());
        let error = match self.call(tool, &Within { project_id, arguments }).await {
            // Another server's errors have no kind.
            Err(error @ (StoreError::NotFound(_) | StoreError::Protocol(_))) => error,
            outcome => return outcome.map(Some),
        };
        let Some(key) = key else { return Err(error) };
        let project_id = match self.look_up(&key).await? {
            Some(found) if found == project_id => return Err(error),
            Some(found) => found,
            None if register => self.project_register(&self.describe(key)).await?,
            None => {
                self.lost.lock().insert(project_id, key);
                return Ok(None);
            }
        };
        self.replaced.lock().insert(given, project_id);
        self.call(tool, &Within { project_id, arguments }).await.map(Some)
    }

    fn describe(&self, key: ProjectKey) -> NewProject {
        self.options
            .describe
            .as_ref()
            .map(|describe| describe())
            .filter(|own| own.key == key)
            .unwrap_or_else(|| {
                let name =
                    key.path.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or("project");
                NewProject { name: name.to_owned(), key, description: None }
            })
    }

    async fn look_up(&self, key: &ProjectKey) -> StoreResult<Option<ProjectId>> {
        let arguments = ProjectLookup { path: Some(key.path.clone()), remote: key.remote.clone() };
        let found: Option<Found> = self.call("project_lookup", &arguments).await?;
        let project = found.and_then(|found| found.project_id);
        self.memory.set_project(key, project);
        Ok(project)
    }

    /// Writes a record with its own tool.
    async fn write_one(&self, project: ProjectId, record: Record) -> StoreResult<Receipt> {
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

    async fn write_batches(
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

fn page<T>(found: Option<Page<T>>) -> Page<T> {
    found.unwrap_or(Page { items: Vec::new(), next_cursor: None })
}

#[async_trait]
impl Store for TowerStore {
    async fn project_lookup(&self, key: &ProjectKey) -> StoreResult<Option<ProjectId>> {
        match self.memory.project(key) {
            Some(project) => Ok(Some(project)),
            None => self.look_up(key).await,
        }
    }

    async fn project_register(&self, project: &NewProject) -> StoreResult<ProjectId> {
        let Registered { project_id } = self.call("project_register", project).await?;
        self.memory.set_project(&project.key, Some(project_id));
        Ok(project_id)
    }

    async fn projects(&self) -> StoreResult<Vec<Project>> {
        Ok(self.call::<Projects>("project_list", &Nothing {}).await?.projects)
    }

    async fn project_status(
        &self,
        project: ProjectId,
        lane: Option<&Lane>,
    ) -> StoreResult<ProjectStatus> {
        let arguments = StatusArguments { project_id: None, lane: lane.cloned() };
        match self.read_in(project, "project_status", &arguments).await {
            Ok(Some(Standing { checkpoint, execution, tasks, last_activity })) => {
                Ok(ProjectStatus { checkpoint: checkpoint.into(), execution, tasks, last_activity })
            }
            Ok(None) => Ok(ProjectStatus::default()),
            // The basic tools are enough to resume.
            Err(StoreError::MissingTool(_)) => {
                let checkpoint =
                    self.checkpoint_load(project, &CheckpointQuery::Latest(arguments.lane)).await?;
                Ok(ProjectStatus { checkpoint, ..ProjectStatus::default() })
            }
            Err(error) => Err(error),
        }
    }

    async fn execution_start(&self, project: ProjectId) -> StoreResult<Execution> {
        let flight: Flight =
            self.call_in(project, "execution_start", &InProject { project_id: None }).await?;
        Ok(Execution {
            id: flight.execution_id,
            started_at: flight.started_at.unwrap_or_else(time::now),
        })
    }

    async fn execution_finish(
        &self,
        execution: ExecutionId,
        status: ExecutionStatus,
    ) -> StoreResult<()> {
        let arguments = ExecutionFinish { status, execution_id: Some(execution), project_id: None };
        self.call::<IgnoredAny>("execution_finish", &arguments).await.map(drop)
    }

    async fn write(&self, project: ProjectId, record: Record) -> StoreResult<Receipt> {
        // `cost_record` takes only costs that are self-reported.
        if matches!(&record, Record::Cost(cost) if cost.origin == CostOrigin::Captured) {
            return self.write_all(project, vec![record]).await?.remove(0);
        }
        self.write_one(project, record).await
    }

    async fn write_all(
        &self,
        project: ProjectId,
        records: Vec<Record>,
    ) -> StoreResult<Vec<StoreResult<Receipt>>> {
        match self.write_batches(project, &records).await {
            Err(StoreError::MissingTool(_)) => {}
            outcomes => return outcomes,
        }
        let mut outcomes = Vec::with_capacity(records.len());
        for record in records {
            match self.write_one(project, record).await {
                outcome @ (Ok(_) | Err(StoreError::Invalid(_))) => outcomes.push(outcome),
                Err(error) => return Err(error),
            }
        }
        Ok(outcomes)
    }

    async fn checkpoint_load(
        &self,
        project: ProjectId,
        query: &CheckpointQuery,
    ) -> StoreResult<Option<Checkpoint>> {
        let (checkpoint_id, lane) = match query {
            CheckpointQuery::Id(id) => (Some(*id), None),
            CheckpointQuery::Latest(lane) => (None, lane.clone()),
        };
        let arguments = CheckpointLoad { project_id: None, checkpoint_id, lane };
        let loaded: Option<Loaded> = self.read_in(project, "checkpoint_load", &arguments).await?;
        match (loaded.and_then(Into::into), checkpoint_id) {
            (None, Some(id)) => Err(StoreError::NotFound(format!("no checkpoint `{id}`"))),
            (checkpoint, _) => Ok(checkpoint),
        }
    }

    async fn checkpoint_list(
        &self,
        project: ProjectId,
        query: &PageQuery,
    ) -> StoreResult<Page<Checkpoint>> {
        let arguments = CheckpointList {
            project_id: None,
            limit: Some(query.limit),
            cursor: query.cursor.clone(),
        };
        let found: Option<Checkpoints> =
            self.read_in(project, "checkpoint_list", &arguments).await?;
        let Some(Checkpoints { checkpoints, next_cursor }) = found else { return Ok(page(None)) };
        let items =
            checkpoints.into_iter().map(Checkpoint::try_from).collect::<StoreResult<_>>()?;
        Ok(Page { items, next_cursor })
    }

    async fn log(&self, project: ProjectId, query: &LogQuery) -> StoreResult<Page<Entry>> {
        let arguments = ActivityList {
            project_id: None,
            since: query.since.map(|since| since.to_string()),
            grep: query.grep.clone(),
            limit: Some(query.page.limit),
            cursor: query.page.cursor.clone(),
        };
        let found: Option<Entries> = self.read_in(project, "activity_list", &arguments).await?;
        Ok(page(found.map(|found| Page {
            items: found.entries.into_iter().rev().map(Entry::from).collect(),
            next_cursor: found.next_cursor,
        })))
    }

    async fn cost_report(&self, query: &CostQuery) -> StoreResult<CostReport> {
        let arguments = CostReportArguments {
            project_id: None,
            by: Some(query.by),
            since: query.since.map(|since| since.to_string()),
            until: query.until.map(|until| until.to_string()),
            time_zone: (query.by == GroupBy::Day).then(|| time::zone_name(&query.zone)),
            mine: query.mine.then_some(true),
            global: query.project.is_none().then_some(true),
        };
        match query.project {
            Some(project) => {
                Ok(self.read_in(project, "cost_report", &arguments).await?.unwrap_or_default())
            }
            None => self.call("cost_report", &arguments).await,
        }
    }
}
