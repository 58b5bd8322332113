//! `autopilot hook`.
//!
//! **Invariant:** only a budget that the user has set stops the agent. One step's failure is told to
//! the user, and the other steps still run.

mod budget;
mod changed_files;
mod event;
pub(crate) mod notes;
mod session;

use autopilot_core::Budget;
use autopilot_core::session::TodoChange;
use autopilot_detect::Workspace;

pub(crate) use self::event::read_stdin;
use self::event::{Answer, Event, Kind};
use self::session::Session;
use crate::backend::{self, Backend};
use crate::context::Context;
use crate::error::CliResult;

/// The events that `init` registers this command for.
///
/// `PostToolUse` is for every tool, since one turn can run for hours and a budget must be able to end it.
pub(crate) const EVENTS: &[&str] = &[
    "SessionStart",
    "UserPromptSubmit",
    "PostToolUse",
    "PreCompact",
    "Stop",
    "SubagentStop",
    "SessionEnd",
];

/// Set for an agent that `takeoff` flies.
pub(crate) const IN_TAKEOFF: &str = "AUTOPILOT_TAKEOFF";

#[derive(Debug, clap::Args)]
#[command(after_help = "Example (`autopilot init` has Claude Code send these):
  echo '{\"hook_event_name\":\"SessionStart\",\"source\":\"startup\"}' | autopilot hook")]
pub(crate) struct Args {}

pub(crate) fn run(_args: Args, ctx: &Context) -> CliResult {
    let input = read_stdin("a hook event")?;
    let event = Event::parse(&input)?;
    let answer = match event.kind {
        Kind::Other => Answer::default(),
        _ => handle(&event, &in_folder(ctx, event.cwd.as_deref()))?,
    };
    answer.print(ctx.out, event.kind)
}

/// The context of a command run in the agent's working folder.
pub(crate) fn in_folder(ctx: &Context, folder: Option<&std::path::Path>) -> Context {
    let mut ctx = ctx.clone();
    if let Some(folder) = folder.filter(|folder| *folder != ctx.env.cwd && folder.is_dir()) {
        ctx.env.cwd = ctx.env.cwd.join(folder);
        ctx.workspace = Workspace::current(&ctx.env);
    }
    if let Some(launched) = enclosing_project(&ctx) {
        ctx.env.cwd = launched.root().to_owned();
        ctx.workspace = launched;
    }
    ctx.global.queue = true;
    ctx
}

/// The project that the session began in, if the agent has since stepped into a submodule or a vendored
/// clone of it. That has no state of its own, and would know nothing of the project's tower.
fn enclosing_project(ctx: &Context) -> Option<Workspace> {
    let here = &ctx.workspace;
    let folder = std::path::Path::new(ctx.env.var("CLAUDE_PROJECT_DIR")?);
    if here.root() == folder {
        return None;
    }
    Some(Workspace::find(folder, &ctx.env.homes)).filter(|launched| launched.harbours(here))
}

fn handle(event: &Event<'_>, ctx: &Context) -> CliResult<Answer> {
    let todo_change = event.todo_change();
    // A takeoff keeps the budget itself, from the usage stored here. An agent that a hook stops exits with 0,
    // so its route would pass for completed.
    let in_takeoff = ctx.env.is_on(IN_TAKEOFF);
    let budget = if in_takeoff { Ok(Budget::default()) } else { ctx.budget() };
    // Most events are tool calls, and most of those need nothing.
    if event.kind == Kind::PostToolUse
        && todo_change.is_none()
        && !in_takeoff
        && !budget.as_ref().is_ok_and(|budget| *budget != Budget::default())
    {
        return Ok(Answer::default());
    }
    let detection = ctx.detect(&ctx.flags())?;
    backend::block_on(
        &detection,
        Box::pin(async {
            let mut backend = Backend::open(ctx, &detection)?;
            backend.catches_up = event.kind != Kind::SessionEnd;
            backend.limit_wait(event.kind.patience());
            let mut session = Session::new(ctx, &backend, event)?;
            let budget = session.attempt("The budget was not read", budget);
            steps(&mut session, todo_change, budget.filter(|it| *it != Budget::default())).await;
            Ok(session.answer())
        }),
    )
}

async fn steps(session: &mut Session<'_>, todo_change: Option<TodoChange>, budget: Option<Budget>) {
    let kind = session.event.kind;
    if let Some(change) = todo_change {
        let noted = session.notes().and_then(|notes| notes.add(&change));
        session.attempt("The todo list was not noted", noted);
    }
    // A checkpoint goes before the usage, which can be read again if the agent cuts this hook short.
    if matches!(kind, Kind::PreCompact | Kind::SessionEnd) {
        let saved = session.save().await;
        session.attempt("No checkpoint was saved", saved);
    }
    if kind == Kind::SessionStart {
        let resumed = session.resume().await;
        session.attempt("The last checkpoint was not loaded", resumed);
    }
    let captured = session.capture(budget.is_some()).await;
    session.attempt("Usage was not recorded", captured);
    if let Some(budget) = budget.filter(|_| kind != Kind::SessionEnd) {
        let checked = session.check(&budget).await;
        session.attempt("The budget was not checked", checked);
    }
}
