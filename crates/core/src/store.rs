//! The interface of every back end.

use std::path::PathBuf;

use async_trait::async_trait;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Checkpoint, CostQuery, CostReport, Entry, EntryKind, Execution, ExecutionId, ExecutionStatus,
    Lane, NewProject, Project, ProjectId, ProjectKey, ProjectStatus, Record, RecordId, StoreError,
};

/// The result of a [`Store`] call.
pub type StoreResult<T> = Result<T, StoreError>;

/// Flight state, as one caller sees it. Who the caller is, is settled when the store is made.
///
/// A store on local files never waits, so a plain `block_on` drives it. An unknown id is
/// [`StoreError::NotFound`].
#[async_trait]
pub trait Store: Send + Sync {
    /// The project known by `key`, if it is registered.
    async fn project_lookup(&self, key: &ProjectKey) -> StoreResult<Option<ProjectId>>;

    /// Registers a project, or finds it if it is registered already.
    async fn project_register(&self, project: &NewProject) -> StoreResult<ProjectId>;

    /// Every project, ordered by name.
    async fn projects(&self) -> StoreResult<Vec<Project>>;

    /// Where a project stands, seen from `lane`.
    async fn project_status(
        &self,
        project: ProjectId,
        lane: Option<&Lane>,
    ) -> StoreResult<ProjectStatus>;

    /// The caller's open flight, opened now if there was none.
    async fn execution_start(&self, project: ProjectId) -> StoreResult<Execution>;

    /// Ends a flight. Ending it again changes nothing.
    async fn execution_finish(
        &self,
        execution: ExecutionId,
        status: ExecutionStatus,
    ) -> StoreResult<()>;

    /// Stores a record, once however often it is sent. It is on disk when this returns.
    async fn write(&self, project: ProjectId, record: Record) -> StoreResult<Receipt>;

    /// Stores many records, with one outcome for each. A bad record doesn't fail the others.
    ///
    /// The outer error is for a failure that is no record's fault. Some may have been stored by then.
    async fn write_all(
        &self,
        project: ProjectId,
        records: Vec<Record>,
    ) -> StoreResult<Vec<StoreResult<Receipt>>>;

    /// The checkpoint that `query` asks for. `None` means that the project has none at all.
    async fn checkpoint_load(
        &self,
        project: ProjectId,
        query: &CheckpointQuery,
    ) -> StoreResult<Option<Checkpoint>>;

    /// A page of the project's checkpoints, newest first.
    async fn checkpoint_list(
        &self,
        project: ProjectId,
        page: &PageQuery,
    ) -> StoreResult<Page<Checkpoint>>;

    /// A page of the log, newest first.
    async fn log(&self, project: ProjectId, query: &LogQuery) -> StoreResult<Page<Entry>>;

    /// What was spent. Records stored without a cost are left for [`CostReport::priced`].
    async fn cost_report(&self, query: &CostQuery) -> StoreResult<CostReport>;
}

/// Proof that a record is stored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Receipt {
    /// The record's id.
    pub id: RecordId,
    /// Whether the store had this id already, where it can tell cheaply.
    pub duplicate: bool,
    /// The file that it went into, if it went into the project's files.
    pub path: Option<PathBuf>,
}

/// Which checkpoint to load.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CheckpointQuery {
    /// This one.
    Id(RecordId),
    /// The caller's latest in this lane, else the project's latest.
    Latest(Option<Lane>),
}

/// Where a listing goes on. Only the store that gave it can read it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline, description = "")]
pub struct Cursor(pub String);

impl Cursor {
    /// The cursor of a listing by time and id that goes on after this record.
    pub fn after(at: Timestamp, id: impl std::fmt::Display) -> Self {
        Self(format!("{}_{id}", at.as_microsecond()))
    }

    /// The inverse of [`Cursor::after`].
    pub fn position(&self) -> Result<(Timestamp, RecordId), crate::Invalid> {
        let parse = |(at, id): (&str, &str)| {
            Some((Timestamp::from_microsecond(at.parse().ok()?).ok()?, id.parse().ok()?))
        };
        self.0.split_once('_').and_then(parse).ok_or_else(|| {
            crate::Invalid(format!(
                "`{}` is not a cursor: pass the `next_cursor` of the page before, or none",
                crate::text::excerpt(&self.0)
            ))
        })
    }
}

/// Which page of a listing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PageQuery {
    /// The most items to give. A store may give fewer, with a cursor.
    pub limit: usize,
    /// The cursor of the page before.
    pub cursor: Option<Cursor>,
}

impl PageQuery {
    /// The first `limit` items.
    pub fn first(limit: usize) -> Self {
        Self { limit, cursor: None }
    }
}

/// Part of a listing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Page<T> {
    /// The items.
    pub items: Vec<T>,
    /// Where to go on, unless this is the last page.
    pub next_cursor: Option<Cursor>,
}

/// Which log entries to list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LogQuery {
    /// Only entries at or after this time.
    pub since: Option<Timestamp>,
    /// Only entries whose message, phase or task holds this text, in any letter case.
    pub grep: Option<String>,
    /// Which page.
    pub page: PageQuery,
}

impl LogQuery {
    /// Whether `entry` passes the filters.
    pub fn matches(&self, entry: &Entry) -> bool {
        let holds = |needle: &str| {
            let needle = needle.to_lowercase();
            let has = |text: &str| text.to_lowercase().contains(&needle);
            has(&entry.message)
                || matches!(&entry.kind, EntryKind::Progress { phase, task, .. } if has(phase) || has(task))
        };
        self.since.is_none_or(|since| since <= entry.stamp.created_at)
            && self.grep.as_deref().is_none_or(holds)
    }
}
