//! The [`Store`] of local mode: the project's files, and the user's ledger behind them.

mod checkouts;
mod checkpoints;
mod costs;
mod projects;

use std::path::PathBuf;
use std::sync::OnceLock;

use async_trait::async_trait;
use autopilot_core::{
    Checkpoint, CheckpointQuery, CostOrigin, CostQuery, CostReport, Entry, Execution, ExecutionId,
    ExecutionStatus, Lane, LogQuery, NewProject, Page, PageQuery, Project, ProjectId, ProjectKey,
    ProjectStatus, Receipt, Record, RecordId, Store, StoreError, StoreResult, time,
};

use self::projects::Target;
use super::log::progress::{self, ProgressLog};
use super::log::token_usage;
use crate::ledger::Ledger;

/// Where a [`LocalStore`] works, and for whom.
pub struct Site {
    /// The folder that has, or will have, `.autopilot/`.
    pub root: PathBuf,
    /// What the project there is known by.
    pub key: ProjectKey,
    /// The user's data folder. It may be missing or read-only.
    pub data_dir: PathBuf,
    /// The author of records that name none.
    pub user: Option<String>,
    /// Describes the project, when it is first registered.
    pub describe: Box<dyn Fn() -> NewProject + Send + Sync>,
    /// The git branch that is checked out now. Any other lane has files of its own.
    pub branch: Box<dyn Fn() -> Option<Lane> + Send + Sync>,
    /// Tells the user, in one line, of a fault that didn't stop the call.
    pub warn: Box<dyn Fn(String) + Send + Sync>,
}

/// Flight state on this machine. Making one touches no file, and its futures are ready at once.
pub struct LocalStore {
    site: Site,
    ledger: OnceLock<Ledger>,
    /// This project's id, once the checkout is known to be on the user's list.
    enrolled: OnceLock<ProjectId>,
}

impl LocalStore {
    /// A store for the project at `site`. It also serves the user's other projects, by their ids.
    pub fn new(site: Site) -> Self {
        Self { site, ledger: OnceLock::new(), enrolled: OnceLock::new() }
    }

    /// All that is known here of this project, oldest first. A record has the same id at every call and
    /// in every clone. None names a flight, since another store wouldn't know ours.
    pub async fn history(&self) -> StoreResult<Vec<Record>> {
        let Some(project) = self.project_lookup(&self.site.key).await? else {
            return Ok(Vec::new());
        };
        let target = self.target(project).await?;
        let mut records: Vec<_> =
            self.costs(&target).await?.into_iter().map(Record::Cost).collect();
        let mut page = PageQuery::first(usize::MAX);
        let everything = LogQuery { since: None, grep: None, page: page.clone() };
        records.extend(
            self.progress_log(&target)?.page(&everything)?.items.into_iter().map(Record::Entry),
        );
        loop {
            let Page { items, next_cursor } = self.list_checkpoints(&target, &page).await?;
            records.extend(items.into_iter().map(Record::Checkpoint));
            page.cursor = next_cursor;
            if page.cursor.is_none() {
                break;
            }
        }
        records.iter_mut().for_each(|record| record.stamp_mut().execution_id = None);
        records.sort_by_key(|record| (record.stamp().created_at, record.stamp().id));
        Ok(records)
    }

    fn progress_log(&self, target: &Target) -> StoreResult<ProgressLog> {
        ProgressLog::open(&target.folder, &self.log_map(target))
    }

    fn log_map(&self, target: &Target) -> PathBuf {
        let name = RecordId::derive(target.folder.path().as_os_str().as_encoded_bytes());
        self.site.data_dir.join(format!("log-maps/{name}"))
    }

    fn warn(&self, warning: String) {
        (self.site.warn)(warning);
    }
}

#[async_trait]
impl Store for LocalStore {
    async fn project_lookup(&self, key: &ProjectKey) -> StoreResult<Option<ProjectId>> {
        self.find_project(key).await
    }

    async fn project_register(&self, project: &NewProject) -> StoreResult<ProjectId> {
        if project.key == self.site.key {
            return Ok(self.enroll(|| project.clone()).await);
        }
        self.ledger()?.project_register(project).await
    }

    async fn projects(&self) -> StoreResult<Vec<Project>> {
        self.all_projects().await
    }

    async fn project_status(
        &self,
        project: ProjectId,
        lane: Option<&Lane>,
    ) -> StoreResult<ProjectStatus> {
        let target = self.target(project).await?;
        let log = self.progress_log(&target)?;
        let tasks = log.tasks()?;
        let newest =
            log.page(&LogQuery { since: None, grep: None, page: PageQuery::first(1) })?.items.pop();
        let execution = match self.in_ledger(&target).await? {
            Some((ledger, id)) => ledger.project_status(id, lane).await?.execution,
            None => None,
        };
        let checkpoint = self.latest_checkpoint(&target, lane).await?;
        Ok(ProjectStatus {
            checkpoint,
            execution,
            tasks,
            last_activity: newest.map(|entry| entry.stamp.created_at),
        })
    }

    async fn execution_start(&self, project: ProjectId) -> StoreResult<Execution> {
        let target = self.target(project).await?;
        let start = async {
            let (ledger, id) = self.ledger_to_write(&target).await?;
            ledger.execution_start(id).await
        };
        Ok(start.await.unwrap_or_else(|error| {
            self.warn(format!(
                "this flight won't be remembered, so its budget starts afresh each time: {error}"
            ));
            Execution { id: unrecorded_flight(), started_at: time::now() }
        }))
    }

    async fn execution_finish(
        &self,
        execution: ExecutionId,
        status: ExecutionStatus,
    ) -> StoreResult<()> {
        if execution == unrecorded_flight() {
            return Ok(());
        }
        self.ledger()?.execution_finish(execution, status).await
    }

    async fn write(&self, project: ProjectId, record: Record) -> StoreResult<Receipt> {
        self.write_all(project, vec![record]).await?.swap_remove(0)
    }

    async fn write_all(
        &self,
        project: ProjectId,
        records: Vec<Record>,
    ) -> StoreResult<Vec<StoreResult<Receipt>>> {
        let target = self.target(project).await?;
        let mut outcomes = Vec::with_capacity(records.len());
        // Each log is written and synced once, so its records wait with their places in the batch.
        let (mut entries, mut costs, mut captured) =
            ((vec![], vec![]), (vec![], vec![]), (vec![], vec![]));
        for (place, mut record) in records.into_iter().enumerate() {
            let stamp = record.stamp_mut();
            stamp.created_at = time::to_micros(stamp.created_at);
            stamp.author = stamp.author.take().or_else(|| self.site.user.clone());
            match (record.check(), record) {
                (Err(invalid), _) => outcomes.push((place, Err(invalid.into()))),
                (_, Record::Checkpoint(checkpoint)) => {
                    outcomes.push((place, Ok(self.save(&target, checkpoint).await?)))
                }
                (_, Record::Entry(entry)) => entries.extend([(place, entry)]),
                (_, Record::Cost(cost)) if cost.origin == CostOrigin::Reported => {
                    costs.extend([(place, cost)])
                }
                (_, record @ Record::Cost(_)) => captured.extend([(place, record)]),
            }
        }
        if !entries.0.is_empty() {
            let receipts = progress::append(&target.folder, &entries.1)?;
            outcomes.extend(entries.0.into_iter().zip(receipts.into_iter().map(Ok)));
        }
        if !costs.0.is_empty() {
            let receipts = token_usage::append(&target.folder, &costs.1)?;
            outcomes.extend(costs.0.into_iter().zip(receipts.into_iter().map(Ok)));
        }
        if !captured.0.is_empty() {
            let (ledger, id) = self.ledger_to_write(&target).await?;
            outcomes.extend(captured.0.into_iter().zip(ledger.write_all(id, captured.1).await?));
        }
        if target.is_own && outcomes.iter().any(|(_, outcome)| outcome.is_ok()) {
            self.enroll(&self.site.describe).await;
        }
        outcomes.sort_by_key(|(place, _)| *place);
        Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
    }

    async fn checkpoint_load(
        &self,
        project: ProjectId,
        query: &CheckpointQuery,
    ) -> StoreResult<Option<Checkpoint>> {
        let target = self.target(project).await?;
        match query {
            CheckpointQuery::Latest(lane) => self.latest_checkpoint(&target, lane.as_ref()).await,
            CheckpointQuery::Id(id) => {
                let in_files = || {
                    self.in_files(&target).into_iter().find(|checkpoint| checkpoint.stamp.id == *id)
                };
                let found = self.in_history(&target, *id).await?.or_else(in_files);
                found.map(Some).ok_or_else(|| StoreError::NotFound(format!("no checkpoint `{id}`")))
            }
        }
    }

    async fn checkpoint_list(
        &self,
        project: ProjectId,
        page: &PageQuery,
    ) -> StoreResult<Page<Checkpoint>> {
        self.list_checkpoints(&self.target(project).await?, page).await
    }

    async fn log(&self, project: ProjectId, query: &LogQuery) -> StoreResult<Page<Entry>> {
        self.progress_log(&self.target(project).await?)?.page(query)
    }

    async fn cost_report(&self, query: &CostQuery) -> StoreResult<CostReport> {
        self.report(query).await
    }
}

/// The flight of a user who has no ledger to keep one in.
fn unrecorded_flight() -> ExecutionId {
    ExecutionId::derive(b"unrecorded")
}
