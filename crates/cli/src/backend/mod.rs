//! The detected back end, opened for this project.

pub(crate) mod local;
#[cfg(feature = "mcp")]
mod remote;
#[cfg(feature = "mcp")]
pub(crate) mod tower;
pub(crate) mod unattended;
mod write;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use autopilot_core::{
    Checkpoint, CheckpointQuery, Lane, ProjectId, ProjectStatus, Store, StoreResult,
};
use autopilot_detect::{Detection, Workspace};
use autopilot_store_local::outbox::{Courier, Outbox};

use crate::context::Context;
use crate::error::CliResult;
use crate::output::{Output, Text};

/// Opens the detected back end and does `work` on it.
pub(crate) fn with<T>(
    ctx: &Context,
    work: impl AsyncFnOnce(&Backend) -> CliResult<T>,
) -> CliResult<T> {
    let detection = ctx.detect(&ctx.flags())?;
    block_on(&detection, Box::pin(async { work(&Backend::open(ctx, &detection)?).await }))
}

/// Drives `work` to its end, on a runtime only if there is a tower to talk to.
pub(crate) fn block_on<T>(
    detection: &Detection,
    work: Pin<Box<dyn Future<Output = CliResult<T>> + '_>>,
) -> CliResult<T> {
    match detection.tower {
        #[cfg(feature = "mcp")]
        Some(_) => tower::runtime()?.block_on(work),
        _ => pollster::block_on(work),
    }
}

/// A store, and the project that commands use it for.
pub(crate) struct Backend {
    pub(crate) store: Arc<dyn Store>,
    /// The same store, if it is a tower's.
    #[cfg(feature = "mcp")]
    pub(crate) client: Option<Arc<autopilot_store_mcp::TowerStore>>,
    pub(crate) detection: Detection,
    pub(crate) outbox: Outbox,
    /// The outbox's way to the tower, if there is one.
    pub(crate) courier: Option<Courier>,
    /// Whether writes go to the outbox during an outage.
    pub(crate) queue: bool,
    /// Whether what waits in the outbox is sent first. A caller with no time to spare turns this off.
    pub(crate) catches_up: bool,
    /// How long a silent tower is waited for, if that was cut short.
    patience: Option<std::time::Duration>,
    /// Whether the user has been told that batches are being queued.
    has_told_of_batches: AtomicBool,
    /// The phase that costs are filed under, whatever the checkpoint says.
    named_phase: Option<String>,
    workspace: Workspace,
    out: Output,
}

impl Backend {
    /// Opens the back end that `detection` chose. It makes no connection yet.
    pub(crate) fn open(ctx: &Context, detection: &Detection) -> CliResult<Self> {
        #[cfg(feature = "mcp")]
        let mut client = None;
        let store: Arc<dyn Store> = match &detection.tower {
            None => Arc::new(local::store(ctx)),
            #[cfg(feature = "mcp")]
            Some(tower) => client.insert(tower::open(ctx, tower)?).clone(),
            #[cfg(not(feature = "mcp"))]
            Some(tower) => {
                let what = format!("the tower at {}, from {},", tower.label, tower.source);
                return Err(crate::error::CliError::needs_feature(
                    crate::error::Exit::Config,
                    what,
                    "mcp",
                )
                .hint("or pass `--local` to use the project's files"));
            }
        };
        let outbox = Outbox::new(&ctx.env.homes.data);
        #[cfg(not(feature = "mcp"))]
        let courier = None;
        #[cfg(feature = "mcp")]
        let courier = detection.tower.as_ref().zip(client.clone()).map(|(named, tower)| {
            let client = remote::Client { tower, homes: ctx.env.homes.clone() };
            Courier::new(outbox.clone(), named.identity(), Arc::new(client))
        });
        Ok(Self {
            outbox,
            courier,
            queue: ctx.global.queue,
            catches_up: true,
            patience: None,
            has_told_of_batches: AtomicBool::new(false),
            named_phase: ctx.named_phase(),
            out: ctx.out,
            store,
            #[cfg(feature = "mcp")]
            client,
            detection: detection.clone(),
            workspace: ctx.workspace.clone(),
        })
    }

    pub(crate) fn is_tower(&self) -> bool {
        self.detection.tower.is_some()
    }

    /// The `source` of JSON results.
    pub(crate) fn source(&self) -> &'static str {
        source(&self.detection)
    }

    /// This project, if the store knows it. Reading registers nothing.
    pub(crate) async fn project(&self) -> StoreResult<Option<ProjectId>> {
        self.catch_up().await?;
        self.store.project_lookup(&self.workspace.key()).await
    }

    /// This project, registered now if this is its first use.
    pub(crate) async fn registered(&self) -> StoreResult<ProjectId> {
        match self.project().await? {
            Some(project) => Ok(project),
            None => self.store.project_register(&local::describe(&self.workspace)).await,
        }
    }

    /// The checkpoint to resume from in `lane`. It is noted for an outage.
    pub(crate) async fn load(&self, lane: Option<&Lane>) -> StoreResult<Option<Checkpoint>> {
        let Some(project) = self.project().await? else { return Ok(None) };
        let found =
            self.store.checkpoint_load(project, &CheckpointQuery::Latest(lane.cloned())).await?;
        Ok(found.inspect(|found| self.note_checkpoint(lane, found)))
    }

    /// Where this project stands, if it is known as `project`. Its checkpoint is noted for an outage.
    pub(crate) async fn status(
        &self,
        project: Option<ProjectId>,
        lane: Option<&Lane>,
    ) -> StoreResult<ProjectStatus> {
        let Some(project) = project else { return Ok(ProjectStatus::default()) };
        let status = self.store.project_status(project, lane).await?;
        status.checkpoint.iter().for_each(|found| self.note_checkpoint(lane, found));
        Ok(status)
    }

    /// The name that the caller's records have as their author, if it is known.
    pub(crate) fn user(&self, ctx: &Context) -> Option<String> {
        #[cfg(feature = "mcp")]
        if let Some(client) = &self.client {
            return client.identity().user;
        }
        local::user(ctx)
    }

    /// Who is looking at a checkpoint, and from which lane.
    pub(crate) fn viewer(&self, ctx: &Context) -> CliResult<crate::output::checkpoint::Viewer> {
        Ok(crate::output::checkpoint::Viewer { user: self.user(ctx), lane: ctx.lane()? })
    }

    /// Starts the output of `takeoff`, `cockpit` or `altitude`.
    pub(crate) fn banner(&self, ctx: &Context, command: &str, purpose: &str) -> Text {
        if self.detection.forced {
            ctx.out.notice("Using local file-based state (--local flag)");
        }
        let mut text = Text::default();
        text.banner(command, if self.is_tower() { "Control Tower" } else { "Local" }, purpose);
        text
    }

    /// Ends that output with the project's page, if there is one.
    pub(crate) fn dashboard_link(&self, project: Option<ProjectId>, text: &mut Text) {
        if let (Some(tower), Some(project)) = (&self.detection.tower, project) {
            let address = tower.base_url().map(String::from);
            #[cfg(feature = "mcp")]
            let (address, project) = match &self.client {
                Some(client) => {
                    let Some(project) = client.current_id(project) else { return };
                    (client.identity().url.or(address), project)
                }
                None => (address, project),
            };
            let address = address.as_deref().unwrap_or("http://localhost:3000");
            text.line(format_args!("\nView in dashboard: {address}/projects/{project}"));
        }
    }
}

/// The `source` of JSON results.
pub(crate) fn source(detection: &Detection) -> &'static str {
    if detection.tower.is_some() { "mcp" } else { "local" }
}
