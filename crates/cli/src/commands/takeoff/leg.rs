//! One run of the agent, as a takeoff hands it to a pilot.

use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};

use autopilot_core::{Lane, RouteId, RouteState, StoreError};
use autopilot_detect::{Detection, Source};
use autopilot_store_local::plan;
use serde::{Deserialize, Serialize};

use super::agent::in_own_group;
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};

/// What a pilot is to fly.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Leg {
    /// The route, unless there is no plan.
    pub(super) route: Option<RouteId>,
    pub(super) phase: String,
    pub(super) task: String,
    pub(super) lane: Option<Lane>,
    /// The name of the file that takes the agent's output.
    pub(super) log: String,
    pub(super) prompt: String,
}

/// How a leg ended.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Landing {
    pub(super) state: RouteState,
    pub(super) message: String,
}

impl Leg {
    /// Starts a pilot, and calls `landed` on another thread when it is done. Dropping the result interrupts it.
    pub(super) fn launch(
        &self,
        ctx: &Context,
        detection: &Detection,
        agent: &[std::ffi::OsString],
        landed: impl FnOnce(Landing) + Send + 'static,
    ) -> CliResult<ChildStdin> {
        let start = || {
            let mut pilot = Command::new(std::env::current_exe()?);
            pilot
                .args(["takeoff", "--pilot", "--queue", "--"])
                .args(agent)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped());
            pilot.envs(self.variables(ctx, detection));
            let mut pilot = in_own_group(pilot).spawn()?;
            let (mut orders, mut answer) =
                pilot.stdin().take().zip(pilot.stdout().take()).expect("both are piped");
            std::thread::spawn(move || {
                let mut json = String::new();
                let ended = answer.read_to_string(&mut json).and_then(|_| pilot.wait());
                landed(serde_json::from_str(&json).unwrap_or_else(|_| Landing {
                    state: RouteState::Failed,
                    message: format!(
                        "its pilot process ended early ({})",
                        ended.map_or_else(|error| error.to_string(), |status| status.to_string())
                    ),
                }));
            });
            orders.write_all((serde_json::to_string(self)? + "\n").as_bytes())?;
            Ok(orders)
        };
        start().map_err(|error: std::io::Error| {
            CliError::new(Exit::Failed, format!("can't start {}: {error}", self.task))
        })
    }

    /// What tells the agent where it is, and gives its own `autopilot` calls our back end.
    fn variables(&self, ctx: &Context, detection: &Detection) -> Vec<(&'static str, String)> {
        let by_flag = detection.tower.as_ref().is_some_and(|tower| tower.source == Source::Flag);
        let variables = [
            ("AUTOPILOT_PHASE", Some(self.phase.clone()).filter(|phase| !phase.is_empty())),
            ("AUTOPILOT_PLAN", self.route.map(|route| route.plan.to_string())),
            ("AUTOPILOT_LANE", self.lane.as_ref().map(Lane::to_string)),
            (crate::commands::hook::IN_TAKEOFF, Some("1".to_owned())),
            ("AUTOPILOT_LOCAL", detection.forced.then(|| "1".to_owned())),
            (
                "AUTOPILOT_URL",
                ctx.global.tower.as_ref().filter(|_| by_flag).map(ToString::to_string),
            ),
        ];
        variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

/// Waits until no other takeoff is flying this folder's plan. Nobody else can while the result is kept.
pub(super) fn wait_for_other_takeoffs(ctx: &Context) -> CliResult<File> {
    let (path, file) = plan::open_log(ctx.workspace.root(), "takeoff.lock")?;
    if !try_lock(&path, &file)? {
        ctx.out.notice("Another takeoff is flying this plan. Waiting for it to end.");
        file.lock().map_err(StoreError::io(&path))?;
    }
    Ok(file)
}

/// Locks `file`, unless somebody else has it.
pub(super) fn try_lock(path: &Path, file: &File) -> CliResult<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(StoreError::io(path)(error).into()),
    }
}
