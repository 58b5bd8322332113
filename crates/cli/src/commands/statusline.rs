//! `autopilot statusline`.

use std::path::Path;
use std::time::Duration;

use autopilot_core::text::{shorten, thousands};
use autopilot_core::{Budget, BudgetLevel, Money, TokenCount, Totals};
use autopilot_store_local::ledger::Ledger;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hook::notes::{Note, Notes};
use super::hook::{in_folder, read_stdin};
use crate::backend::{self, Backend};
use crate::context::Context;
use crate::error::CliResult;
use crate::output::{Text, style};

/// The line is drawn again within moments, so a slow tower isn't waited for.
const PATIENCE: Duration = Duration::from_millis(800);

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example (`autopilot init` has Claude Code run it):\n  autopilot statusline"
)]
pub(crate) struct Args {}

#[derive(Debug, Default, Serialize)]
struct Status {
    phase: Option<String>,
    task: Option<String>,
    /// What the caller has spent: on the open flight if there is a budget, else on the project.
    spent: Option<Totals>,
    in_flight: bool,
    max_cost: Option<Money>,
    max_tokens: Option<TokenCount>,
    budget_level: Option<BudgetLevel>,
    /// The agent's own estimate for its session.
    session_cost: Option<Money>,
    context_usage_pct: Option<f64>,
    /// Why part of the rest is missing.
    problem: Option<String>,
}

/// Claude Code shows nothing of a command that fails, so a problem goes into the line.
pub(crate) fn run(_args: Args, ctx: &Context) -> CliResult {
    let input: Value = serde_json::from_str(&read_stdin("the status")?).unwrap_or_default();
    let folder = input["workspace"]["current_dir"].as_str().or(input["cwd"].as_str());
    let ctx = in_folder(ctx, folder.map(Path::new));
    let used = input["context_window"]["used_percentage"].as_f64();
    let mut status = Status {
        session_cost: Money::deserialize(&input["cost"]["total_cost_usd"]).ok(),
        context_usage_pct: used.map(|percent| percent.clamp(0.0, 100.0).round()),
        ..Status::default()
    };
    let filled = ctx.detect(&ctx.flags()).and_then(|detection| {
        let fill = async { status.fill(&ctx, Backend::open(&ctx, &detection)?).await };
        backend::block_on(&detection, Box::pin(fill))
    });
    if let Err(error) = filled {
        status.problem = Some(error.cause);
    }
    if let (Some(session), Some(percent)) = (input["session_id"].as_str(), status.context_usage_pct)
    {
        let notes = Ledger::open(&ctx.env.homes.data).map(|ledger| Notes::new(ledger, session));
        if let Err(error) = notes.and_then(|notes| notes.put(Note::ContextUsage, percent)) {
            tracing::debug!(%error, "the next checkpoint will lack the context usage");
        }
    }
    ctx.out.result(&status, |text| status.render(text))
}

impl Status {
    async fn fill(&mut self, ctx: &Context, mut backend: Backend) -> CliResult {
        // The agent ends this command whenever it draws the line anew, so it delivers nothing.
        backend.catches_up = false;
        backend.limit_wait(PATIENCE);
        let lane = ctx.lane()?;
        let latest = backend.latest(lane.as_ref()).await?;
        if let Some((checkpoint, _)) = &latest.checkpoint {
            self.phase = checkpoint.state.phase().map(String::from);
            self.task = checkpoint.state.task().map(String::from);
        }
        if latest.outage.is_some() {
            self.problem = Some("tower unavailable".into());
            return Ok(());
        }
        let budget = ctx.budget()?;
        (self.max_cost, self.max_tokens) = (budget.max_cost, budget.max_tokens);
        let Some(project) = backend.project().await? else { return Ok(()) };
        // A tower opens a flight with the first write, so only a budget gives a flight a meaning here.
        let flight = match budget == Budget::default() {
            true => None,
            false => backend.store.project_status(project, lane.as_ref()).await?.execution,
        };
        let since = flight.map(|flight| flight.started_at);
        let spent = backend.spent_since(ctx, project, since).await?;
        self.in_flight = since.is_some();
        self.budget_level = since.and(budget.check(&spent)).map(|reached| reached.level);
        self.spent = Some(spent);
        Ok(())
    }

    fn render(&self, text: &mut Text) {
        let short = |value: &str, max| shorten(&value.replace(['\n', '\t'], " "), max).into_owned();
        let mut parts = Vec::new();
        let position = [("Phase", &self.phase), ("Task", &self.task)];
        for (label, value) in position {
            parts.extend(
                value.as_ref().map(|it| (style::STRONG, format!("{label} {}", short(it, 32)))),
            );
        }
        if parts.is_empty() {
            parts.push((style::DIM, "Autopilot".to_owned()));
        }
        let tone = match self.budget_level {
            None => style::GOOD,
            Some(BudgetLevel::Stop) => style::BAD,
            Some(_) => style::WARN,
        };
        if let Some(spent) = &self.spent {
            let scope = if self.in_flight { "flight" } else { "project" };
            let more = if spent.unpriced_records > 0 { " + unpriced" } else { "" };
            let limit =
                self.max_cost.filter(|_| self.in_flight).map(|limit| format!(" of {limit}"));
            let limit = limit.unwrap_or_default();
            parts.push((tone, format!("{scope} {}{more}{limit}", spent.cost.rounded())));
            let used = thousands(spent.tokens.budgeted().0);
            let limit = self.max_tokens.filter(|_| self.in_flight);
            parts.extend(limit.map(|limit| (tone, format!("{used} of {limit}"))));
        }
        parts.extend(self.budget_level.map(|level| (tone, format!("budget {level}"))));
        parts.extend(self.session_cost.map(|it| (style::DIM, format!("session {}", it.rounded()))));
        parts.extend(self.context_usage_pct.map(|it| (style::DIM, format!("context {it}%"))));
        parts.extend(self.problem.as_ref().map(|problem| (style::BAD, short(problem, 160))));
        for (index, (style, part)) in parts.into_iter().enumerate() {
            text.push(if index == 0 { "" } else { " · " }).styled(style, part);
        }
        text.line("");
    }
}
