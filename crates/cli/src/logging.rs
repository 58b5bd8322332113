//! Diagnostics, on stderr.

use autopilot_detect::Environment;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::error::{CliError, CliResult, Exit};

/// Holds the filter, such as `debug` or `warn,autopilot_bridge=trace`.
pub(crate) const VARIABLE: &str = "AUTOPILOT_LOG";

/// Starts the log, with the filter `default` unless the user has set one. Only the first call counts.
pub(crate) fn start(env: &Environment, default: &str, json: bool) -> CliResult {
    let filter: Targets = env.var(VARIABLE).unwrap_or(default).parse().map_err(|error| {
        CliError::new(Exit::Config, format!("{VARIABLE} is not a filter: {error}"))
            .hint("use a level, such as `debug`, or targets, such as `warn,autopilot_bridge=trace`")
    })?;
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let lines = match json {
        #[cfg(feature = "server")]
        true => lines.json().flatten_event(true).boxed(),
        _ => lines.boxed(),
    };
    if tracing_subscriber::registry().with(lines.with_filter(filter)).try_init().is_err() {
        tracing::debug!("the log was started already");
    }
    Ok(())
}
