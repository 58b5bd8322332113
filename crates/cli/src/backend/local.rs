//! Opens the project's files and the user's ledger.

use std::sync::Arc;

use autopilot_core::Store;

use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};

pub(crate) fn open(_ctx: &Context) -> CliResult<Arc<dyn Store>> {
    Err(CliError::new(Exit::Failed, "local files are not built yet"))
}
