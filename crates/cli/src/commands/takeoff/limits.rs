//! The budget of a takeoff: where its limits come from, and what is remembered of it between resumes.

use autopilot_core::{Budget, BudgetReached, Checkpoint, ExecutionId, Money, TokenCount};
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::error::CliResult;

/// The key in a checkpoint's state that holds [`Remembered`].
pub(super) const STATE_KEY: &str = "budget";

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

/// What a flight's checkpoints carry from one takeoff to the next.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Remembered {
    flight: ExecutionId,
    /// The limits that were given as flags.
    limits: Budget,
    /// The alert limit that the user has agreed to pass.
    confirmed: Option<String>,
}

impl Remembered {
    pub(super) fn is_empty(&self) -> bool {
        self.limits == Budget::default() && self.confirmed.is_none()
    }

    pub(super) fn has_confirmed(&self, alert: &BudgetReached) -> bool {
        self.confirmed.as_ref() == Some(&alert.limit)
    }

    pub(super) fn confirm(&mut self, alert: &BudgetReached) {
        self.confirmed = Some(alert.limit.clone());
    }
}

impl Args {
    /// Each limit is the flag's, else this flight's earlier flag's, else the configured one, else the default.
    pub(super) fn resolve(
        &self,
        ctx: &Context,
        flight: ExecutionId,
        last: Option<&Checkpoint>,
    ) -> CliResult<(Budget, Remembered)> {
        let earlier =
            last.and_then(|last| Remembered::deserialize(last.state.fields().get(STATE_KEY)?).ok());
        let earlier = earlier.filter(|earlier| earlier.flight == flight);
        let &Self {
            warn_cost, alert_cost, max_cost, warn_tokens, alert_tokens, max_tokens, ..
        } = self;
        let flags =
            Budget { warn_cost, alert_cost, max_cost, warn_tokens, alert_tokens, max_tokens };
        let remembered = Remembered {
            flight,
            limits: flags.or(earlier.as_ref().map(|earlier| earlier.limits).unwrap_or_default()),
            confirmed: earlier.and_then(|earlier| earlier.confirmed).filter(|_| !self.reset_alerts),
        };
        let budget = remembered
            .limits
            .or(ctx.budget()?)
            .or(autopilot_detect::plugin_budget(&ctx.env)?)
            .or(Budget::DEFAULT);
        Ok((if self.no_cost_limit { Budget::default() } else { budget }, remembered))
    }
}
