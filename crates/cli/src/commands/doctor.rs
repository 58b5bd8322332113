//! `autopilot doctor`.

use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_args: Args, _ctx: &Context) -> CliResult {
    Err(CliError::new(Exit::Failed, "`doctor` is not built yet"))
}
