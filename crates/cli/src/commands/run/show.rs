//! `autopilot run state` and `change-summary`.

use autopilot_core::run::{PhaseState, RunState, RunStatus, Usage};
use autopilot_core::text::thousands;
use autopilot_core::time;
use autopilot_store_local::outbox::Outbox;
use autopilot_store_local::runs::Tracker;
use autopilot_store_local::zone;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{explain, path, tracker};
use crate::backend;
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};
use crate::output::{Align, Table, Text, style};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  autopilot run state ~/.ai/projects/notes/tickets/41/20260402-081530Z"
)]
pub(crate) struct StateArgs {
    /// The run's folder
    run_dir: String,
}

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cat \"$(autopilot run change-summary \"$dir\")\"")]
pub(crate) struct SummaryArgs {
    /// The run's folder
    run_dir: String,
}

pub(super) fn state(args: &StateArgs, ctx: &Context) -> CliResult {
    let folder = path(ctx, &args.run_dir);
    let state =
        backend::with(ctx, async |backend| tracker(backend).state(&folder).await.map_err(explain))?;
    state.warnings.iter().for_each(|warning| ctx.out.warn(warning));
    ctx.out.result(&state.value, |text| render(text, &state.value))
}

pub(super) fn change_summary(args: &SummaryArgs, ctx: &Context) -> CliResult {
    let (folder, outbox) = (path(ctx, &args.run_dir), Outbox::new(&ctx.env.homes.data));
    let found = Tracker::offline(&outbox).change_summary(&folder).map_err(explain)?;
    let found = found.ok_or_else(|| {
        CliError::new(Exit::Failed, format!("{} has no change summary yet", folder.display()))
            .hint("the coder writes one there, named as in 04_coder_change-summary.md")
    })?;
    ctx.out.result(&json!({ "path": found.to_string_lossy() }), |text| {
        text.line(found.display());
    })
}

/// A run's time in the user's zone. Another tool's run may hold any text there.
pub(super) fn local_time(text: &str) -> String {
    text.parse().map_or_else(|_| text.to_owned(), |at| time::display(at, &zone::local()))
}

/// How long something took, or has taken so far if it `goes_on`.
fn took(start: Option<&String>, end: Option<&String>, goes_on: bool) -> Option<String> {
    let end: Timestamp = end.map_or(goes_on.then(time::now), |end| end.parse().ok())?;
    let seconds = end.duration_since(start?.parse().ok()?).as_secs().max(0);
    Some(format!("{:#}", SignedDuration::from_secs(seconds)))
}

fn words(status: &str) -> String {
    status.replace('_', " ")
}

fn tokens(usage: Option<&Usage>) -> String {
    usage.and_then(|usage| usage.tokens.as_ref()?.as_u64()).map(thousands).unwrap_or_default()
}

fn details(phase: &PhaseState) -> String {
    let telling = phase.details.iter().filter(|(_, value)| **value != false && **value != 0);
    let facts = telling.map(|(key, value)| match value {
        Value::Bool(_) => key.clone(),
        Value::String(text) => format!("{key} {text}"),
        other => format!(
            "{key} {}",
            other.to_string().replace(['"', '{', '}', '[', ']'], "").replace(',', " ")
        ),
    });
    facts.collect::<Vec<_>>().join(", ")
}

fn section(text: &mut Text, columns: &[(&str, Align)], rows: Vec<Vec<String>>) {
    if !rows.is_empty() {
        let mut table = Table::new(columns);
        rows.into_iter().for_each(|row| table.row(row));
        table.render(text.line(""));
    }
}

fn render(text: &mut Text, state: &RunState) {
    use Align::{Left, Right};
    let context = &state.context;
    let goes_on = state.status == RunStatus::InProgress;
    let colour = match state.status {
        RunStatus::InProgress => style::ACCENT,
        RunStatus::Completed => style::GOOD,
        RunStatus::NeedsManualReview => style::WARN,
        RunStatus::Failed => style::BAD,
    };
    text.push("Run ").styled(style::STRONG, &context.run_id).push(": ");
    text.styled(colour, words(state.status.into())).line("");
    let duration = took(Some(&context.started_at), state.completed_at.as_ref(), goes_on);
    let facts = [
        ("Task", Some(context.task.clone())),
        ("Project", Some(context.project_slug.clone())),
        ("Ticket", context.ticket_id.clone()),
        ("Branch", Some(context.branch.clone()).filter(|branch| !branch.is_empty())),
        ("Started", Some(local_time(&context.started_at))),
        (if goes_on { "So far" } else { "Took" }, duration),
        ("Reason", state.reason.clone()),
        ("Waiting", state.waiting_for_input.map(|reason| words(reason.into()))),
        ("Tracked", state.tracked.map(|_| "no: its record waits for `autopilot sync`".into())),
    ];
    for (label, value) in facts.into_iter().filter_map(|(label, value)| Some((label, value?))) {
        text.styled(style::DIM, format_args!("{label:<9}")).line(value);
    }

    let phases = state.phases_in_order();
    let ran = phases.iter().map(|(name, phase)| {
        let status = phase.status.as_deref().unwrap_or_default();
        let goes_on = goes_on && status == "in_progress";
        let took = took(phase.started_at.as_ref(), phase.completed_at.as_ref(), goes_on);
        let tokens = tokens(phase.usage.as_ref());
        vec![(*name).to_owned(), words(status), took.unwrap_or_default(), tokens, details(phase)]
    });
    let passed_over = (state.phase_decisions.iter())
        .filter(|(name, decision)| !decision.run && !state.phases.contains_key(*name))
        .map(|(name, decision)| {
            let reason = decision.reason.clone().unwrap_or_default();
            vec![name.clone(), "not run".into(), String::new(), String::new(), reason]
        });
    let columns =
        [("Phase", Left), ("Status", Left), ("Took", Right), ("Tokens", Right), ("Details", Left)];
    section(text, &columns, ran.chain(passed_over).collect());

    let reviewers = phases.iter().flat_map(|(_, phase)| phase.reviewers.iter().flatten());
    let rows = reviewers.map(|(name, reviewer)| {
        let [first, again] = [reviewer.criticality, reviewer.re_review_criticality]
            .map(|found| found.map(|found| found.to_string()).unwrap_or_default());
        let status = words(reviewer.status.as_deref().unwrap_or("dispatched"));
        vec![name.clone(), status, first, again, tokens(reviewer.usage.as_ref())]
    });
    let columns = [
        ("Reviewer", Left),
        ("Status", Left),
        ("Findings", Left),
        ("Re-review", Left),
        ("Tokens", Right),
    ];
    section(text, &columns, rows.collect());

    let rows = state.artifacts.iter().map(|entry| {
        let artifact = &entry.artifact;
        vec![
            artifact.filename.to_string(),
            artifact.role.clone(),
            artifact.phase.clone(),
            local_time(&entry.created_at),
        ]
    });
    section(
        text,
        &[("Artifact", Left), ("Role", Left), ("Phase", Left), ("Written", Left)],
        rows.collect(),
    );

    if let Some(count) = state.damaged_lines {
        text.line("").styled(style::BAD, "The log is damaged");
        text.line(format_args!(": {count} of its lines can't be read, and are missing above."));
        for damage in state.damage.iter().flatten() {
            text.line(format_args!("  run-log.jsonl:{}: {}", damage.line, damage.reason));
        }
    }
}
