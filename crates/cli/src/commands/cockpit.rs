//! `autopilot cockpit`.

use autopilot_core::{Checkpoint, CheckpointQuery, FlightBudget, Project};
use serde_json::json;

use super::checkpoint::load;
use crate::backend::{self, Backend};
use crate::context::Context;
use crate::error::CliResult;
use crate::output::checkpoint::{self, position, saved_at};
use crate::output::{Align, Table, Text};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  autopilot cockpit\n  autopilot cockpit --list")]
pub(crate) struct Args {
    /// List every project that has a checkpoint to resume from
    #[arg(long)]
    list: bool,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    backend::with(ctx, async |backend| {
        let mut latest = load::latest(ctx, backend).await?;
        let project = backend.project().await?;
        if let Some(Checkpoint { state, .. }) = &mut latest
            && FlightBudget::in_state(state).is_some()
            && let Ok(status) = backend.status(project, ctx.lane()?.as_ref()).await
        {
            state.keep_budget_of(status.execution);
        }
        let mut result = load::result(backend, latest.as_ref());
        let mut text =
            backend.banner(ctx, "COCKPIT", "Return to cockpit - resume flight from waypoint");
        if args.list {
            let projects = resumable(ctx, backend).await?;
            let row = |(project, checkpoint): &(Project, Checkpoint)| {
                json!({
                    "project_id": project.id,
                    "name": project.details.name,
                    "path": project.details.key.path,
                    "checkpoint": checkpoint,
                })
            };
            result["projects"] = projects.iter().map(row).collect();
            render_list(&mut text, &projects);
        } else {
            load::announce(ctx, backend, latest.as_ref()).await;
            checkpoint::loaded(&mut text, latest.as_ref(), &backend.viewer(ctx)?);
        }
        backend.dashboard_link(project, &mut text);
        ctx.out.result(&result, |out| *out = text)
    })
}

/// Each project's latest checkpoint, newest first.
async fn resumable(ctx: &Context, backend: &Backend) -> CliResult<Vec<(Project, Checkpoint)>> {
    let mut found = Vec::new();
    for project in backend.store.projects().await? {
        match backend.store.checkpoint_load(project.id, &CheckpointQuery::Latest(None)).await {
            Ok(latest) => found.extend(latest.map(|checkpoint| (project, checkpoint))),
            // One project's damaged file must not hide the others.
            Err(error) if !backend.is_tower() => ctx.out.warn(error),
            Err(error) => return Err(error.into()),
        }
    }
    found.sort_by_key(|(_, checkpoint)| std::cmp::Reverse(checkpoint.stamp.created_at));
    Ok(found)
}

fn render_list(text: &mut Text, projects: &[(Project, Checkpoint)]) {
    if projects.is_empty() {
        text.line("No project has a checkpoint yet");
        return;
    }
    let mut table =
        Table::new(&["PROJECT", "SAVED", "POSITION", "FOLDER"].map(|name| (name, Align::Left)));
    for (Project { details, .. }, checkpoint) in projects {
        table.row([
            &details.name,
            &saved_at(checkpoint),
            &position(&checkpoint.state),
            &details.key.path,
        ]);
    }
    table.render(text);
}
