//! The tools, each written once over any [`Store`].
//!
//! [`state`] gives the flight-state tools, [`Tools::with`] adds more, and [`Tools::serve`] makes
//! them a [`ToolServer`](crate::protocol::ToolServer) for one [`Caller`].

mod error;
mod reads;
mod registry;
pub mod runs;
mod schema;
mod writes;

use std::borrow::Cow;

use async_trait::async_trait;
use autopilot_core::{Invalid, Lane, NewProject, Prices, ProjectId, ProjectKey, Record, Store};
use jiff::tz::TimeZone;

pub use error::{ErrorKind, ToolError, ToolResult};
pub use registry::{Effect, Tool, Tools};

use crate::Identity;
pub use crate::contract::Written;

/// Who calls the tools, and what stands in for the arguments that they leave out.
#[async_trait]
pub trait Caller: Send + Sync + 'static {
    /// The store, as this caller sees it.
    fn store(&self) -> &dyn Store;

    /// The prices for costs that come without one.
    fn prices(&self) -> ToolResult<Cow<'_, Prices>>;

    /// Fails unless the caller may use tools with this effect.
    fn allow(&self, _effect: Effect) -> ToolResult<()> {
        Ok(())
    }

    /// What our own client is told with each result.
    fn identity(&self) -> Identity {
        Identity::default()
    }

    /// Adds to a failure what this caller's user can do about it.
    fn explain(&self, error: ToolError) -> ToolError {
        error
    }

    /// The caller's working folder, if it is on this machine.
    fn folder(&self) -> Option<&dyn Folder> {
        None
    }

    /// Stores a record in `project`, or in the caller's own. Every tool's single writes come through here.
    async fn write(&self, project: Option<ProjectId>, record: Record) -> ToolResult<Written> {
        Ok(self.store().write(self.project_to_write(project).await?, record).await?.into())
    }

    /// `given`, else the project of the caller's folder if that is registered.
    async fn project_to_read(&self, given: Option<ProjectId>) -> ToolResult<Option<ProjectId>> {
        match (given, self.folder()) {
            (Some(project), _) => Ok(Some(project)),
            (None, Some(folder)) => Ok(self.store().project_lookup(&folder.key()).await?),
            (None, None) => Err(no_project().into()),
        }
    }

    /// `given`, else the project of the caller's folder, registered now if this is its first use.
    async fn project_to_write(&self, given: Option<ProjectId>) -> ToolResult<ProjectId> {
        match self.project_to_read(given).await? {
            Some(project) => Ok(project),
            None => {
                let project = self.folder().ok_or_else(no_project)?.describe();
                Ok(self.store().project_register(&project).await?)
            }
        }
    }

    /// `given`, else the lane that the caller's folder is in just now.
    fn lane(&self, given: Option<Lane>) -> Option<Lane> {
        given.or_else(|| self.folder()?.lane())
    }
}

fn no_project() -> Invalid {
    Invalid("a tower needs `project_id`: get it from `project_register`, which also finds a project that exists".into())
}

/// The folder that a local caller works in. Its facts are asked for at each call, since branches change.
pub trait Folder: Send + Sync {
    /// What its project is known by.
    fn key(&self) -> ProjectKey;

    /// Its project, as it would be registered.
    fn describe(&self) -> NewProject;

    /// Its lane.
    fn lane(&self) -> Option<Lane>;

    /// The git commit that is checked out.
    fn commit(&self) -> Option<String>;

    /// The zone that its user's days are counted in.
    fn zone(&self) -> Result<TimeZone, Invalid>;
}

/// The tools for flight state.
pub fn state<C: Caller>() -> Tools<C> {
    use Effect::{Reads, Writes};
    Tools::default().with([
        Tool::new("project_lookup", "Find a project's id by its path and git remote. Null if it isn't registered.", Reads, reads::project_lookup),
        Tool::new("project_register", "Register a project by name and path, or get its id if it exists. On a tower, call this first: the other tools need project_id there.", Writes, writes::project_register).idempotent(),
        Tool::new("execution_start", "Get your open flight, opening one if need be. Optional: a write does this itself.", Writes, writes::execution_start).idempotent(),
        Tool::new("execution_finish", "End the flight once all its work is done or given up.", Writes, writes::execution_finish).idempotent(),
        Tool::new("checkpoint_save", "Save where you stand, so that a later session can resume. Call after each task or decision, and before your context fills.", Writes, writes::checkpoint_save),
        Tool::new("checkpoint_load", "Load the latest checkpoint, or one by id. Call when a session starts and after compaction. state is null if there is none.", Reads, reads::checkpoint_load),
        Tool::new("progress_update", "Record a task's status. Call when it starts, ends or fails.", Writes, writes::progress_update),
        Tool::new("activity_log", "Log a finding or a step that is worth remembering.", Writes, writes::activity_log),
        Tool::new("cost_record", "Record tokens spent on a model. Call when you know the real counts.", Writes, writes::cost_record),
        Tool::new("checkpoint_list", "List checkpoints, newest first, to find an earlier one.", Reads, reads::checkpoint_list),
        Tool::new("activity_list", "Read the latest progress and activity, oldest first, to learn what was done. next_cursor leads further back.", Reads, reads::activity_list),
        Tool::new("cost_report", "Sum tokens and USD, to see what the work has cost. Unpriced records are counted apart.", Reads, reads::cost_report),
        Tool::new("project_status", "Get the latest checkpoint, the open flight and each task's status, to choose what to do next.", Reads, reads::project_status),
        Tool::new("project_list", "List every project, by name.", Reads, reads::project_list).unlisted(),
        Tool::new("records_write", "Store up to 1,000 whole records, with one outcome for each.", Writes, writes::records_write).idempotent().unlisted(),
    ])
}
