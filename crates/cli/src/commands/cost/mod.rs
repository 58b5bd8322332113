//! `autopilot cost`.

pub(crate) mod import;
mod record;
mod report;

use crate::context::Context;
use crate::error::CliResult;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  autopilot cost import\n  autopilot cost report --by day")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Record tokens spent on a model
    Record(record::Args),
    /// Read usage from Claude Code's and Codex's transcripts
    Import(import::Args),
    /// Add up what was spent
    Report(report::Args),
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    match args.command {
        Command::Record(args) => record::run(args, ctx),
        Command::Import(args) => import::run(args, ctx),
        Command::Report(args) => report::run(args, ctx),
    }
}
