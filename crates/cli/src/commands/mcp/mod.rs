//! `autopilot mcp`.

mod driver;

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;
use autopilot_core::{
    ExecutionId, Invalid, Lane, NewProject, Prices, ProjectId, ProjectKey, Record, Store,
    StoreError, StoreResult,
};
use autopilot_detect::Flags;
use autopilot_store_local::ledger::Ledger;
use autopilot_store_mcp::Identity;
use autopilot_store_mcp::tools::{self, Caller, ErrorKind, Folder, ToolError, ToolResult, Written};

use crate::backend::{Backend, local};
use crate::context::Context;
use crate::error::{CliError, CliResult};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  claude mcp add autopilot -- autopilot mcp")]
pub(crate) struct Args {}

pub(crate) fn run(_args: Args, ctx: &Context) -> CliResult {
    let detection = ctx.detect(&Flags { started_by_agent: true, ..ctx.flags() })?;
    let agent = Agent {
        ctx: ctx.clone(),
        backend: Backend::open(ctx, &detection)?,
        named_lane: ctx.named_lane()?,
    };
    let tools = tools::state();
    #[cfg(feature = "guard")]
    let tools = tools.with(tools::runs::tools());
    driver::serve(Arc::new(tools).serve(agent))
}

/// The agent that started this process, in its project's folder.
pub(crate) struct Agent {
    pub(crate) ctx: Context,
    pub(crate) backend: Backend,
    named_lane: Option<Lane>,
}

impl Agent {
    /// Refuses a flight that `project` doesn't have, as a tower does. The local store takes any,
    /// since files from other clones name flights that this user's ledger has never seen.
    async fn check_local_flight(&self, project: ProjectId, flight: ExecutionId) -> StoreResult<()> {
        let is_recorded = match Ledger::open_existing(&self.ctx.env.homes.data) {
            Ok(Some(ledger)) => ledger.store().has_flight(project, flight).await?,
            _ => false,
        };
        // Where the ledger can't be written, the open flight is not in it.
        if is_recorded || self.store().execution_start(project).await?.id == flight {
            return Ok(());
        }
        Err(StoreError::NotFound(format!("no execution `{flight}` in this project")))
    }
}

#[async_trait]
impl Caller for Agent {
    fn store(&self) -> &dyn Store {
        &*self.backend.store
    }

    fn prices(&self) -> ToolResult<Cow<'_, Prices>> {
        Ok(Cow::Owned(self.ctx.prices()?))
    }

    fn identity(&self) -> Identity {
        self.backend.client.as_ref().map(|client| client.identity()).unwrap_or_default()
    }

    /// The model passes a tower's trouble on to its user, so it gets the steps that a command prints.
    fn explain(&self, error: ToolError) -> ToolError {
        let kind = error.kind;
        if !self.backend.is_tower()
            || !matches!(
                kind,
                ErrorKind::Unreachable | ErrorKind::TokenRefused | ErrorKind::Database
            )
        {
            return error;
        }
        let text = CliError::from(StoreError::from(error)).text();
        ToolError::new(kind, anstream::adapter::strip_str(text.as_str().trim_end()))
    }

    fn folder(&self) -> Option<&dyn Folder> {
        Some(self)
    }

    async fn write(&self, project: Option<ProjectId>, record: Record) -> ToolResult<Written> {
        if let Some(flight) = record.stamp().execution_id.filter(|_| !self.backend.is_tower()) {
            self.check_local_flight(self.project_to_write(project).await?, flight).await?;
        }
        match project {
            Some(other)
                if self.store().project_lookup(&self.key()).await.ok().flatten() != project =>
            {
                match self.store().write(other, record).await {
                    // The outbox knows a project by its folder, and only the tower can say whose this id is.
                    Err(error) if error.is_outage() => Err(CliError::from(error)
                        .hint("nothing was kept: call again without `project_id` to use this folder's project and the outbox")
                        .into()),
                    receipt => Ok(receipt?.into()),
                }
            }
            _ => {
                let written = self.backend.write(record).await?;
                Ok(Written { id: written.id, duplicate: written.duplicate, queued: written.queued })
            }
        }
    }

    async fn project_to_read(&self, given: Option<ProjectId>) -> ToolResult<Option<ProjectId>> {
        match given {
            Some(_) => Ok(self.backend.catch_up().await.map(|()| given)?),
            None => Ok(self.backend.project().await?),
        }
    }
}

impl Folder for Agent {
    fn key(&self) -> ProjectKey {
        self.ctx.workspace.key()
    }

    fn describe(&self) -> NewProject {
        local::describe(&self.ctx.workspace)
    }

    fn lane(&self) -> Option<Lane> {
        self.named_lane.clone().or_else(|| self.ctx.workspace.branch())
    }

    fn commit(&self) -> Option<String> {
        self.ctx.workspace.commit()
    }

    fn zone(&self) -> Result<jiff::tz::TimeZone, Invalid> {
        autopilot_store_local::zone::checked()
            .map_err(|error| Invalid(format!("{error}: correct it in this server's environment")))
    }
}
