//! Every project at a glance, after what needs a person.

use std::cmp::Reverse;
use std::collections::HashSet;

use askama::Template;
use autopilot_core::run::RunSummary;
use autopilot_core::{Checkpoint, Lane, StateList, Totals};
use axum::extract::State;

use super::project::LANES;
use super::{Here, Reply, View, assets, render, view};
use crate::queries::{self, ProjectSummary, RunFilter};

/// How many of one project's blockers are shown here. Its own page has them all.
const BLOCKERS: usize = 3;

struct Concern {
    kind: &'static str,
    place: String,
    text: String,
    /// The lane and the age of a blocker's checkpoint.
    source: Option<(Option<Lane>, String)>,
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
    let ids: Vec<_> = projects.iter().map(|summary| summary.project.id).collect();
    let mut lanes = tower.store(caller).lanes_of(ids, LANES).await?;
    let of_projects = projects.iter().flat_map(|summary| {
        concerns(summary, &lanes.remove(&summary.project.id).unwrap_or_default(), &view)
    });
    let concerns = waiting.items.into_iter().map(waiting_run).chain(of_projects).collect();
    let flying: HashSet<_> = projects.iter().flat_map(|project| &project.flying).collect();
    Ok(render(&Overview { people_flying: flying.len(), view, concerns, projects, week }))
}

fn waiting_run(run: RunSummary) -> Concern {
    Concern {
        kind: "waiting",
        place: run.name.project_slug.to_string(),
        text: format!("A run waits for {}: {}", run.user, run.task),
        source: None,
        link: format!("/runs/{}", run.key),
    }
}

/// A project's blockers, from the lanes that its page shows, and its failed tasks.
fn concerns(summary: &ProjectSummary, lanes: &[Checkpoint], view: &View) -> Vec<Concern> {
    let concern = |kind, text, source, part| Concern {
        kind,
        place: summary.project.details.name.clone(),
        text,
        source,
        link: format!("/projects/{}#{part}", summary.project.id),
    };
    // A lane that branched from another starts with the same blockers.
    let mut seen = HashSet::new();
    let mut blockers = lanes
        .iter()
        .flat_map(|lane| {
            lane.state.list(StateList::Blockers).into_iter().map(|text| (text, &lane.stamp))
        })
        .filter(|(text, _)| seen.insert(text.clone()));
    let mut concerns = Vec::new();
    for (text, stamp) in blockers.by_ref().take(BLOCKERS) {
        let age = view.ago(&stamp.created_at);
        let source = (stamp.lane.clone(), age);
        concerns.push(concern("blocked", text.into_owned(), Some(source), "lanes"));
    }
    let more = blockers.count();
    if more > 0 {
        concerns.push(concern("blocked", view::counted(more, "more blocker"), None, "lanes"));
    }
    if summary.failed_tasks > 0 {
        let text = format!("{} failed", view::counted(summary.failed_tasks, "task"));
        concerns.push(concern("failed", text, None, "tasks"));
    }
    concerns
}
