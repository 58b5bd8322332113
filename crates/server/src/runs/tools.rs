//! The run tools, for an agent that calls the tower directly. A `runDir` is only ever a name here.

use async_trait::async_trait;
use autopilot_core::ProjectKey;
use autopilot_core::run::{Event, NewRun, RunName, RunState, RunStore, Which};
use autopilot_store_mcp::protocol::Peer;
use autopilot_store_mcp::tools::runs::{self, InitRun, RunCaller, RunStarted};
use autopilot_store_mcp::tools::{Caller, Tool, ToolResult};

use super::SqlRuns;
use crate::mcp::TowerCaller;

const NOT_WRITTEN: &str = "The run is tracked on the tower, but runDir was not written: a tower touches no files. Create it yourself for artifacts. `autopilot run state RUN_DIR` or `autopilot sync` on your machine writes its index and log.";

fn runs_of(caller: &TowerCaller) -> SqlRuns {
    caller.tower.runs(&caller.caller)
}

/// All the tools that concern runs.
pub(crate) fn tools() -> impl Iterator<Item = Tool<TowerCaller>> {
    runs::tools().into_iter().chain(runs::replay_tools(runs_of))
}

#[async_trait]
impl RunCaller for TowerCaller {
    async fn start_run(&self, args: &InitRun, run: &NewRun, _: &Peer) -> ToolResult<RunStarted> {
        let folder = ProjectKey { path: run.project_root.clone(), remote: None };
        let project = self.store().project_lookup(&folder).await?;
        let name = runs_of(self).start(run, project).await?;
        Ok(RunStarted::unwritten(args, run, name, NOT_WRITTEN))
    }

    async fn add_event(&self, run_dir: &str, event: &Event) -> ToolResult<Vec<String>> {
        runs_of(self).append(&RunName::of_folder(run_dir)?, event).await?;
        Ok(Vec::new())
    }

    async fn run_state(&self, run_dir: &str) -> ToolResult<(RunState, Vec<String>)> {
        let run = runs_of(self).run_load(&Which::Name(RunName::of_folder(run_dir)?), false).await?;
        Ok((run.state(), Vec::new()))
    }
}
