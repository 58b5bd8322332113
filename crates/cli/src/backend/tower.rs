//! Opens a tower.

use std::sync::Arc;

use autopilot_core::Store;
use autopilot_detect::Tower;

use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};

/// A runtime on this thread alone, which is the quickest to start.
pub(crate) fn runtime() -> CliResult<tokio::runtime::Runtime> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| {
        CliError::new(Exit::Failed, format!("can't start the async runtime: {error}"))
    })
}

pub(crate) fn open(_ctx: &Context, _tower: &Tower) -> CliResult<Arc<dyn Store>> {
    Err(CliError::new(Exit::Failed, "the tower client is not built yet"))
}
