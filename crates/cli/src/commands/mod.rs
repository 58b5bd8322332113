//! The commands, one to a file.

pub(crate) mod activity;
#[cfg(feature = "server")]
pub(crate) mod admin;
pub(crate) mod altitude;
#[cfg(feature = "bridge")]
pub(crate) mod bridge;
pub(crate) mod checkpoint;
pub(crate) mod cockpit;
#[cfg(feature = "bridge")]
pub(crate) mod collection;
pub(crate) mod completions;
pub(crate) mod cost;
#[cfg(feature = "mcp")]
pub(crate) mod dashboard;
pub(crate) mod detect;
pub(crate) mod doctor;
pub(crate) mod hook;
pub(crate) mod init;
pub(crate) mod log;
#[cfg(feature = "mcp")]
pub(crate) mod login;
#[cfg(feature = "mcp")]
pub(crate) mod logout;
#[cfg(feature = "mcp")]
pub(crate) mod mcp;
pub(crate) mod progress;
mod recording;
#[cfg(feature = "guard")]
pub(crate) mod run;
#[cfg(feature = "server")]
pub(crate) mod serve;
pub(crate) mod statusline;
#[cfg(feature = "mcp")]
pub(crate) mod sync;
pub(crate) mod takeoff;
pub(crate) mod trust;

use crate::context::Context;
use crate::error::CliResult;

/// Stands in for the module of a command that this build lacks.
#[cfg(not(all(feature = "bridge", feature = "guard", feature = "server")))]
macro_rules! compiled_out {
    ($feature:literal: $($name:ident),+) => {$(
        pub(crate) mod $name {
            use crate::error::{CliError, CliResult, Exit};

            #[derive(Debug, clap::Args)]
            #[command(disable_help_flag = true)]
            pub(crate) struct Args {
                #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
                _rest: Vec<std::ffi::OsString>,
            }

            pub(crate) fn run(_: Args, _: &crate::context::Context) -> CliResult {
                Err(CliError::needs_feature(Exit::Usage, concat!("`autopilot ", stringify!($name), "`"), $feature))
            }
        }
    )+};
}

#[cfg(not(feature = "mcp"))]
compiled_out!("mcp": sync, login, logout, dashboard, mcp);
#[cfg(not(feature = "guard"))]
compiled_out!("guard": run);
#[cfg(not(feature = "bridge"))]
compiled_out!("bridge": bridge, collection);
#[cfg(not(feature = "server"))]
compiled_out!("server": serve, admin);

// Deferred, so that starting one command doesn't pay for building the arguments of all the others.
#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Set this project up for its coding agents
    Init(init::Args),
    /// Open a flight, and fly the plan with an agent
    Takeoff(takeoff::Args),
    /// Resume from the last checkpoint
    Cockpit(cockpit::Args),
    /// Show where the project stands
    #[command(visible_alias = "status")]
    Altitude(altitude::Args),
    /// Save, load, list and compare checkpoints
    Checkpoint(checkpoint::Args),
    /// Record a task's status
    Progress(progress::Args),
    /// Record what happened
    Activity(activity::Args),
    /// Show progress and activity
    Log(log::Args),
    /// Record, import and report tokens and money
    Cost(cost::Args),
    /// Track an orchestrated run, behind the guard
    Run(run::Args),
    /// Send what waits in the outbox, and local history, to the tower
    Sync(sync::Args),
    /// Explain which back end is used, and why
    Detect(detect::Args),
    /// Check the set-up, and say how to fix each fault
    Doctor(doctor::Args),
    /// Trust the tower that this repository's files name
    Trust(trust::Args),
    /// Store a token for a tower
    Login(login::Args),
    /// Forget stored tokens
    Logout(logout::Args),
    /// Open this project's page on the tower, signed in
    Dashboard(dashboard::Args),
    /// Serve the MCP tools on stdin and stdout
    Mcp(mcp::Args),
    /// Handle a Claude Code hook event, given as JSON on stdin
    Hook(hook::Args),
    /// Print Claude Code's status line
    Statusline(statusline::Args),
    /// Run a Control Tower
    Serve(serve::Args),
    /// Manage a tower's users, tokens and backups
    Admin(admin::Args),
    /// Relay this laptop's MCP servers to the tower
    Bridge(bridge::Args),
    /// Manage sets of bridged tools
    Collection(collection::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

impl Command {
    pub(crate) fn run(self, ctx: &Context) -> CliResult {
        match self {
            Self::Init(args) => init::run(args, ctx),
            Self::Takeoff(args) => takeoff::run(args, ctx),
            Self::Cockpit(args) => cockpit::run(args, ctx),
            Self::Altitude(args) => altitude::run(args, ctx),
            Self::Checkpoint(args) => checkpoint::run(args, ctx),
            Self::Progress(args) => progress::run(args, ctx),
            Self::Activity(args) => activity::run(args, ctx),
            Self::Log(args) => log::run(args, ctx),
            Self::Cost(args) => cost::run(args, ctx),
            Self::Run(args) => run::run(args, ctx),
            Self::Sync(args) => sync::run(args, ctx),
            Self::Detect(args) => detect::run(args, ctx),
            Self::Doctor(args) => doctor::run(args, ctx),
            Self::Trust(args) => trust::run(args, ctx),
            Self::Login(args) => login::run(args, ctx),
            Self::Logout(args) => logout::run(args, ctx),
            Self::Dashboard(args) => dashboard::run(args, ctx),
            Self::Mcp(args) => mcp::run(args, ctx),
            Self::Hook(args) => hook::run(args, ctx),
            Self::Statusline(args) => statusline::run(args, ctx),
            Self::Serve(args) => serve::run(args, ctx),
            Self::Admin(args) => admin::run(args, ctx),
            Self::Bridge(args) => bridge::run(args, ctx),
            Self::Collection(args) => collection::run(args, ctx),
            Self::Completions(args) => completions::run(args, ctx),
        }
    }

    /// Whether the command logs by default, in a form that its own settings decide.
    pub(crate) fn starts_its_own_log(&self) -> bool {
        matches!(self, Self::Serve(_))
    }
}
