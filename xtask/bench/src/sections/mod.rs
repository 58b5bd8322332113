//! The benchmark's parts, one for each feature.

mod bridge;
mod commands;
mod floors;
mod long_logs;
mod plans;
mod relays;
mod runs;
mod scale;
mod stdio;
mod usage;
mod writes;

use std::process::Command;

use anyhow::Result;

use crate::Bench;
use crate::report::Report;
use crate::support::Sandbox;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Section {
    /// What the machine takes to start a process, sync an append and pass a line through a pipe
    Floors,
    /// Commands, on local files and on a tower
    Commands,
    /// Commands that read all of a long log
    LongLogs,
    /// `takeoff`, with an agent that does nothing
    Plans,
    /// `autopilot mcp`
    Stdio,
    /// Guarded runs and `sync`
    Runs,
    /// Transcripts and hooks
    Usage,
    /// Bridged calls, on each transport and across replicas
    Bridge,
    /// Durable writes on a tower
    Writes,
    /// Reads and pages with a million records
    Scale,
    /// Ten minutes of calls and writes, watching memory
    Soak,
}

impl Section {
    pub(crate) fn run(self, bench: &Bench, report: &mut Report) -> Result<()> {
        match self {
            Self::Floors => floors::run(report),
            Self::Commands => commands::run(bench, report),
            Self::LongLogs => long_logs::run(report),
            Self::Plans => plans::run(report),
            Self::Stdio => stdio::run(bench, report),
            Self::Runs => runs::run(report),
            Self::Usage => usage::run(bench, report),
            Self::Bridge => bridge::run(bench, report),
            Self::Writes => writes::run(bench, report),
            Self::Scale => scale::run(bench, report),
            Self::Soak => writes::soak(report),
        }
    }
}

impl Bench {
    /// A peer's script, run by Node in `sandbox`.
    fn node(&self, sandbox: &Sandbox, script: &str) -> Command {
        let mut node = sandbox.program("node");
        node.arg(self.peers.join("node_modules").join(script));
        node
    }
}

/// A git repository with a remote, as most projects are.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.git_init();
    sandbox.git(&["remote", "add", "origin", "git@example.com:team/app.git"]);
    sandbox
}
