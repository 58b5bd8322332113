//! One project: its lanes, tasks, cost and timeline.

use askama::Template;
use autopilot_core::{
    Checkpoint, Entry, EntryKind, GroupBy, LogQuery, Page, Project, ProjectId, StateList, Status,
    Store, TaskProgress, Totals,
};
use autopilot_store_local::sql::SqlStore;
use axum::extract::State;
use jiff::ToSpan;

use super::chart::Chart;
use super::{Fields, Here, Reply, View, assets, render, view};
use crate::queries::{self, CostFilter};
use crate::{ApiError, PathArgs};

const SEARCH_DEPTH: u64 = SqlStore::SEARCH_DEPTH as u64;
pub(super) const LANES: usize = 12;
const TASKS_OF_A_PHASE: usize = 100;
const DAYS: i32 = 30;

struct Phase {
    name: String,
    done: usize,
    total: usize,
    status: Status,
    /// Those that aren't done come first, if some must be left out.
    tasks: Vec<TaskProgress>,
}

#[derive(Template)]
#[template(path = "project.html")]
struct ProjectPage {
    view: View,
    fields: Fields,
    project: Project,
    lanes: Vec<Checkpoint>,
    phases: Vec<Phase>,
    chart: Chart,
    month: Totals,
    timeline: Page<Entry>,
}

pub(super) async fn show(
    State(pages): Here,
    view: View,
    PathArgs(id): PathArgs<ProjectId>,
    fields: Fields,
) -> Reply {
    let store = pages.tower.store(&view.caller);
    let first = view.today().saturating_sub((DAYS - 1).days());
    let month = CostFilter {
        project_id: Some(id),
        by: GroupBy::Day,
        since: Some(first.to_string()),
        time_zone: Some(view.zone_name()),
        ..CostFilter::default()
    };
    let query = LogQuery { since: None, grep: fields.filled("grep"), page: fields.page() };
    let stored = async {
        tokio::try_join!(
            store.project(id),
            // One more than is shown tells whether there are older ones.
            store.lanes(id, LANES + 1),
            store.project_status(id, None),
            store.log(id, &query)
        )
        .map_err(ApiError::from)
    };
    let ((project, lanes, status, timeline), days) =
        tokio::try_join!(stored, queries::costs(&pages.tower, &view.caller, month))?;
    let (phases, chart) = (phases(&status.tasks), Chart::new(&days, Some(first), view.today()));
    Ok(render(&ProjectPage {
        view,
        fields,
        project,
        lanes,
        phases,
        chart,
        month: days.total,
        timeline,
    }))
}

fn phases(tasks: &[TaskProgress]) -> Vec<Phase> {
    let is_done = |task: &TaskProgress| matches!(task.status, Status::Completed | Status::Skipped);
    let phase = |all: &[TaskProgress]| {
        let done = all.iter().filter(|task| is_done(task)).count();
        let status = match all.iter().any(|task| task.status == Status::Failed) {
            true => Status::Failed,
            false if done == all.len() => Status::Completed,
            false if all.iter().all(|task| task.status == Status::Pending) => Status::Pending,
            false => Status::InProgress,
        };
        let mut shown: Vec<_> = all.iter().collect();
        if shown.len() > TASKS_OF_A_PHASE {
            shown.sort_by_key(|task| (is_done(task), task.status != Status::Failed));
        }
        let tasks = shown.into_iter().take(TASKS_OF_A_PHASE).cloned().collect();
        Phase { name: all[0].phase.clone(), done, total: all.len(), status, tasks }
    };
    tasks.chunk_by(|one, next| one.phase == next.phase).map(phase).collect()
}
