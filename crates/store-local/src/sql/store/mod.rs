//! Flight state in SQL.

mod checkpoints;
mod costs;
mod entries;
mod flights;
mod page;
mod projects;
mod status;
mod usage;
mod write;

use std::sync::Arc;

use async_trait::async_trait;
use autopilot_core::{
    Checkpoint, CheckpointQuery, CostQuery, CostReport, Entry, Execution, ExecutionId,
    ExecutionStatus, Lane, LogQuery, NewProject, Page, PageQuery, Project, ProjectId, ProjectKey,
    ProjectStatus, Receipt, Record, Stamp, Store, StoreResult,
};

pub use costs::Stored;
pub use status::Overview;

use super::{Db, Outcome, Row, Statement};

/// A database's flight state, as one caller sees it. It is cheap to make and to clone.
#[derive(Debug, Clone)]
pub struct SqlStore {
    db: Db,
    /// A tower's user. The ledger has none: all that it holds is its owner's.
    user: Option<Arc<str>>,
}

impl SqlStore {
    /// A tower's state as `user` sees it. They are the author of all that they write, and a record
    /// that names no flight goes to their open one.
    pub fn new(db: Db, user: &str) -> Self {
        Self { db, user: Some(user.into()) }
    }

    /// The state of a database with one user, which keeps each record's author and flight as they come.
    pub(crate) fn personal(db: Db) -> Self {
        Self { db, user: None }
    }

    fn owner(&self) -> &str {
        self.user.as_deref().unwrap_or_default()
    }

    /// Whether a record by `author` is the caller's own.
    fn owns(&self, author: Option<&str>) -> bool {
        self.user.as_deref().is_none_or(|user| Some(user) == author)
    }

    async fn read<const N: usize>(&self, queries: [Statement; N]) -> StoreResult<[Outcome; N]> {
        let mut outcomes = self.db.read(queries.into()).await?.into_iter();
        Ok(std::array::from_fn(|_| outcomes.next().unwrap_or_default()))
    }

    /// The rows of all `queries`, end to end.
    async fn gather(&self, queries: Vec<Statement>) -> StoreResult<Vec<Row>> {
        if queries.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.db.read(queries).await?.into_iter().flat_map(|outcome| outcome.rows).collect())
    }
}

/// Reads `id, at, execution, lane, author`, with which checkpoints and entries both start.
fn stamp(row: &Row) -> StoreResult<Stamp> {
    Ok(Stamp {
        id: row.get(0)?,
        created_at: row.get(1)?,
        execution_id: row.get(2)?,
        lane: row.get(3)?,
        author: row.get(4)?,
    })
}

#[async_trait]
impl Store for SqlStore {
    async fn project_lookup(&self, key: &ProjectKey) -> StoreResult<Option<ProjectId>> {
        self.find_project(key).await
    }

    async fn project_register(&self, project: &NewProject) -> StoreResult<ProjectId> {
        self.register_as(ProjectId::generate(), project).await
    }

    async fn projects(&self) -> StoreResult<Vec<Project>> {
        self.db.rows(projects::all()).await?.iter().map(projects::from_row).collect()
    }

    async fn project_status(
        &self,
        project: ProjectId,
        lane: Option<&Lane>,
    ) -> StoreResult<ProjectStatus> {
        self.status(project, lane).await
    }

    async fn execution_start(&self, project: ProjectId) -> StoreResult<Execution> {
        self.start_flight(project).await
    }

    async fn execution_finish(
        &self,
        execution: ExecutionId,
        status: ExecutionStatus,
    ) -> StoreResult<()> {
        self.finish_flight(execution, status).await
    }

    async fn write(&self, project: ProjectId, record: Record) -> StoreResult<Receipt> {
        self.write_records(project, vec![record]).await?.swap_remove(0)
    }

    async fn write_all(
        &self,
        project: ProjectId,
        records: Vec<Record>,
    ) -> StoreResult<Vec<StoreResult<Receipt>>> {
        self.write_records(project, records).await
    }

    async fn checkpoint_load(
        &self,
        project: ProjectId,
        query: &CheckpointQuery,
    ) -> StoreResult<Option<Checkpoint>> {
        self.load_checkpoint(project, query).await
    }

    async fn checkpoint_list(
        &self,
        project: ProjectId,
        page: &PageQuery,
    ) -> StoreResult<Page<Checkpoint>> {
        self.list_checkpoints(project, page).await
    }

    async fn log(&self, project: ProjectId, query: &LogQuery) -> StoreResult<Page<Entry>> {
        self.list_entries(project, query).await
    }

    async fn cost_report(&self, query: &CostQuery) -> StoreResult<CostReport> {
        Ok(CostReport::new(&self.usage(query, &[]).await?, query))
    }
}
