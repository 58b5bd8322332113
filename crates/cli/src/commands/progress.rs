//! `autopilot progress`.

use autopilot_core::{Entry, EntryKind, Record, Status};

use super::recording::{self, Identity};
use crate::context::Context;
use crate::error::CliResult;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  autopilot progress --phase 03-api --task 03.2 --status completed \"Paging works\""
)]
pub(crate) struct Args {
    /// The task's phase
    #[arg(long)]
    phase: String,
    /// The task
    #[arg(long)]
    task: String,
    /// pending, in_progress, completed, failed or skipped
    #[arg(long)]
    status: Status,
    /// What there is to say about it
    message: Vec<String>,
    #[command(flatten)]
    identity: Identity,
}

pub(crate) fn run(
    Args { phase, task, status, message, identity }: Args,
    ctx: &Context,
) -> CliResult {
    let kind = EntryKind::Progress { phase, task, status };
    recording::store(
        ctx,
        Record::Entry(Entry { stamp: identity.stamp(ctx)?, kind, message: message.join(" ") }),
    )
}
