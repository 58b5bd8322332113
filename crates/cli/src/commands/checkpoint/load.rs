//! `autopilot checkpoint load`.

use autopilot_core::text::excerpt;
use autopilot_core::{Checkpoint, CheckpointQuery, StoreError};
use serde_json::{Value, json};

use super::list::search;
use crate::backend::{self, Backend, local};
use crate::context::Context;
use crate::error::{CliError, CliResult};
use crate::output::checkpoint;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  autopilot checkpoint load --json\n  autopilot checkpoint load before-refactor"
)]
pub(crate) struct Args {
    /// A checkpoint's id or name. Without one: your latest in this lane, else the project's latest
    id: Option<String>,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    backend::with(ctx, async |backend| {
        let found = match &args.id {
            Some(id) => Some(named(backend, id).await?),
            None => latest(ctx, backend).await?,
        };
        announce(ctx, backend, found.as_ref()).await;
        let viewer = backend.viewer(ctx)?;
        ctx.out.result(&result(backend, found.as_ref()), |text| {
            checkpoint::loaded(text, found.as_ref(), &viewer)
        })
    })
}

/// The checkpoint to resume from. If the tower can't give it, the error tells of one in the outbox.
pub(crate) async fn latest(ctx: &Context, backend: &Backend) -> CliResult<Option<Checkpoint>> {
    let lane = ctx.lane()?;
    backend.load(lane.as_ref()).await.map_err(|error| {
        match backend.offline_checkpoint(lane.as_ref()) {
            Ok(Some((queued, true))) => CliError::from(error).hint(format!(
                "a checkpoint ({}) is waiting in the outbox: `autopilot sync --list --json` shows it",
                checkpoint::position(&queued.state)
            )),
            _ => error.into(),
        }
    })
}

/// The checkpoint with this id, or the newest with this name.
pub(super) async fn named(backend: &Backend, name: &str) -> CliResult<Checkpoint> {
    let found = match (name.parse(), backend.project().await?) {
        (Ok(id), Some(project)) => {
            backend.store.checkpoint_load(project, &CheckpointQuery::Id(id)).await?
        }
        _ => search(backend, 1, |checkpoint| checkpoint.name.as_deref() == Some(name)).await?.pop(),
    };
    Ok(found.ok_or_else(|| StoreError::NotFound(format!("no checkpoint `{}`", excerpt(name))))?)
}

/// Says that a checkpoint came from a tower, or that the tower lacks the one that is here.
pub(crate) async fn announce(ctx: &Context, backend: &Backend, found: Option<&Checkpoint>) {
    if !backend.is_tower() {
        return;
    }
    if found.is_some() {
        ctx.out.notice("Checkpoint loaded from Control Tower");
    } else if local::has_checkpoint(ctx).await {
        ctx.out.notice(
            "This project has a local checkpoint. To carry it to the tower: autopilot sync",
        );
    }
}

/// The JSON of a load.
pub(crate) fn result(backend: &Backend, found: Option<&Checkpoint>) -> Value {
    let stamp = found.map(|checkpoint| &checkpoint.stamp);
    json!({
        "source": backend.source(),
        "state": found.map(|checkpoint| &checkpoint.state),
        "checkpoint_id": stamp.map(|stamp| stamp.id),
        "created_at": stamp.map(|stamp| stamp.created_at),
        "lane": stamp.map(|stamp| &stamp.lane),
        "author": stamp.map(|stamp| &stamp.author),
        "name": found.map(|checkpoint| &checkpoint.name),
        "commit": found.map(|checkpoint| &checkpoint.commit),
        "context_usage_pct": found.map(|checkpoint| checkpoint.context_usage_pct),
        "hold": found.is_some_and(|checkpoint| checkpoint.hold),
    })
}
