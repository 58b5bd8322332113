//! The configured servers, each with a task of its own so that none holds up another.

mod lines;
mod listing;
mod process;
mod rpc;
mod session;
mod supervisor;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use process::Expand;
pub(crate) use process::Launcher;

use crate::calls::Calls;
use crate::config::{Limits, ServerConfig};
use crate::status::ServerStatus;
use crate::vigil::Vigil;
use crate::wire::{Call, CallId, ServerHealth, ServerState, Tool};

/// What a server's pipes hold, and what its buffers keep between messages.
///
/// A large message costs two wake-ups for each pipeful. Wider pipes would use up the user's allowance.
const PIPE_BYTES: usize = 256 * 1024;

/// What the servers' tasks and the link to the tower have in common.
pub(crate) struct Shared {
    pub(crate) calls: Calls,
    pub(crate) launcher: Launcher,
    pub(crate) limits: Mutex<Limits>,
    /// Marked whenever a registration or the status would read differently.
    pub(crate) changed: watch::Sender<()>,
    pub(crate) stopping: CancellationToken,
    pub(crate) tasks: TaskTracker,
    pub(crate) vigil: Vigil,
}

impl Shared {
    pub(crate) fn limits(&self) -> Limits {
        *self.limits.lock()
    }
}

#[derive(Debug)]
pub(crate) enum Command {
    Call(Call),
    Cancel(CallId),
}

/// One server, as one version of the config describes it.
pub(crate) struct Server {
    pub(crate) config: ServerConfig,
    shared: Arc<Shared>,
    commands: mpsc::UnboundedSender<Command>,
    stop: CancellationToken,
    /// Cancelled once its last process has ended.
    gone: CancellationToken,
    report: Mutex<Report>,
}

struct Report {
    state: ServerState,
    cause: Option<String>,
    tools: Vec<Tool>,
    pid: Option<u32>,
    restarts: u32,
    last_output: Option<String>,
}

impl Server {
    /// Starts a server, once the one that it `replaces` is gone: the two may need one port or lock.
    pub(crate) fn start(
        config: ServerConfig,
        shared: &Arc<Shared>,
        replaces: Option<&Self>,
    ) -> Arc<Self> {
        let (commands, received) = mpsc::unbounded_channel();
        let server = Arc::new(Self {
            config,
            shared: shared.clone(),
            commands,
            stop: shared.stopping.child_token(),
            gone: CancellationToken::new(),
            report: Mutex::new(Report {
                state: ServerState::Starting,
                cause: Some("it has not answered `initialize` yet".into()),
                tools: Vec::new(),
                pid: None,
                restarts: 0,
                last_output: None,
            }),
        });
        let (task, earlier) = (server.clone(), replaces.map(|old| old.gone.clone()));
        shared.tasks.spawn(async move {
            let _gone = task.gone.clone().drop_guard();
            if let Some(earlier) = earlier {
                earlier.cancelled().await;
            }
            supervisor::supervise(task, received).await;
        });
        server
    }

    pub(crate) fn stop(&self) {
        self.stop.cancel();
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.gone.is_cancelled()
    }

    /// Hands a command to the server's task, and says whether that is still there.
    pub(crate) fn send(&self, command: Command) -> bool {
        self.commands.send(command).is_ok()
    }

    pub(crate) fn tools(&self) -> Vec<Tool> {
        self.report.lock().tools.clone()
    }

    pub(crate) fn status(&self) -> ServerStatus {
        let report = self.report.lock();
        ServerStatus {
            health: ServerHealth {
                id: self.config.id.clone(),
                name: self.config.label().to_owned(),
                state: report.state,
                cause: report.cause.clone(),
            },
            tools: report.tools.iter().map(|tool| tool.name.clone()).collect(),
            pid: report.pid,
            restarts: report.restarts,
            last_output: report.last_output.clone(),
        }
    }

    fn change(&self, change: impl FnOnce(&mut Report)) {
        change(&mut self.report.lock());
        self.shared.changed.send_replace(());
    }

    fn started(&self, pid: Option<u32>) {
        self.change(|report| report.pid = pid);
    }

    /// After a failure, its cause stays until the server has recovered.
    fn still_starting(&self, cause: &str) {
        if self.report.lock().restarts == 0 {
            self.change(|report| report.cause = Some(cause.to_owned()));
        }
    }

    fn running(&self, tools: Vec<Tool>, fault: Option<String>) {
        let server = &self.config.id;
        self.change(|report| {
            if report.state != ServerState::Running || report.tools.len() != tools.len() {
                tracing::info!(server, tools = tools.len(), "running");
            }
            if let Some(fault) = fault.as_ref().filter(|_| fault != report.cause) {
                tracing::warn!(server, "{fault}");
            }
            (report.state, report.cause) = (ServerState::Running, fault);
            (report.tools, report.last_output) = (tools, None);
        });
    }

    fn ended(&self, cause: &str, last_output: Option<String>, back_soon: bool) {
        self.change(|report| {
            if report.cause.as_deref() != Some(cause) {
                tracing::warn!(server = self.config.id, "{cause}; it will be started again");
            }
            report.state = if back_soon { ServerState::Starting } else { ServerState::Down };
            if !back_soon {
                report.tools.clear();
            }
            (report.cause, report.last_output) = (Some(cause.to_owned()), last_output);
            report.pid = None;
            report.restarts = report.restarts.saturating_add(1);
        });
    }
}
