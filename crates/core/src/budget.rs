//! Budgets: how much one flight may spend.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::yaml::spelled;
use crate::{ExecutionId, Money, State, TokenCount, Totals};

/// How serious the spending is. Each level includes those before it.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BudgetLevel {
    /// Say so once, and go on.
    Warning,
    /// Ask whether to go on, if there is somebody to ask.
    Alert,
    /// Start nothing more.
    Stop,
}

/// Limits for one flight. One that is unset is never reached.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(
    missing_docs,
    reason = "each field is one level's limit on money or on input plus output tokens"
)]
pub struct Budget {
    #[serde(
        alias = "warnCost",
        deserialize_with = "spelled",
        skip_serializing_if = "Option::is_none"
    )]
    pub warn_cost: Option<Money>,
    #[serde(
        alias = "alertCost",
        deserialize_with = "spelled",
        skip_serializing_if = "Option::is_none"
    )]
    pub alert_cost: Option<Money>,
    #[serde(
        alias = "maxCost",
        deserialize_with = "spelled",
        skip_serializing_if = "Option::is_none"
    )]
    pub max_cost: Option<Money>,
    #[serde(
        alias = "warnTokens",
        deserialize_with = "spelled",
        skip_serializing_if = "Option::is_none"
    )]
    pub warn_tokens: Option<TokenCount>,
    #[serde(
        alias = "alertTokens",
        deserialize_with = "spelled",
        skip_serializing_if = "Option::is_none"
    )]
    pub alert_tokens: Option<TokenCount>,
    #[serde(
        alias = "maxTokens",
        deserialize_with = "spelled",
        skip_serializing_if = "Option::is_none"
    )]
    pub max_tokens: Option<TokenCount>,
}

/// A limit that spending has reached.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct BudgetReached {
    /// Its level.
    pub level: BudgetLevel,
    /// The limit, such as `$25.00` or `1,000,000 tokens`.
    pub limit: String,
    /// What was spent, in the same unit.
    pub spent: String,
    /// How many records have no price, and so count as tokens alone.
    pub unpriced_records: u64,
}

impl fmt::Display for BudgetReached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "this flight has used {}, and its budget's {} level is {}",
            self.spent, self.level, self.limit
        )?;
        if self.unpriced_records > 0 {
            write!(f, " ({} unpriced record(s) count as tokens only)", self.unpriced_records)?;
        }
        Ok(())
    }
}

impl Budget {
    /// What `takeoff` uses for each limit that the user hasn't set.
    pub const DEFAULT: Self = Self {
        warn_cost: Some(Money::from_dollars(10)),
        alert_cost: Some(Money::from_dollars(25)),
        max_cost: Some(Money::from_dollars(50)),
        warn_tokens: Some(TokenCount(500_000)),
        alert_tokens: Some(TokenCount(1_000_000)),
        max_tokens: Some(TokenCount(2_000_000)),
    };

    /// These limits, with `other`'s where these are unset.
    pub fn or(self, other: Self) -> Self {
        Self {
            warn_cost: self.warn_cost.or(other.warn_cost),
            alert_cost: self.alert_cost.or(other.alert_cost),
            max_cost: self.max_cost.or(other.max_cost),
            warn_tokens: self.warn_tokens.or(other.warn_tokens),
            alert_tokens: self.alert_tokens.or(other.alert_tokens),
            max_tokens: self.max_tokens.or(other.max_tokens),
        }
    }

    /// Each level's limits, the most serious first.
    fn levels(&self) -> [(BudgetLevel, Option<Money>, Option<TokenCount>); 3] {
        [
            (BudgetLevel::Stop, self.max_cost, self.max_tokens),
            (BudgetLevel::Alert, self.alert_cost, self.alert_tokens),
            (BudgetLevel::Warning, self.warn_cost, self.warn_tokens),
        ]
    }

    /// The most serious limit that a flight's spending has reached.
    pub fn check(&self, spent: &Totals) -> Option<BudgetReached> {
        let tokens = spent.tokens.budgeted();
        self.levels().into_iter().find_map(|(level, cost_limit, token_limit)| {
            let (limit, used) = match (cost_limit, token_limit) {
                (Some(limit), _) if spent.cost >= limit => {
                    (limit.to_string(), spent.cost.rounded().to_string())
                }
                (_, Some(limit)) if tokens >= limit => (limit.to_string(), tokens.to_string()),
                _ => return None,
            };
            Some(BudgetReached {
                level,
                limit,
                spent: used,
                unpriced_records: spent.unpriced_records,
            })
        })
    }
}

/// What the user has said of one flight's budget. Checkpoints carry it from one takeoff to the next.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FlightBudget {
    /// The flight.
    pub flight: ExecutionId,
    /// The limits that were given as flags.
    pub limits: Budget,
    /// The alert limit that the user has agreed to pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed: Option<String>,
    /// When the user last changed either, if ever.
    pub changed: Option<Timestamp>,
}

impl FlightBudget {
    /// Its key in a state.
    pub const KEY: &str = "flight_budget";

    /// The one that `state` carries.
    pub fn in_state(state: &State) -> Option<Self> {
        Self::deserialize(state.fields().get(Self::KEY)?).ok()
    }
}

/// As in `stop at $20.00 or 1,000,000 tokens; warning at $5.00`.
impl fmt::Display for FlightBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let levels = self.limits.levels().into_iter().filter_map(|(level, cost, tokens)| {
            let limits = [cost.map(|it| it.to_string()), tokens.map(|it| it.to_string())];
            let limits: Vec<_> = limits.into_iter().flatten().collect();
            (!limits.is_empty()).then(|| format!("{level} at {}", limits.join(" or ")))
        });
        let confirmed =
            self.confirmed.iter().map(|limit| format!("going on past the alert at {limit}"));
        let parts: Vec<_> = levels.chain(confirmed).collect();
        if parts.is_empty() { f.write_str("as configured") } else { f.write_str(&parts.join("; ")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tokens;

    #[test]
    fn cost_or_tokens_at_a_limit_reach_it() {
        let level = |dollars, input_tokens| {
            let tokens = Tokens { input_tokens, cache_read_tokens: 9_000_000, ..Tokens::default() };
            let spent = Totals { cost: Money::from_dollars(dollars), tokens, ..Totals::default() };
            Budget::DEFAULT.check(&spent).map(|reached| reached.level)
        };
        assert_eq!(level(9, 499_999), None);
        assert_eq!(level(10, 0), Some(BudgetLevel::Warning));
        assert_eq!(level(10, 1_000_000), Some(BudgetLevel::Alert));
        assert_eq!(level(50, 0), Some(BudgetLevel::Stop));
    }
}
