//! Opens a tower.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use autopilot_core::RecordId;
use autopilot_detect::Tower;
use autopilot_store_mcp::{HttpClientError, TowerOptions, TowerStore};

use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};

const TIMEOUT_VARIABLE: &str = "AUTOPILOT_TIMEOUT";

thread_local! {
    /// The clients that this thread has opened. Ending a session takes a runtime, so [`Runtime`] does it.
    static OPENED: RefCell<Vec<Arc<TowerStore>>> = const { RefCell::new(Vec::new()) };
}

/// A runtime that, when it is dropped, closes the clients and waits for nothing else. A name lookup
/// can hang for half a minute.
pub(crate) struct Runtime(Option<tokio::runtime::Runtime>);

impl std::ops::Deref for Runtime {
    type Target = tokio::runtime::Runtime;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref().expect("it is there until it is dropped")
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            OPENED.take().iter().for_each(|client| runtime.block_on(client.close()));
            runtime.shutdown_background();
        }
    }
}

/// A runtime on this thread alone, which is the quickest to start.
pub(crate) fn runtime() -> CliResult<Runtime> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map(|runtime| Runtime(Some(runtime))).map_err(|error| {
        CliError::new(Exit::Failed, format!("can't start the async runtime: {error}"))
    })
}

/// A client for `tower`, which has made no connection yet.
pub(crate) fn open(ctx: &Context, tower: &Tower) -> CliResult<Arc<TowerStore>> {
    let cache = format!("{}.json", RecordId::derive(tower.identity().as_bytes()));
    let workspace = ctx.workspace.clone();
    let client = Arc::new(TowerStore::new(TowerOptions {
        endpoint: tower.endpoint.clone(),
        place: format!("{}, from {}", tower.label, tower.source),
        timeout: timeout(ctx)?,
        cache: Some(ctx.env.homes.data.join("towers").join(cache)),
        describe: Some(Arc::new(move || super::local::describe(&workspace))),
    })?);
    OPENED.with_borrow_mut(|opened| opened.push(Arc::clone(&client)));
    Ok(client)
}

/// How long to wait for a tower's answer.
pub(crate) fn timeout(ctx: &Context) -> CliResult<Duration> {
    let Some(seconds) = ctx.env.var(TIMEOUT_VARIABLE) else {
        return Ok(TowerOptions::DEFAULT_TIMEOUT);
    };
    let seconds = seconds.trim().parse().ok().filter(|seconds| (0.001..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| {
        CliError::new(
            Exit::Config,
            format!("{TIMEOUT_VARIABLE} is not a number of seconds, up to 3600"),
        )
        .hint("set it to a number such as 10, or unset it")
    })
}

impl From<HttpClientError> for CliError {
    fn from(error: HttpClientError) -> Self {
        Self::new(Exit::Config, error)
    }
}
