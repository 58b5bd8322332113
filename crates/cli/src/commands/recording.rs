//! What the commands that write one record share.

use autopilot_core::{Record, RecordId, Stamp, time};
use autopilot_store_local::zone;
use serde_json::json;

use crate::backend::{self, Backend};
use crate::context::Context;
use crate::error::CliResult;

#[derive(Debug, clap::Args)]
pub(crate) struct Identity {
    /// The record's id (a UUID), so that a retry stores it once
    #[arg(long)]
    id: Option<RecordId>,
    /// When it happened, if before now: 2026-03-10T09:00:00Z, or an age such as 90m
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
}

impl Identity {
    pub(crate) fn stamp(&self, ctx: &Context) -> CliResult<Stamp> {
        let mut stamp = Stamp::now(ctx.lane()?);
        stamp.id = self.id.unwrap_or(stamp.id);
        stamp.created_at =
            parse_time(self.at.as_deref())?.map_or(stamp.created_at, time::to_micros);
        Ok(stamp)
    }
}

/// Reads a `--since` or an `--at` in the user's zone.
pub(crate) fn parse_time(text: Option<&str>) -> CliResult<Option<jiff::Timestamp>> {
    text.map(|text| Ok(time::parse_since(text, time::now(), &zone::checked()?)?)).transpose()
}

/// Stores `record` in the detected back end.
pub(crate) fn store(ctx: &Context, record: Record) -> CliResult {
    record.check()?;
    backend::with(ctx, async |backend| store_in(ctx, backend, record).await)
}

/// Stores `record`. Only a checkpoint says so, unless JSON was asked for.
pub(crate) async fn store_in(ctx: &Context, backend: &Backend, record: Record) -> CliResult {
    let is_checkpoint = matches!(record, Record::Checkpoint(_));
    let written = backend.write(record).await?;
    if is_checkpoint && !written.queued {
        ctx.out.notice(match backend.is_tower() {
            true => "Checkpoint saved via Control Tower",
            false => "State saved locally",
        });
    }
    let mut result = json!({ "source": backend.source(), "id": written.id });
    if written.queued {
        result["queued"] = true.into();
    }
    if let Some(path) = &written.path {
        result["path"] = path.to_string_lossy().into();
    }
    ctx.out.result(&result, |_| {})
}
