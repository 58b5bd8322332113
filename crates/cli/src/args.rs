//! The command line, above the commands.

use std::ffi::OsStr;
use std::sync::LazyLock;

use autopilot_core::Lane;
use autopilot_detect::BaseUrl;
use clap::error::{ContextKind, ContextValue};

use crate::commands::Command;

const FEATURES: [(&str, bool); 5] = [
    ("mcp", cfg!(feature = "mcp")),
    ("guard", cfg!(feature = "guard")),
    ("bridge", cfg!(feature = "bridge")),
    ("server", cfg!(feature = "server")),
    ("postgres", cfg!(feature = "postgres")),
];

static VERSION: LazyLock<String> = LazyLock::new(|| {
    let features: Vec<_> = FEATURES.iter().filter(|(_, on)| *on).map(|(name, _)| *name).collect();
    let features = if features.is_empty() { "none".to_owned() } else { features.join(", ") };
    format!("{} (features: {features})", env!("CARGO_PKG_VERSION"))
});

/// Flight state, guarded runs and an MCP bridge for people who run coding agents
#[derive(Debug, clap::Parser)]
#[command(name = "autopilot", version = VERSION.as_str(), max_term_width = 110, after_help = "Example:
  autopilot checkpoint save --phase 03-api --task 03.2 --next \"Write the paging tests\"
  autopilot cockpit")]
pub(crate) struct Cli {
    #[command(flatten)]
    pub(crate) global: Global,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// Print one JSON value, and nothing else, on stdout
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Use the project's files even if a tower is configured [env: AUTOPILOT_LOCAL=1]
    #[arg(long, global = true)]
    pub(crate) local: bool,
    /// Use the Control Tower at this address [env: AUTOPILOT_URL]
    #[arg(long, global = true, value_name = "URL")]
    pub(crate) tower: Option<BaseUrl>,
    /// Keep this work apart under a name, instead of the git branch [env: AUTOPILOT_LANE]
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) lane: Option<Lane>,
    /// If the tower is down, put writes in the outbox instead of failing
    #[arg(long, global = true)]
    pub(crate) queue: bool,
}

/// Suggests a command by what the first word means, where clap would go by its spelling.
pub(crate) fn suggest(mut error: clap::Error) -> clap::Error {
    let meant = match std::env::args_os().nth(1).as_deref().and_then(OsStr::to_str) {
        Some("save") => "checkpoint save",
        Some("resume") => "cockpit",
        _ => return error,
    };
    error.insert(ContextKind::SuggestedSubcommand, ContextValue::String(meant.into()));
    error
}

/// Reads a `--limit`, where 0 is all.
pub(crate) fn limit(text: &str) -> Result<usize, std::num::ParseIntError> {
    text.parse().map(|limit| if limit == 0 { usize::MAX } else { limit })
}
