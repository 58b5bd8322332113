//! `autopilot takeoff`.

mod agent;
mod airspace;
mod flight;
mod leg;
mod limits;
mod pilot;
mod view;
mod waypoint;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::num::NonZeroUsize;

use autopilot_core::{
    Execution, ExecutionStatus, Plan, ProjectId, RouteState, Schedule, StoreError, StoreResult,
    leading_number,
};
use serde_json::json;

use crate::backend::{self, Backend};
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};
use crate::output::Text;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Each route in .autopilot/phases is one run of AGENT, with its prompt on stdin.
With no plan, AGENT runs once.
With no AGENT, this opens a flight and shows what is next.

Example:
  autopilot takeoff --dry-run
  autopilot takeoff --max-cost 20 --jobs 3 -- claude -p --output-format json"
)]
pub(crate) struct Args {
    /// Start at this phase, and take those before it as done
    #[arg(long)]
    phase: Option<String>,
    /// Start at this task, such as 3.2
    #[arg(long)]
    task: Option<String>,
    /// The most routes to fly at once
    #[arg(long, short, default_value = "4", value_name = "N")]
    jobs: NonZeroUsize,
    /// Check the plan and show its waves, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Fly routes that aren't autonomous without asking
    #[arg(long, short)]
    yes: bool,
    /// End the open flight first, so that the budget counts from now
    #[arg(long)]
    new_flight: bool,
    /// Fly the one leg that is described on stdin, for the takeoff that started this process
    #[arg(long, hide = true)]
    pilot: bool,
    /// The agent's command
    #[arg(last = true, value_name = "AGENT")]
    agent: Vec<OsString>,
    #[command(flatten)]
    limits: limits::Args,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    if args.pilot {
        return pilot::run(ctx, &args.agent);
    }
    // A budget that can't be read is refused before any flight is opened.
    ctx.budget()?;
    let plan = autopilot_store_local::plan::read(ctx.workspace.root())?;
    backend::with(ctx, async |backend| {
        let from = first_phase(&args, &plan)?;
        let schedule = |finished: &BTreeSet<_>| {
            Schedule::new(&plan, finished, from).map_err(|invalid| {
                CliError::new(Exit::Failed, invalid)
                    .hint("correct the plan, and check it with `--dry-run`")
            })
        };
        schedule(&BTreeSet::new())?;
        let flies = !args.dry_run && !args.agent.is_empty();
        let _sole_takeoff = (flies && !plan.routes.is_empty())
            .then(|| leg::wait_for_other_takeoffs(ctx))
            .transpose()?;

        let project =
            if args.dry_run { backend.project().await? } else { Some(backend.registered().await?) };
        let mut status = backend.status(project, ctx.lane()?.as_ref()).await?;
        let mut schedule = schedule(&plan.finished(&status.tasks))?;
        let execution = match project.filter(|_| !args.dry_run) {
            Some(project) => {
                match open_flight(backend, project, status.execution.filter(|_| args.new_flight))
                    .await
                {
                    // Showing what is next needs no flight. A budget does.
                    Err(error @ StoreError::MissingTool(_))
                        if !flies && !args.limits.change_the_flight() =>
                    {
                        ctx.out.warn(format_args!("no flight was opened: {error}"));
                        None
                    }
                    Err(error @ StoreError::MissingTool(_)) => {
                        return Err(CliError::from(error).hint("without flights there can be no budget; `--local` keeps both in the project's files"));
                    }
                    opened => Some(opened?),
                }
            }
            None => None,
        };
        let mut text =
            backend.banner(ctx, "TAKEOFF", "Execute flight plan with wave-based parallelization");
        view::waves(&schedule, &mut text);

        let outcome = match project.zip(execution).filter(|_| flies) {
            Some((project, execution)) => {
                ctx.out.text(&std::mem::take(&mut text))?;
                let flight =
                    flight::Flight { ctx, backend, args: &args, plan: &plan, project, execution };
                flight.fly(&mut schedule, status.checkpoint, &mut text).await
            }
            None => {
                if let Some(flight) = execution.filter(|_| args.limits.change_the_flight()) {
                    args.limits.resolve(ctx, flight.id, status.checkpoint.as_ref())?;
                    ctx.out.notice("These limits hold for this flight's takeoffs. An agent that you start yourself is held only to `budget:` in .autopilot/config.yaml.");
                }
                let open = execution.or(status.execution);
                status.checkpoint.iter_mut().for_each(|last| last.state.keep_budget_of(open));
                view::what_is_next(
                    &args,
                    &schedule,
                    status.checkpoint.as_ref(),
                    &backend.viewer(ctx)?,
                    &mut text,
                );
                Ok(())
            }
        };
        backend.dashboard_link(project, &mut text);
        report(ctx, backend, &schedule, execution, text)?;
        outcome
    })
}

/// The number of the phase to start at.
fn first_phase(args: &Args, plan: &Plan) -> CliResult<u32> {
    let Some(name) = args.phase.as_ref().or(args.task.as_ref()).filter(|_| !plan.routes.is_empty())
    else {
        return Ok(0);
    };
    leading_number(name).filter(|number| plan.phases.contains_key(number)).ok_or_else(|| {
        CliError::new(Exit::Usage, format!("the plan has no phase for `{name}`"))
            .hint("`autopilot takeoff --dry-run` lists its routes")
    })
}

async fn open_flight(
    backend: &Backend,
    project: ProjectId,
    abandon: Option<Execution>,
) -> StoreResult<Execution> {
    if let Some(old) = abandon {
        backend.store.execution_finish(old.id, ExecutionStatus::Cancelled).await?;
    }
    backend.store.execution_start(project).await
}

fn report(
    ctx: &Context,
    backend: &Backend,
    schedule: &Schedule<'_>,
    execution: Option<Execution>,
    text: Text,
) -> CliResult {
    let route = |(route, state): (&autopilot_core::Route, RouteState)| json!({ "phase": route.id.phase, "plan": route.id.plan, "name": route.name, "status": state });
    let result = json!({
        "source": backend.source(),
        "waves": schedule.waves(),
        "routes": schedule.routes().map(route).collect::<Vec<_>>(),
        "execution_id": execution.map(|execution| execution.id),
    });
    ctx.out.result(&result, |out| *out = text)
}
