//! The list of runs, and one run as a timeline.

use askama::Template;
use autopilot_core::Page;
use autopilot_core::run::{Event, Line, RunKey, RunSummary};
use axum::extract::State;
use jiff::Timestamp;

use super::{Fields, Here, ROWS, Reply, View, assets, render, view};
use crate::PathArgs;
use crate::queries::{self, Run, RunFilter};

/// How many of a run's latest events its timeline shows.
const STEPS: usize = 500;

/// The choices of `status`. The first is all runs.
const FILTERS: [&str; 6] =
    ["", "waiting", "in_progress", "needs_manual_review", "failed", "completed"];

#[derive(Template)]
#[template(path = "runs.html")]
struct Runs {
    view: View,
    fields: Fields,
    page: Page<RunSummary>,
}

pub(super) async fn list(State(pages): Here, view: View, fields: Fields) -> Reply {
    let waiting = fields.is("status", "waiting");
    let filter = RunFilter {
        project_id: fields.optional("project")?,
        status: if waiting { None } else { fields.optional("status")? },
        waiting,
        limit: Some(ROWS),
        cursor: fields.page().cursor,
    };
    let page = queries::runs(&pages.tower, &view.caller, filter).await?;
    Ok(render(&Runs { view, fields, page }))
}

/// An event in words.
struct Step {
    at: Option<Timestamp>,
    title: String,
    status: Option<String>,
    detail: Option<String>,
}

impl Step {
    fn of(line: &Line) -> Option<Self> {
        let logged = line.read().ok()?;
        let status = |status: &dyn ToString| Some(status.to_string());
        let (title, status, detail) = match logged.event {
            Event::RunStarted => ("Run started".into(), None, None),
            Event::RunCompleted { status: end, reason }
            | Event::RunFailed { status: end, reason } => {
                ("Run ended".into(), status(&end), reason)
            }
            Event::PhaseDecision { phase, run, reason } => {
                (format!("Decided to {} {phase}", if run { "run" } else { "skip" }), None, reason)
            }
            Event::PhaseStarted { phase } => (format!("Started {phase}"), None, None),
            Event::PhaseCompleted { phase, status: end, .. } => {
                (format!("Finished {phase}"), status(&end), None)
            }
            Event::ReviewerDispatched { reviewer } => {
                (format!("Asked {reviewer} to review"), None, None)
            }
            Event::ReviewerCompleted { reviewer, status: end, criticality, .. } => (
                format!("Review by {reviewer}"),
                status(&end),
                Some(format!("Criticality: {criticality}")),
            ),
            Event::CoderFixStarted { .. } => ("Started fixing".into(), None, None),
            Event::CoderFixCompleted { .. } => ("Finished fixing".into(), None, None),
            Event::ReReviewDispatched { reviewers } => {
                ("Asked for another review".into(), None, Some(reviewers.join(", ")))
            }
            Event::ReReviewCompleted { criticalities, .. } => {
                let found =
                    criticalities.iter().map(|(reviewer, level)| format!("{reviewer}: {level}"));
                ("Reviewed again".into(), None, Some(found.collect::<Vec<_>>().join(", ")))
            }
            Event::ArtifactWritten(artifact) => {
                (format!("Wrote {}", artifact.filename), None, artifact.note)
            }
            Event::WaitingForInput { reason } => {
                ("Asked for input".into(), None, Some(view::words(reason)))
            }
            Event::InputReceived => ("Got input".into(), None, None),
        };
        Some(Self { at: logged.t.parse().ok(), title, status, detail })
    }
}

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage {
    view: View,
    run: Run,
    steps: Vec<Step>,
}

/// A phase's key as words: `parallelReview` is `parallel review`.
fn phase_name(key: &str) -> String {
    let spaced = key.chars().flat_map(|c| {
        c.is_ascii_uppercase().then_some(' ').into_iter().chain([c.to_ascii_lowercase()])
    });
    spaced.collect()
}

pub(super) async fn show(State(pages): Here, view: View, PathArgs(key): PathArgs<RunKey>) -> Reply {
    let run = queries::run(&pages.tower, &view.caller, key).await?;
    let steps =
        run.lines.iter().skip(run.lines.len().saturating_sub(STEPS)).filter_map(Step::of).collect();
    Ok(render(&RunPage { view, run, steps }))
}
