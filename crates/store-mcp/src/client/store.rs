//! Each method of [`Store`] as a call of its tool.

use async_trait::async_trait;
use autopilot_core::{
    Checkpoint, CheckpointQuery, CostOrigin, CostQuery, CostReport, Cursor, Entry, EntryKind,
    Execution, ExecutionId, ExecutionStatus, GroupBy, Lane, LogQuery, NewProject, Page, PageQuery,
    Project, ProjectId, ProjectKey, ProjectStatus, Receipt, Record, RecordId, Stamp, Store,
    StoreError, StoreResult, time,
};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::TowerStore;
use crate::contract::{
    ActivityList, CheckpointList, CheckpointLoad, CostReportArguments, ExecutionFinish, Flight,
    InProject, Loaded, Nothing, Projects, Registered, Standing, StatusArguments,
};
use crate::protocol::message::raw;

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
            Err(StoreError::MissingTool(_)) => self.write_singly(project, records).await,
            outcomes => outcomes,
        }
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
