//! A pilot: the process that flies one leg and records it.
//!
//! It is a process of its own so that it outlives a takeoff that is killed. It then sees its stdin close, ends
//! the agent's tree, and still records how the leg ended, so that no finished route is flown again.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use autopilot_core::{Entry, EntryKind, Record, RouteState, Stamp, Status};
use autopilot_store_local::transcripts::Headless;

use super::agent::Agent;
use super::leg::{Landing, Leg, try_lock};
use crate::backend::{self, Backend};
use crate::capture::{self, Tags};
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};

/// How often to look whether the agent has ended, or must.
const TICK: Duration = Duration::from_millis(10);

/// How often the usage so far is stored, for the budget to see.
const CAPTURE_EVERY: Duration = Duration::from_millis(500);

pub(super) fn run(ctx: &Context, command: &[OsString]) -> CliResult {
    let orders = io::stdin().lock().lines().next().and_then(Result::ok).unwrap_or_default();
    let leg: Leg = serde_json::from_str(&orders)
        .map_err(|_| CliError::new(Exit::Usage, "`--pilot` is for `takeoff` alone"))?;
    let recalled = Arc::new(OnceLock::new());
    std::thread::spawn({
        let recalled = Arc::clone(&recalled);
        move || recalled.set(io::stdin().read(&mut [0]).is_ok())
    });
    let pilot = Pilot { ctx, leg: &leg, is_recalled: &|| recalled.get().is_some() };
    let landing = backend::with(ctx, async |backend| pilot.fly(backend, command).await)
        .unwrap_or_else(|error| Landing { state: RouteState::Failed, message: error.cause });
    ctx.out.raw(&serde_json::to_vec(&landing).map_err(|error| CliError::new(Exit::Failed, error))?)
}

struct Pilot<'a> {
    ctx: &'a Context,
    leg: &'a Leg,
    is_recalled: &'a dyn Fn() -> bool,
}

impl Pilot<'_> {
    async fn fly(&self, backend: &Backend, command: &[OsString]) -> CliResult<Landing> {
        let Some(log) = self.claim_log()? else {
            return Ok(Landing { state: RouteState::Interrupted, message: "interrupted".into() });
        };
        let landing = self.fly_alone(backend, command, &log).await;
        // A daemon that the agent left behind still has the log open, and mustn't keep the route locked.
        drop(log.unlock());
        landing
    }

    /// The leg's log, locked, unless the pilot is recalled first.
    ///
    /// The agent's stderr shares the lock, so an agent that has outlived a killed pilot still holds its route.
    fn claim_log(&self) -> CliResult<Option<File>> {
        let (path, log) =
            autopilot_store_local::plan::open_log(self.ctx.workspace.root(), &self.leg.log)?;
        let mut has_told = false;
        while !try_lock(&path, &log)? {
            if (self.is_recalled)() {
                return Ok(None);
            }
            if !std::mem::replace(&mut has_told, true) {
                self.ctx.out.notice(format_args!(
                    "An earlier takeoff's agent is still flying {}, and has {} open. Waiting for it to end.",
                    self.leg.task,
                    path.display()
                ));
            }
            std::thread::sleep(TICK);
        }
        Ok(Some(log))
    }

    async fn fly_alone(
        &self,
        backend: &Backend,
        command: &[OsString],
        log: &File,
    ) -> CliResult<Landing> {
        // The pilot of a killed takeoff may just have finished this very route.
        if self.leg.route.is_some() && self.is_finished(backend).await? {
            return Ok(Landing {
                state: RouteState::Completed,
                message: "flown by an earlier takeoff".into(),
            });
        }
        self.record(backend, Status::InProgress, "started").await?;
        let landing = self.watch(backend, command, log).await?;
        let status = match landing.state {
            RouteState::Completed => Status::Completed,
            RouteState::Interrupted => Status::Pending,
            _ => Status::Failed,
        };
        self.record(backend, status, &landing.message).await?;
        Ok(landing)
    }

    async fn is_finished(&self, backend: &Backend) -> CliResult<bool> {
        let tasks = backend.store.project_status(backend.registered().await?, None).await?.tasks;
        Ok(tasks.iter().any(|task| task.task == self.leg.task && task.status == Status::Completed))
    }

    async fn watch(
        &self,
        backend: &Backend,
        command: &[OsString],
        log: &File,
    ) -> CliResult<Landing> {
        let failed = |error: io::Error| {
            let program =
                command.first().map(|program| program.to_string_lossy()).unwrap_or_default();
            Landing {
                state: RouteState::Failed,
                message: format!("can't run `{program}`: {error}"),
            }
        };
        let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
        let run = Arc::new(Mutex::new(Headless::new(&words, self.ctx.prices()?)));
        let output = {
            let run = Arc::clone(&run);
            move |piece: &[u8]| run.lock().unwrap_or_else(PoisonError::into_inner).feed(piece)
        };
        let mut agent = match Agent::start(
            command,
            self.ctx.workspace.root(),
            self.leg.prompt.clone(),
            log,
            output,
        ) {
            Ok(agent) => agent,
            Err(error) => return Ok(failed(error)),
        };
        let tags = Tags {
            lane: self.leg.lane.clone(),
            phase: Some(self.leg.phase.clone()).filter(|phase| !phase.is_empty()),
        };
        let (mut captured, mut has_warned) = (Instant::now(), false);
        let ended = loop {
            match agent.ended() {
                Ok(None) if (self.is_recalled)() => break agent.interrupt().map(|()| None),
                Ok(None) => std::thread::sleep(TICK),
                ended => break ended,
            }
            if captured.elapsed() >= CAPTURE_EVERY {
                // Failing to count the work is no reason to throw it away.
                if let Err(error) = capture::headless(self.ctx, backend, &run, &tags).await
                    && !std::mem::replace(&mut has_warned, true)
                {
                    self.ctx.out.warn(format_args!(
                        "the budget can't see what {} uses while it flies: {}",
                        self.leg.task, error.cause
                    ));
                }
                captured = Instant::now();
            }
        };
        if let Err(error) = agent.finish() {
            self.ctx.out.warn(format_args!(
                "part of the agent's output is missing from {}: {error}",
                self.leg.log
            ));
        }
        run.lock().unwrap_or_else(PoisonError::into_inner).finish();
        // The agent's work is done either way, and must not be done again.
        if let Err(error) = capture::headless_at_end(self.ctx, backend, &run, &tags).await {
            self.ctx.out.warn(format_args!(
                "the usage of {} was not stored: {}",
                self.leg.task, error.cause
            ));
        }
        let failure =
            run.lock().unwrap_or_else(PoisonError::into_inner).failure().map(str::to_owned);
        let (state, message) = match (ended, failure) {
            (Err(error), _) => return Ok(failed(error)),
            (Ok(None), _) => (RouteState::Interrupted, "interrupted".to_owned()),
            (Ok(Some(_)), Some(reason)) => {
                (RouteState::Failed, format!("the agent reported an error: {reason}"))
            }
            (Ok(Some(status)), None) if status.success() => {
                (RouteState::Completed, "completed".to_owned())
            }
            (Ok(Some(status)), None) => {
                (RouteState::Failed, format!("the agent failed ({status})"))
            }
        };
        Ok(Landing { state, message })
    }

    async fn record(&self, backend: &Backend, status: Status, message: &str) -> CliResult {
        let kind = EntryKind::Progress {
            phase: self.leg.phase.clone(),
            task: self.leg.task.clone(),
            status,
        };
        let entry =
            Entry { stamp: Stamp::now(self.ctx.lane()?), kind, message: message.to_owned() };
        backend.write(Record::Entry(entry)).await.map(drop)
    }
}
