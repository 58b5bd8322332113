//! Each method of [`RunStore`] as a call of its tool, and the guard's probe.

use async_trait::async_trait;
use autopilot_core::run::{
    NewRun, Pushed, RunPush, RunQuery, RunStore, RunSummary, StoredRun, Which,
};
use autopilot_core::{Page, PageQuery, StoreResult};
use serde::de::IgnoredAny;

use super::TowerStore;
use crate::tools::runs::{InitRun, RunList, RunLoad};

impl TowerStore {
    /// Learns whether the tower would track `run`, by an `init_run` that stores nothing.
    pub async fn probe_run(&self, run: &NewRun) -> StoreResult<()> {
        // Another server's `init_run` would start a run of its own, to which our events could never go.
        if !self.memory.is_ours() {
            self.run_list(&RunQuery::all(PageQuery::first(1))).await?;
        }
        let probe = InitRun {
            project_slug: run.project_slug.to_string(),
            project_root: run.project_root.clone(),
            branch: run.branch.clone(),
            task: autopilot_core::text::excerpt(run.task.trim()).into_owned(),
            dry_run: true,
            ..InitRun::default()
        };
        self.call::<IgnoredAny>("init_run", &probe).await.map(drop)
    }
}

#[async_trait]
impl RunStore for TowerStore {
    async fn run_push(&self, push: &RunPush) -> StoreResult<Pushed> {
        self.call("run_push", push).await
    }

    async fn run_load(&self, run: &Which, direct_only: bool) -> StoreResult<StoredRun> {
        self.call("run_load", &RunLoad { run: run.clone(), direct_only }).await
    }

    async fn run_list(&self, query: &RunQuery) -> StoreResult<Page<RunSummary>> {
        self.call("run_list", &RunList::from(query.clone())).await
    }
}
