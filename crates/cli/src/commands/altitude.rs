//! `autopilot altitude`.

use autopilot_core::{
    CostQuery, CostReport, GroupBy, Money, PhaseSummary, ProjectId, StoreError, Totals, text, time,
};
use autopilot_store_local::outbox::Waiting;
use autopilot_store_local::zone;
use serde_json::json;

use crate::backend::{self, Backend};
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};
use crate::output::{Align, Table, Text, bar, checkpoint, style};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  autopilot altitude\n  autopilot status --global")]
pub(crate) struct Args {
    /// Show every project
    #[arg(long)]
    global: bool,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    backend::with(ctx, async |backend| {
        // What is waiting matters most while the tower is down.
        show(&args, ctx, backend).await.map_err(|error| {
            backend.waiting().iter().flat_map(Waiting::sentences).fold(error, CliError::hint)
        })
    })
}

async fn show(args: &Args, ctx: &Context, backend: &Backend) -> CliResult {
    let mut text = backend.banner(ctx, "ALTITUDE", "Flight status - position, progress and cost");
    let project = backend.project().await?;
    let mut status = backend.status(project, ctx.lane()?.as_ref()).await?;
    status.checkpoint.iter_mut().for_each(|last| last.state.keep_budget_of(status.execution));
    let costs = match project {
        Some(project) => costs(ctx, backend, project).await?,
        None => Some(CostReport::default()),
    };
    let (total, rows) = costs.map(|costs| (costs.total, costs.rows)).unzip();
    let state = status.checkpoint.as_ref().map(|checkpoint| &checkpoint.state);
    let mut result = json!({ "source": backend.source(), "state": state, "total": total, "flight": status.execution });
    if args.global {
        result["projects"] = all_projects(ctx, backend, &mut text).await?.into();
    } else {
        // A plan that can't be read is no reason to hide the rest.
        let plan = autopilot_store_local::plan::read(ctx.workspace.root())
            .inspect_err(|error| ctx.out.warn(error));
        let phases =
            PhaseSummary::all(&plan.unwrap_or_default(), &status.tasks, &rows.unwrap_or_default());
        checkpoint::loaded(&mut text, status.checkpoint.as_ref(), &backend.viewer(ctx)?);
        render_phases(&phases, &mut text);
        text.line(format_args!("\nCost: {}", total.as_ref().map_or("unknown".to_owned(), cost)));
        result["phases"] = json!(phases);
    }
    let waiting = backend.waiting()?;
    waiting.sentences().iter().for_each(|sentence| _ = text.styled(style::WARN, sentence).line(""));
    result["outbox"] = json!(waiting);
    backend.dashboard_link(project, &mut text);
    ctx.out.result(&result, |out| *out = text)
}

/// The project's costs by phase, unless the server makes no reports. The position is worth showing without them.
async fn costs(
    ctx: &Context,
    backend: &Backend,
    project: ProjectId,
) -> CliResult<Option<CostReport>> {
    let query = CostQuery { by: GroupBy::Phase, ..CostQuery::all_of(project) };
    match backend.store.cost_report(&query).await {
        Err(error @ StoreError::MissingTool(_)) => {
            ctx.out.warn(format_args!("costs are left out: {error}"));
            Ok(None)
        }
        report => Ok(Some(report?.priced(&ctx.prices()?))),
    }
}

fn cost(total: &Totals) -> String {
    let unpriced = match total.unpriced_records {
        0 => String::new(),
        count => format!(", plus {count} unpriced record(s)"),
    };
    let [input, output] =
        [total.tokens.input_tokens, total.tokens.output_tokens].map(text::thousands);
    format!("{} ({input} tokens in, {output} out){unpriced}", total.cost.rounded())
}

fn render_phases(phases: &[PhaseSummary], text: &mut Text) {
    if phases.is_empty() {
        return;
    }
    let right = ["Done", "Estimate", "Actual", "Variance"].map(|heading| (heading, Align::Right));
    let mut table = Table::new(
        &[&[("Phase", Align::Left), ("Progress", Align::Left)][..], &right, &[("", Align::Left)]]
            .concat(),
    );
    let amount =
        |money: Option<Money>| money.map_or("-".to_owned(), |money| money.rounded().to_string());
    for phase in phases {
        table.row([
            phase.phase.clone(),
            bar(phase.done, phase.total, 10),
            format!("{}/{}", phase.done, phase.total),
            amount(phase.estimate),
            amount(phase.actual),
            phase.variance().map_or("-".to_owned(), |percent| format!("{percent:+.0}%")),
            if phase.failed > 0 { format!("{} failed", phase.failed) } else { String::new() },
        ]);
    }
    table.render(text.line(""));
}

async fn all_projects(
    ctx: &Context,
    backend: &Backend,
    text: &mut Text,
) -> CliResult<Vec<serde_json::Value>> {
    let left = ["Project", "Phase", "Task", "Last activity"].map(|heading| (heading, Align::Left));
    let mut table = Table::new(&[&left[..], &[("Cost", Align::Right)]].concat());
    let (zone, mut projects) = (zone::local(), Vec::new());
    for project in backend.store.projects().await? {
        let stand = async {
            let status = backend.store.project_status(project.id, ctx.lane()?.as_ref()).await?;
            CliResult::Ok((status, costs(ctx, backend, project.id).await?.map(|costs| costs.total)))
        };
        let (status, total) = match stand.await {
            // One project's damaged file must not hide the others.
            Err(error) if !backend.is_tower() && error.exit == Exit::Failed => {
                ctx.out.warn(format_args!("{} is left out: {}", project.details.name, error.cause));
                continue;
            }
            stand => stand?,
        };
        let state = status.checkpoint.map(|checkpoint| checkpoint.state);
        let field = |key| {
            state.as_ref().and_then(|state| state.text(key)).unwrap_or("-".into()).into_owned()
        };
        let cost = total.as_ref().map_or("-".to_owned(), |total| {
            let incomplete = if total.unpriced_records > 0 { " + unpriced" } else { "" };
            format!("{}{incomplete}", total.cost.rounded())
        });
        table.row([
            project.details.name.clone(),
            field("phase"),
            field("task"),
            status.last_activity.map_or("-".to_owned(), |at| time::display(at, &zone)),
            cost,
        ]);
        let (name, last_activity) = (project.details.name, status.last_activity);
        projects.push(json!({ "id": project.id, "name": name, "state": state, "last_activity": last_activity, "total": total }));
    }
    table.render(text);
    Ok(projects)
}
