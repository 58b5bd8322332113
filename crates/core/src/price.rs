//! What tokens cost.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{Model, Money, Tokens};

/// A model's prices, in dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rates {
    /// Input that didn't come from the cache.
    pub input: Money,
    /// Output.
    pub output: Money,
    /// Cache reads. The default is a tenth of `input`.
    pub cache_read: Option<Money>,
    /// Five-minute cache writes. The default is 1.25 times `input`.
    pub cache_write_5m: Option<Money>,
    /// One-hour cache writes. The default is twice `input`.
    pub cache_write_1h: Option<Money>,
}

impl Rates {
    fn cost(&self, tokens: &Tokens) -> Money {
        let of_input = |percent: u64| Money::from_micros(self.input.micros() * percent / 100);
        let rates = [
            self.input,
            self.output,
            self.cache_read.unwrap_or(of_input(10)),
            self.cache_write_5m.unwrap_or(of_input(125)),
            self.cache_write_1h.unwrap_or(of_input(200)),
        ];
        let scaled: u128 = rates
            .iter()
            .zip(tokens.counts())
            .map(|(rate, count)| u128::from(rate.micros()) * u128::from(count))
            .sum();
        Money::from_micros(u64::try_from((scaled + 500_000) / 1_000_000).unwrap_or(u64::MAX))
    }
}

/// The built-in prices, under the user's overrides. Making one costs nothing.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(transparent)]
pub struct Prices {
    overrides: BTreeMap<Model, Rates>,
}

impl Prices {
    /// What `tokens` cost on `model`, if its price is known.
    pub fn cost(&self, model: &Model, tokens: &Tokens) -> Option<Money> {
        Some(self.overrides.get(model)?.cost(tokens))
    }
}
