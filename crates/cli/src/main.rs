//! The `autopilot` binary: arguments, wiring and output.
//!
//! **Invariant:** no rule of the domain lives here. A command parses, calls a library and renders.
//!
//! **Invariant:** results go to stdout and all else to stderr, and users' text reaches neither raw.
//!
//! **Invariant:** a command on local files starts no async runtime.

mod args;
mod backend;
mod capture;
mod commands;
mod context;
mod error;
mod logging;
#[cfg(any(feature = "bridge", feature = "server"))]
mod memory;
mod output;
#[cfg(feature = "bridge")]
mod remote;

use std::process::ExitCode;

use autopilot_store_local::zone;
use clap::Parser;

use crate::args::Cli;
use crate::commands::Command;
use crate::context::Context;
use crate::error::{CliResult, Exit};

fn main() -> ExitCode {
    let parsed = Cli::try_parse().map_err(args::suggest);
    let is_hook = match &parsed {
        Ok(cli) => matches!(cli.command, Command::Hook(_)),
        Err(_) => std::env::args_os().any(|arg| arg == "hook"),
    };
    let exit = match parsed {
        Ok(cli) => run(cli).map_or_else(|error| error.report(), |()| Exit::Done),
        Err(usage) if usage.print().is_ok() && !usage.use_stderr() => Exit::Done,
        Err(_) => Exit::Usage,
    };
    // To an agent, a hook that exits with 2 means "block this".
    if exit == Exit::Usage && is_hook {
        return Exit::Failed.into();
    }
    exit.into()
}

fn run(cli: Cli) -> CliResult {
    let ctx = Context::new(cli.global)?;
    if ctx.env.var(logging::VARIABLE).is_some() && !cli.command.starts_its_own_log() {
        logging::start(&ctx.env, "off", false)?;
    }
    cli.command.run(&ctx)?;
    if let Some(fault) = zone::fault() {
        ctx.out.warn(format_args!("{fault}, so times were taken as UTC"));
    }
    Ok(())
}
