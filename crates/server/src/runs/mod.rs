//! Runs in the tower's database.
//!
//! **Invariant:** of the lines that a run's folder wrote, the tower holds an unbroken start, each once.
//!
//! **Invariant:** a run's row is changed in the same write as its events, so a listing reads no events.

mod read;
mod tools;
mod write;

use async_trait::async_trait;
use autopilot_core::run::{Pushed, RunPush, RunQuery, RunStore, RunSummary, StoredRun, Which};
use autopilot_core::{Page, StoreResult};
use autopilot_store_local::sql::Db;

pub(crate) use self::tools::tools;

/// A tower's runs, as one user sees them. It is cheap to make.
#[derive(Debug, Clone)]
pub struct SqlRuns {
    db: Db,
    user: String,
}

impl SqlRuns {
    /// The runs in `db`, as `user` sees them.
    pub fn new(db: Db, user: &str) -> Self {
        Self { db, user: user.to_owned() }
    }
}

#[async_trait]
impl RunStore for SqlRuns {
    async fn run_push(&self, push: &RunPush) -> StoreResult<Pushed> {
        self.push(push).await
    }

    async fn run_load(&self, run: &Which, direct_only: bool) -> StoreResult<StoredRun> {
        self.load(run, direct_only).await
    }

    async fn run_list(&self, query: &RunQuery) -> StoreResult<Page<RunSummary>> {
        self.list(query).await
    }
}
