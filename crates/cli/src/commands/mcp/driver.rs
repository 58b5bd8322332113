//! Serves stdio so that a quick call never leaves the thread that read it.
//!
//! Handing a call to a worker costs about as much as the client's own work on it. So the reading thread
//! drives the runtime for a moment, and only a call that outlasts that is left to a second thread.

use std::cell::Cell;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use async_trait::async_trait;
use autopilot_store_mcp::protocol::{self, Call, Info, RpcError, ToolServer};
use serde_json::value::RawValue;
use tokio::sync::oneshot;

use crate::backend::tower::{self, Runtime};
use crate::error::{CliError, CliResult, Exit};

/// How long one call may keep the next message, such as its cancellation, from being read.
const MOMENT: Duration = Duration::from_millis(2);

thread_local! {
    /// Whether this is the reading thread, outside the runtime. A call late in a batch may start inside it.
    static MAY_DRIVE: Cell<bool> = const { Cell::new(false) };
}

/// Serves `tools` until stdin ends and every call is answered.
pub(super) fn serve(tools: Arc<dyn ToolServer>) -> CliResult {
    let runtime = &Arc::new(tower::runtime()?);
    let (slow_calls, ends) = mpsc::channel();
    let driven = Driven { tools, runtime: Arc::clone(runtime), slow_calls };
    MAY_DRIVE.set(true);
    thread::scope(|scope| {
        scope.spawn(move || ends.into_iter().for_each(|end| drop(runtime.block_on(end))));
        protocol::stdio::serve(Arc::new(driven), runtime.handle())
    })
    .map_err(|error| {
        CliError::new(Exit::Failed, format!("can't read from the MCP client: {error}"))
    })
}

struct Driven {
    tools: Arc<dyn ToolServer>,
    runtime: Arc<Runtime>,
    /// The second thread drives the runtime until each of these is closed.
    slow_calls: mpsc::Sender<oneshot::Receiver<()>>,
}

#[async_trait]
impl ToolServer for Driven {
    fn info(&self) -> Info {
        self.tools.info()
    }

    async fn list_tools(&self) -> Result<Arc<RawValue>, RpcError> {
        self.tools.list_tools().await
    }

    async fn call_tool(&self, call: Call) -> Result<Box<RawValue>, RpcError> {
        let mut call = self.tools.call_tool(call);
        if MAY_DRIVE.replace(false) {
            let quick = self.runtime.block_on(async {
                // Nothing has watched the sockets since the last call, and the tower may have closed ours.
                tokio::task::yield_now().await;
                tokio::time::timeout(MOMENT, &mut call).await
            });
            MAY_DRIVE.set(true);
            if let Ok(result) = quick {
                return result;
            }
        }
        let (_running, end) = oneshot::channel();
        let stopped = |_| RpcError::new(RpcError::INTERNAL, "the server is stopping");
        self.slow_calls.send(end).map_err(stopped)?;
        call.await
    }
}
