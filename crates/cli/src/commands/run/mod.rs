//! `autopilot run`.

mod add;
mod init;
mod list;
mod show;
mod tools;

use std::path::{Path, PathBuf};

use autopilot_core::StoreError;
use autopilot_core::run::RunName;
use autopilot_policy::{McpPolicy, Overrides, Preferences, PreferencesError, resolve_path};
use autopilot_store_local::runs::Tracker;

use crate::backend::Backend;
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};

/// Where other tools keep runs unless they are told otherwise.
const OTHER_BASE: &str = "~/ai-artifacts";

#[derive(Debug, clap::Args)]
#[command(after_help = r#"Example:
  dir=$(autopilot run init --task "Add search" --ticket 41 --json | jq -r .runDir)
  autopilot run event "$dir" '{"event":"phase_started","phase":"planning"}'
  autopilot run complete "$dir" --status completed"#)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Start a run, if the guard lets it
    Init(Box<init::Args>),
    /// Record a step of a run
    Event(add::EventArgs),
    /// Record a file that is in a run's folder
    Artifact(add::ArtifactArgs),
    /// End a run
    Complete(add::CompleteArgs),
    /// Show a run's phases, reviewers and artifacts
    State(show::StateArgs),
    /// Print the path of a run's newest change summary
    ChangeSummary(show::SummaryArgs),
    /// List runs, newest first
    List(list::Args),
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    match args.command {
        Command::Init(args) => init::run(*args, ctx),
        Command::Event(args) => add::event(&args, ctx),
        Command::Artifact(args) => add::artifact(args, ctx),
        Command::Complete(args) => add::complete(args, ctx),
        Command::State(args) => show::state(&args, ctx),
        Command::ChangeSummary(args) => show::change_summary(&args, ctx),
        Command::List(args) => list::run(&args, ctx),
    }
}

fn tracker(backend: &Backend) -> Tracker<'_> {
    Tracker {
        outbox: &backend.outbox,
        courier: backend.courier.as_ref(),
        local: backend.detection.forced,
    }
}

/// A path that the user or an agent gave. A tower's `runDir` may start with `~`.
fn path(ctx: &Context, given: &str) -> PathBuf {
    resolve_path(given, &ctx.env.cwd, &ctx.env.homes.user)
}

fn preferences(ctx: &Context, root: &Path, flag: Option<McpPolicy>) -> CliResult<Preferences> {
    let overrides = Overrides { flag, variable: ctx.env.var("AUTOPILOT_MCP_POLICY") };
    Ok(Preferences::load(root, &ctx.env.homes.user, overrides)?)
}

/// The base folders that this project's runs may be in. New ones go under the first.
pub(crate) fn bases(ctx: &Context) -> CliResult<Vec<PathBuf>> {
    let preferred = preferences(ctx, ctx.workspace.root(), None)?.base_dir;
    Ok(vec![preferred, path(ctx, RunName::DEFAULT_BASE), path(ctx, OTHER_BASE)])
}

/// A store's error, with the next step that suits a run.
fn explain(error: StoreError) -> CliError {
    match error {
        StoreError::NotFound(cause) => CliError::new(Exit::Failed, cause)
            .hint("give the runDir that `run init` returned; `autopilot run list` shows them"),
        other => other.into(),
    }
}

impl From<PreferencesError> for CliError {
    fn from(error: PreferencesError) -> Self {
        Self::new(Exit::Config, error).hint("correct it, then try again")
    }
}
