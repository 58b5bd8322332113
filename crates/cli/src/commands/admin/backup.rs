//! `autopilot admin backup` and `autopilot admin restore`.

use std::path::Path;

use autopilot_core::StoreError;
use autopilot_core::text::thousands;
use autopilot_server::{Settings, database};
use serde_json::json;

use super::{database_error, open};
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};

pub(super) async fn backup(file: &Path, settings: &Settings, ctx: &Context) -> CliResult {
    let rows = database::backup(&open(ctx, settings, false).await?, file).await.map_err(error)?;
    report("Backed up", rows, "to", file, ctx)
}

pub(super) async fn restore(file: &Path, settings: &Settings, ctx: &Context) -> CliResult {
    // A mistyped name must not leave a new database behind.
    file.metadata().map_err(StoreError::io(file))?;
    let rows = database::restore(&open(ctx, settings, true).await?, file).await.map_err(error)?;
    ctx.out.warn(
        "tokens revoked and users disabled since the backup work again: check `autopilot admin token list`",
    );
    ctx.out.warn(
        "what came after the backup is missing: have everyone run `autopilot sync --retry` in their projects",
    );
    report("Restored", rows, "from", file, ctx)
}

fn report(done: &str, rows: u64, direction: &str, file: &Path, ctx: &Context) -> CliResult {
    ctx.out.result(&json!({ "path": file.to_string_lossy(), "rows": rows }), |text| {
        text.line(format_args!("{done} {} rows {direction} {}", thousands(rows), file.display()));
    })
}

fn error(error: StoreError) -> CliError {
    match error {
        StoreError::Database(_) => database_error(error),
        // Their texts name the next step, which is never to edit the file.
        StoreError::Damaged { .. } | StoreError::Invalid(_) => CliError::new(Exit::Failed, error),
        error => error.into(),
    }
}
