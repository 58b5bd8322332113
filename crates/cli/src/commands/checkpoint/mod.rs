//! `autopilot checkpoint`.

mod diff;
mod list;
pub(super) mod load;
mod save;

use crate::context::Context;
use crate::error::CliResult;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  autopilot checkpoint save --phase 03-api --task 03.2\n  autopilot checkpoint load"
)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Save where the work stands
    Save(Box<save::Args>),
    /// Show the latest checkpoint, or the one named
    Load(load::Args),
    /// List the checkpoints, newest first
    List(list::Args),
    /// Show what changed between two checkpoints
    Diff(diff::Args),
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    match args.command {
        Command::Save(args) => save::run(*args, ctx),
        Command::Load(args) => load::run(args, ctx),
        Command::List(args) => list::run(args, ctx),
        Command::Diff(args) => diff::run(args, ctx),
    }
}
