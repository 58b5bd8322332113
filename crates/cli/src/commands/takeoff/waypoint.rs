//! The checkpoints that a takeoff saves, and the prompts that it makes from them.

use std::path::Path;

use autopilot_core::{
    Checkpoint, FlightBudget, Invalid, Plan, Route, RouteState, Schedule, State, StateList,
    StoreError, text,
};
use serde_json::json;

use crate::error::CliResult;

/// Starts each blocker that is a takeoff's own, so that the next one can take it out again.
const BLOCKER: &str = "Takeoff: ";

/// `last`, moved on to where the schedule stands, with any decisions that routes have saved in their own lanes.
pub(super) fn state(
    last: &State,
    of_routes: &[State],
    schedule: &Schedule<'_>,
    budget: Option<&FlightBudget>,
) -> Result<State, Invalid> {
    let mut decisions = last.items(StateList::Decisions);
    for decision in of_routes.iter().flat_map(|state| state.items(StateList::Decisions)) {
        if !decisions.contains(&decision) {
            decisions.push(decision);
        }
    }
    let mut blockers = last.items(StateList::Blockers);
    blockers.retain(|blocker| !blocker.as_str().is_some_and(|text| text.starts_with(BLOCKER)));
    blockers.extend(schedule.routes().filter_map(|(route, state)| match state {
        RouteState::Failed if !route.is_planned() => {
            Some(json!(format!("{BLOCKER}the agent failed")))
        }
        RouteState::Failed => Some(json!(format!("{BLOCKER}{} failed", route.task()))),
        RouteState::Waiting => {
            Some(json!(format!("{BLOCKER}{} waits for your word", route.task())))
        }
        _ => None,
    }));

    let mut fields = last.fields().clone();
    let undone = schedule.first_undone();
    if let Some(route) = undone
        .or(schedule.routes().last().map(|(route, _)| route))
        .filter(|route| route.is_planned())
    {
        let next = undone.map_or("Nothing: every route is flown".into(), |route| {
            format!("Fly {} with `autopilot takeoff`", route.task())
        });
        fields.insert("phase".into(), route.id.phase.to_string().into());
        fields.insert("task".into(), route.id.to_string().into());
        fields.insert("next".into(), next.into());
    }
    fields.insert(StateList::Decisions.key().into(), decisions.into());
    fields.insert(StateList::Blockers.key().into(), blockers.into());
    match budget.filter(|budget| budget.changed.is_some()) {
        Some(budget) => fields.insert(FlightBudget::KEY.into(), json!(budget)),
        None => fields.shift_remove(FlightBudget::KEY),
    };
    fields.try_into()
}

/// What the agent is told: its route, the user's briefing for the phase, and where the work stands.
pub(super) fn prompt(
    plan: &Plan,
    route: &Route,
    task: Option<&str>,
    checkpoints: &[&Checkpoint],
) -> CliResult<String> {
    let read = |path: &Path| {
        std::fs::read(path)
            .map(|bytes| text::decode(&bytes).into_owned())
            .map_err(StoreError::io(path))
    };
    let mut parts = Vec::new();
    if route.is_planned() {
        parts.push(format!(
            "Carry out {}, from {}. Other routes may be under way beside it.",
            route.task(),
            route.path.display()
        ));
        parts.push(read(&route.path)?);
    } else {
        parts.push("Go on with this project's work from where it stands.".to_owned());
    }
    parts.extend(task.map(|task| format!("Start at task {task}.")));
    if let Some(briefing) =
        plan.phases.get(&route.id.phase).and_then(|phase| phase.briefing.as_deref())
    {
        parts.push(format!("# The user's briefing for this phase\n\n{}", read(briefing)?));
    }
    for checkpoint in checkpoints {
        let lane = checkpoint
            .stamp
            .lane
            .as_ref()
            .map(|lane| format!(" in the lane {lane}"))
            .unwrap_or_default();
        parts.push(format!(
            "# The last checkpoint{lane}\n\n```json\n{:#}\n```",
            json!(checkpoint.state)
        ));
    }
    Ok(parts.join("\n\n") + "\n")
}
