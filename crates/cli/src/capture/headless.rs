//! The usage of an agent that `takeoff` runs.

use std::sync::{Mutex, PoisonError};

use autopilot_core::{CostOrigin, time};
use autopilot_store_local::ledger::Ledger;
use autopilot_store_local::transcripts::{self, Headless};

use super::cursors::{Cursors, counted_key};
use super::{Capture, Summary, Tags, agent_dirs};
use crate::backend::{self, Backend};
use crate::context::Context;
use crate::error::CliResult;

/// Stores what `run` has used so far. Call it now and then while the agent works.
///
/// The usage comes from the session's transcript, under the ids that a hook or an import gives it.
/// Without a transcript it comes from the output, and one that turns up later isn't counted again.
pub(crate) async fn headless(
    ctx: &Context,
    backend: &Backend,
    run: &Mutex<Headless>,
    tags: &Tags,
) -> CliResult {
    let run = || run.lock().unwrap_or_else(PoisonError::into_inner);
    let session = run().session().map(str::to_owned);
    let mut ledger = None;
    if let Some(session) = &session {
        let ledger = ledger.insert(Ledger::open(&ctx.env.homes.data)?);
        let path = match agent_dirs(&ctx.env).locate(session) {
            None => Cursors::new(ctx, backend).known_path(ledger, session)?,
            path => path,
        };
        if let Some(path) = path {
            let capture =
                Capture::new(ctx, backend, ledger.clone(), transcripts::of_session(&path))?;
            capture
                .run(tags, drop)
                .await?
                .warnings
                .iter()
                .for_each(|warning| ctx.out.warn(warning));
            return Ok(());
        }
    }
    let unstored = run().unstored();
    if unstored.is_empty() {
        return Ok(());
    }
    let mut records = unstored.clone();
    for record in &mut records {
        tags.put_on(record);
        record.stamp.author = backend::local::user(ctx);
    }
    Summary::default().send(backend, &records).await?;
    let has_totals = run().mark_stored(&unstored);
    if let (true, Some(ledger), Some(session)) = (has_totals, ledger, session) {
        ledger.put(&counted_key(&session), &time::now().to_string())?;
    }
    Ok(())
}

/// Stores the rest. Where the ledger can't take it, as in a sandbox, the project's files get what the output
/// says as a reported cost, so that the budget still holds.
pub(crate) async fn headless_at_end(
    ctx: &Context,
    backend: &Backend,
    run: &Mutex<Headless>,
    tags: &Tags,
) -> CliResult {
    let Err(error) = headless(ctx, backend, run, tags).await else { return Ok(()) };
    let mut records = run.lock().unwrap_or_else(PoisonError::into_inner).unstored();
    if backend.is_tower() || records.is_empty() {
        return Err(error);
    }
    for record in &mut records {
        tags.put_on(record);
        record.origin = CostOrigin::Reported;
    }
    Summary::default().send(backend, &records).await
}
