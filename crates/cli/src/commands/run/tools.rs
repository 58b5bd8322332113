//! The run tools of `autopilot mcp`, which keep runs as the commands do.

use async_trait::async_trait;
use autopilot_core::run::{Event, NewRun, RunState};
use autopilot_store_mcp::protocol::Peer;
use autopilot_store_mcp::tools::ToolResult;
use autopilot_store_mcp::tools::runs::{InitRun, RunCaller, RunStarted};

use super::init::{self, Asker};
use super::{path, preferences, tracker};
use crate::commands::mcp::Agent;

#[async_trait]
impl RunCaller for Agent {
    async fn start_run(&self, args: &InitRun, run: &NewRun, peer: &Peer) -> ToolResult<RunStarted> {
        let Self { ctx, backend, .. } = self;
        let preferences = preferences(ctx, &path(ctx, &run.project_root), None)?;
        Ok(init::start(ctx, backend, &preferences, args, run, Asker::Client(peer)).await?)
    }

    async fn add_event(&self, run_dir: &str, event: &Event) -> ToolResult<Vec<String>> {
        Ok(tracker(&self.backend).append(&path(&self.ctx, run_dir), event).await?)
    }

    async fn run_state(&self, run_dir: &str) -> ToolResult<(RunState, Vec<String>)> {
        let state = tracker(&self.backend).state(&path(&self.ctx, run_dir)).await?;
        Ok((state.value, state.warnings))
    }
}
