//! `autopilot altitude`.

use autopilot_core::{
    CostQuery, CostReport, GroupBy, Money, PhaseSummary, ProjectId, ProjectStatus, Totals, text,
    time,
};
use autopilot_store_local::outbox::Waiting;
use autopilot_store_local::zone;
use serde_json::json;

use crate::backend::{self, Backend};
use crate::context::Context;
use crate::error::{CliError, CliResult};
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
    let (status, costs) = match project {
        Some(project) => stand(ctx, backend, project).await?,
        None => Default::default(),
    };
    let state = status.checkpoint.as_ref().map(|checkpoint| &checkpoint.state);
    let mut result = json!({ "source": backend.source(), "state": state, "total": costs.total, "flight": status.execution });
    if args.global {
        result["projects"] = all_projects(ctx, backend, &mut text).await?.into();
    } else {
        // A plan that can't be read is no reason to hide the rest.
        let plan = autopilot_store_local::plan::read(ctx.workspace.root())
            .inspect_err(|error| ctx.out.warn(error));
        let phases = PhaseSummary::all(&plan.unwrap_or_default(), &status.tasks, &costs.rows);
        checkpoint::loaded(&mut text, status.checkpoint.as_ref(), &backend.viewer(ctx)?);
        render_phases(&phases, &mut text);
        text.line(format_args!("\nCost: {}", cost(&costs.total)));
        result["phases"] = json!(phases);
    }
    let waiting = backend.waiting()?;
    waiting.sentences().iter().for_each(|sentence| _ = text.styled(style::WARN, sentence).line(""));
    result["outbox"] = json!(waiting);
    backend.dashboard_link(project, &mut text);
    ctx.out.result(&result, |out| *out = text)
}

async fn stand(
    ctx: &Context,
    backend: &Backend,
    project: ProjectId,
) -> CliResult<(ProjectStatus, CostReport)> {
    let status = backend.store.project_status(project, ctx.lane()?.as_ref()).await?;
    let costs = backend
        .store
        .cost_report(&CostQuery { by: GroupBy::Phase, ..CostQuery::all_of(project) })
        .await?;
    Ok((status, costs.priced(&ctx.prices()?)))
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
        let (status, costs) = stand(ctx, backend, project.id).await?;
        let state = status.checkpoint.map(|checkpoint| checkpoint.state);
        let field = |key| {
            state.as_ref().and_then(|state| state.text(key)).unwrap_or("-".into()).into_owned()
        };
        let incomplete = if costs.total.unpriced_records > 0 { " + unpriced" } else { "" };
        table.row([
            project.details.name.clone(),
            field("phase"),
            field("task"),
            status.last_activity.map_or("-".to_owned(), |at| time::display(at, &zone)),
            format!("{}{incomplete}", costs.total.cost.rounded()),
        ]);
        let (name, last_activity) = (project.details.name, status.last_activity);
        projects.push(json!({ "id": project.id, "name": name, "state": state, "last_activity": last_activity, "total": costs.total }));
    }
    table.render(text);
    Ok(projects)
}
