//! `autopilot activity`.

use autopilot_core::{Entry, EntryKind, Record};

use super::recording::{self, Identity};
use crate::context::Context;
use crate::error::CliResult;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  autopilot activity \"Chose SQLite for storage\"")]
pub(crate) struct Args {
    /// What happened (put `--` before a message that starts with a dash)
    #[arg(required = true)]
    message: Vec<String>,
    #[command(flatten)]
    identity: Identity,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    let stamp = args.identity.stamp(ctx)?;
    recording::store(
        ctx,
        Record::Entry(Entry { stamp, kind: EntryKind::Activity, message: args.message.join(" ") }),
    )
}
