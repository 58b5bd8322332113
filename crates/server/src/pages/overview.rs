//! Every project at a glance, after what needs a person.

use std::cmp::Reverse;

use askama::Template;
use autopilot_core::run::RunSummary;
use autopilot_core::{StateList, Totals};
use axum::extract::State;

use super::{Here, Reply, View, assets, render, view};
use crate::queries::{self, ProjectSummary, RunFilter};

/// How many of one project's blockers are shown here. Its own page has them all.
const BLOCKERS: usize = 3;

struct Concern {
    kind: &'static str,
    place: String,
    text: String,
    link: String,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    view: View,
    concerns: Vec<Concern>,
    projects: Vec<ProjectSummary>,
    week: Totals,
    people_flying: usize,
}

pub(super) async fn show(State(pages): Here, view: View) -> Reply {
    let (tower, caller) = (&pages.tower, &view.caller);
    let ((mut projects, week), waiting) = tokio::try_join!(
        queries::overview(tower, caller, &view.zone),
        queries::runs(tower, caller, RunFilter { waiting: true, ..RunFilter::default() }),
    )?;
    projects.sort_by_key(|project| Reverse(project.last_change()));
    let concerns = waiting
        .items
        .into_iter()
        .map(waiting_run)
        .chain(projects.iter().flat_map(concerns))
        .collect();
    let flying: std::collections::HashSet<_> =
        projects.iter().flat_map(|project| &project.flying).collect();
    Ok(render(&Overview { people_flying: flying.len(), view, concerns, projects, week }))
}

fn waiting_run(run: RunSummary) -> Concern {
    Concern {
        kind: "waiting",
        place: run.name.project_slug.to_string(),
        text: format!("A run waits for {}: {}", run.user, run.task),
        link: format!("/runs/{}", run.key),
    }
}

fn concerns(summary: &ProjectSummary) -> Vec<Concern> {
    let concern = |kind, text, part| Concern {
        kind,
        place: summary.project.details.name.clone(),
        text,
        link: format!("/projects/{}#{part}", summary.project.id),
    };
    let blockers =
        summary.checkpoint.iter().flat_map(|latest| latest.state.list(StateList::Blockers));
    let failed = (summary.failed_tasks > 0).then(|| {
        concern(
            "failed",
            format!("{} failed", view::counted(summary.failed_tasks, "task")),
            "tasks",
        )
    });
    blockers
        .take(BLOCKERS)
        .map(|text| concern("blocked", text.into_owned(), "lanes"))
        .chain(failed)
        .collect()
}
