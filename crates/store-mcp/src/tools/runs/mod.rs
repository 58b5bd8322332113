//! The five run tools, and the unlisted ones by which our client keeps a tower's runs in step.

mod contract;

use std::sync::Arc;

use async_trait::async_trait;
use autopilot_core::Invalid;
use autopilot_core::run::{Event, NewRun, RunPush, RunState, RunStore};

use self::contract::{
    CompleteRun, EmitEvent, GetRunState, RegisterArtifact, StateResult, check_absolute,
};
pub use self::contract::{InitRun, Recorded, RunStarted, one_warning};
pub(crate) use self::contract::{RunList, RunLoad};
use super::{Caller, Effect, Tool, ToolError, ToolResult};
use crate::protocol::Peer;

/// Where a caller's runs are kept. Arguments have been checked, and each call also gives its warnings.
#[async_trait]
pub trait RunCaller: Caller {
    /// Starts `run`, if the guard lets it.
    async fn start_run(&self, args: &InitRun, run: &NewRun, peer: &Peer) -> ToolResult<RunStarted>;

    /// Adds an event to a run.
    async fn add_event(&self, run_dir: &str, event: &Event) -> ToolResult<Vec<String>>;

    /// A run's state.
    async fn run_state(&self, run_dir: &str) -> ToolResult<(RunState, Vec<String>)>;
}

/// The five run tools.
pub fn tools<C: RunCaller>() -> [Tool<C>; 5] {
    use Effect::{Reads, Writes};
    [
        Tool::new(
            "init_run",
            "Start an orchestrated run. Call first, and stop if it fails. Pass its runDir to the other run tools, write artifacts there, and tell review steps whether the run is `tracked`.",
            Writes,
            init_run,
        ),
        Tool::new("emit_event", "Record a step of a run as it happens.", Writes, emit_event),
        Tool::new(
            "register_artifact",
            "Record a file after you have written it into runDir.",
            Writes,
            register_artifact,
        ),
        Tool::new("complete_run", "End a run. Call once, last.", Writes, complete_run).idempotent(),
        Tool::new(
            "get_run_state",
            "Get a run's status, phases, reviewers and artifacts, to decide its next step.",
            Reads,
            get_run_state,
        ),
    ]
}

/// The tools that serve the [`RunStore`] which `runs` gives for a caller.
pub fn replay_tools<C: Caller, R: RunStore + 'static>(runs: fn(&C) -> R) -> [Tool<C>; 3] {
    use Effect::{Reads, Writes};
    [
        Tool::new(
            "run_push",
            "Store lines of a run's log.",
            Writes,
            move |caller: Arc<C>, push: RunPush, _| async move {
                Ok(runs(&caller).run_push(&push).await?)
            },
        ),
        Tool::new(
            "run_load",
            "Get a run's index and log.",
            Reads,
            move |caller: Arc<C>, args: RunLoad, _| async move {
                Ok(runs(&caller).run_load(&args.run, args.direct_only).await?)
            },
        ),
        Tool::new(
            "run_list",
            "List runs, newest first.",
            Reads,
            move |caller: Arc<C>, args: RunList, _| async move {
                Ok(runs(&caller).run_list(&args.into()).await?)
            },
        ),
    ]
    .map(|tool| tool.idempotent().unlisted())
}

async fn init_run(
    caller: Arc<impl RunCaller>,
    args: InitRun,
    peer: Peer,
) -> ToolResult<RunStarted> {
    let run = args.new_run()?;
    let planned = run.names(true).next().filter(|_| args.dry_run);
    match planned {
        Some(name) => {
            Ok(RunStarted::unwritten(&args, &run, name, "a dry run: nothing was started"))
        }
        None => caller.start_run(&args, &run, &peer).await,
    }
}

/// Adds an event. A failure is told as JSON too, since callers read `success`.
async fn record(
    caller: &impl RunCaller,
    run_dir: &str,
    event: Result<(Event, Option<String>), Invalid>,
) -> ToolResult<Recorded> {
    let add = async {
        let (event, warning) = event?;
        check_absolute("runDir", run_dir)?;
        let mut warnings = caller.add_event(run_dir, &event).await?;
        warnings.extend(warning);
        Ok(Recorded::success(&warnings))
    };
    add.await.map_err(|error: ToolError| {
        let failure =
            Recorded { success: false, error: Some(error.message.clone()), warning: None };
        error.with_result(&failure)
    })
}

async fn emit_event(caller: Arc<impl RunCaller>, args: EmitEvent, _: Peer) -> ToolResult<Recorded> {
    record(&*caller, &args.run_dir, Event::emitted(args.event.get())).await
}

async fn register_artifact(
    caller: Arc<impl RunCaller>,
    args: RegisterArtifact,
    _: Peer,
) -> ToolResult<Recorded> {
    let RegisterArtifact { run_dir, mut artifact } = args;
    artifact.insert("event".into(), "artifact_written".into());
    record(&*caller, &run_dir, Event::emitted(&serde_json::Value::from(artifact).to_string())).await
}

async fn complete_run(
    caller: Arc<impl RunCaller>,
    args: CompleteRun,
    _: Peer,
) -> ToolResult<Recorded> {
    record(&*caller, &args.run_dir, Ok((Event::end(args.status, args.reason), None))).await
}

async fn get_run_state(
    caller: Arc<impl RunCaller>,
    args: GetRunState,
    _: Peer,
) -> ToolResult<StateResult> {
    check_absolute("runDir", &args.run_dir)?;
    let (state, warnings) = caller.run_state(&args.run_dir).await?;
    Ok(StateResult { state, warning: one_warning(&warnings) })
}
