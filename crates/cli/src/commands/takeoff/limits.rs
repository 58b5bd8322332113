//! The budget of a takeoff: where its limits come from, and what is remembered of it between resumes.

use autopilot_core::{
    Budget, BudgetReached, Checkpoint, ExecutionId, FlightBudget, Money, TokenCount, time,
};
use autopilot_store_local::ledger::Ledger;

use crate::context::Context;
use crate::error::CliResult;

#[derive(Debug, clap::Args)]
#[group(id = "limits")]
#[command(next_help_heading = "Budget, for one flight across its resumes")]
pub(super) struct Args {
    /// Warn at this cost [default: 10]
    #[arg(long, value_name = "USD")]
    warn_cost: Option<Money>,
    /// Ask whether to go on at this cost [default: 25]
    #[arg(long, value_name = "USD")]
    alert_cost: Option<Money>,
    /// Stop at this cost [default: 50]
    #[arg(long, value_name = "USD")]
    max_cost: Option<Money>,
    /// Warn at this many input and output tokens [default: 500K]
    #[arg(long, value_name = "N")]
    warn_tokens: Option<TokenCount>,
    /// Ask whether to go on at this many [default: 1M]
    #[arg(long, value_name = "N")]
    alert_tokens: Option<TokenCount>,
    /// Stop at this many [default: 2M]
    #[arg(long, value_name = "N")]
    max_tokens: Option<TokenCount>,
    /// Lift every limit, for this takeoff only
    #[arg(long)]
    no_cost_limit: bool,
    /// Ask again about an alert that was confirmed
    #[arg(long)]
    reset_alerts: bool,
}

/// Anybody may save a checkpoint without the flight's budget, so the ledger has it too, under this key.
fn ledger_key(flight: ExecutionId) -> String {
    format!("budget/1/{flight}")
}

/// The newer of what `last` and the ledger hold for `flight`.
fn recall(ctx: &Context, flight: ExecutionId, last: Option<&Checkpoint>) -> FlightBudget {
    let saved = last.and_then(|last| FlightBudget::in_state(&last.state));
    let noted = || {
        let ledger = Ledger::open_existing(&ctx.env.homes.data).ok()??;
        serde_json::from_str(&ledger.get(&ledger_key(flight)).ok()??).ok()
    };
    let known = saved.into_iter().chain(noted()).filter(|known| known.flight == flight);
    let nothing =
        FlightBudget { flight, limits: Budget::default(), confirmed: None, changed: None };
    known.max_by_key(|known| known.changed).unwrap_or(nothing)
}

/// Notes a change at once, since a takeoff may be killed before its next checkpoint.
fn note_change(ctx: &Context, budget: &mut FlightBudget) {
    budget.changed = budget.changed.map(time::just_after).max(Some(time::now()));
    let (key, json) = (ledger_key(budget.flight), serde_json::json!(budget).to_string());
    if let Err(error) = Ledger::open(&ctx.env.homes.data).and_then(|it| it.put(&key, &json)) {
        ctx.out.warn(format_args!("give the budget's flags again when you resume: {error}"));
    }
}

/// Remembers that the user has agreed to pass `alert`.
pub(super) fn confirm(ctx: &Context, budget: &mut FlightBudget, alert: BudgetReached) {
    budget.confirmed = Some(alert.limit);
    note_change(ctx, budget);
}

impl Args {
    fn flags(&self) -> Budget {
        let &Self {
            warn_cost, alert_cost, max_cost, warn_tokens, alert_tokens, max_tokens, ..
        } = self;
        Budget { warn_cost, alert_cost, max_cost, warn_tokens, alert_tokens, max_tokens }
    }

    /// Whether any flag is given that outlasts this takeoff.
    pub(super) fn change_the_flight(&self) -> bool {
        self.reset_alerts || self.flags() != Budget::default()
    }

    /// Each limit is the flag's, else this flight's earlier flag's, else the configured one, else the default.
    pub(super) fn resolve(
        &self,
        ctx: &Context,
        flight: ExecutionId,
        last: Option<&Checkpoint>,
    ) -> CliResult<(Budget, FlightBudget)> {
        let mut remembered = recall(ctx, flight, last);
        if self.change_the_flight() {
            remembered.limits = self.flags().or(remembered.limits);
            remembered.confirmed.take_if(|_| self.reset_alerts);
            note_change(ctx, &mut remembered);
        }
        let budget = remembered
            .limits
            .or(ctx.budget()?)
            .or(autopilot_detect::plugin_budget(&ctx.env)?)
            .or(Budget::DEFAULT);
        Ok((if self.no_cost_limit { Budget::default() } else { budget }, remembered))
    }
}
