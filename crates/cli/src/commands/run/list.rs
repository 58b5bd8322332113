//! `autopilot run list`.

use std::path::Path;

use autopilot_core::run::{RunState, RunStatus, WaitReason};
use autopilot_core::text::shorten;
use autopilot_store_local::outbox::Outbox;
use autopilot_store_local::runs::{FoundRun, Tracker, find_runs};
use serde::Serialize;
use serde_json::json;

use super::show::local_time;
use super::{bases, init, path, preferences};
use crate::context::Context;
use crate::error::CliResult;
use crate::output::{Align, Table};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  autopilot run list --ticket 41")]
pub(crate) struct Args {
    /// Every project's runs, not only this one's
    #[arg(long)]
    global: bool,
    /// Only this ticket's
    #[arg(long, value_name = "ID")]
    ticket: Option<String>,
    /// The most runs to list; 0 is all
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = crate::args::limit)]
    limit: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    run_dir: String,
    run_id: String,
    project_slug: String,
    ticket_id: String,
    tracked: bool,
    #[serde(flatten)]
    record: Option<Standing>,
    /// Why its record can't be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Standing {
    status: RunStatus,
    task: String,
    started_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    completed_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting_for_input: Option<WaitReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    damaged_lines: Option<usize>,
}

impl Listed {
    fn read(run: FoundRun, tracker: &Tracker<'_>) -> Self {
        let (state, error) = match tracker.local_state(&run.folder) {
            Ok(state) => (state, None),
            Err(error) => (None, Some(error.to_string())),
        };
        Self {
            run_dir: run.folder.path().to_string_lossy().into_owned(),
            run_id: run.run_id,
            project_slug: run.slug,
            ticket_id: run.ticket,
            tracked: error.is_some() || state.as_ref().is_some_and(|state| state.tracked.is_none()),
            record: state.map(
                |RunState {
                     context,
                     status,
                     completed_at,
                     waiting_for_input,
                     damaged_lines,
                     ..
                 }| {
                    Standing {
                        status,
                        task: context.task,
                        started_at: context.started_at,
                        completed_at,
                        waiting_for_input,
                        damaged_lines,
                    }
                },
            ),
            error,
        }
    }

    fn status(&self) -> String {
        let record = self.record.as_ref();
        let words = [
            record.map(|record| record.status.into()),
            record.and_then(|record| record.waiting_for_input).map(|_| "waiting"),
            (!self.tracked).then_some("untracked"),
            record.and_then(|record| record.damaged_lines).map(|_| "damaged"),
            self.error.as_ref().map(|_| "unreadable"),
        ];
        words.into_iter().flatten().collect::<Vec<&str>>().join(", ").replace('_', " ")
    }
}

pub(super) fn run(args: &Args, ctx: &Context) -> CliResult {
    let mut projects: Vec<_> = bases(ctx)?.iter().map(|base| base.join("projects")).collect();
    if let Some(named) = ctx.env.var("AI_PROJECTS_PATH") {
        projects[0] = path(ctx, named);
    }
    let slug = init::slug(ctx, &preferences(ctx, ctx.workspace.root(), None)?);
    let ticket = args.ticket.as_deref().map(|ticket| ticket.trim_start_matches('#'));
    // An agent may have chosen another slug for this project.
    let started_here = |run: &FoundRun| {
        run.folder.project_root().is_some_and(|root| Path::new(&root) == ctx.workspace.root())
    };
    let mut found = (find_runs(&projects).into_iter())
        .filter(|run| ticket.is_none_or(|ticket| run.ticket.eq_ignore_ascii_case(ticket)))
        .filter(|run| args.global || run.slug == slug || started_here(run));
    let outbox = Outbox::new(&ctx.env.homes.data);
    let runs: Vec<_> = found
        .by_ref()
        .take(args.limit)
        .map(|run| Listed::read(run, &Tracker::offline(&outbox)))
        .collect();
    let more = found.next().is_some();
    ctx.out.result(&json!({ "runs": runs, "more": more }), |text| {
        if runs.is_empty() {
            text.line(
                "No runs found. `autopilot run init` starts one; `--global` lists every project's.",
            );
            return;
        }
        let mut table = Table::new(
            &["Started", "Ticket", "Status", "Task", "Folder"].map(|name| (name, Align::Left)),
        );
        for run in &runs {
            let record = run.record.as_ref();
            let folder = Path::new(&run.run_dir).strip_prefix(&ctx.env.homes.user);
            table.row([
                record.map(|record| local_time(&record.started_at)).unwrap_or_default(),
                run.ticket_id.clone(),
                run.status(),
                record.map(|record| shorten(&record.task, 40).into_owned()).unwrap_or_default(),
                folder.map_or_else(
                    |_| run.run_dir.clone(),
                    |folder| format!("~/{}", folder.display()),
                ),
            ]);
        }
        table.render(text);
        if more {
            text.line("There are older runs: pass `--limit 0` for all.");
        }
    })
}
