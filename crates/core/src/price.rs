//! What tokens cost. The built-in table, `prices.tsv`, is written by `cargo xtask prices`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Deserialize, Deserializer};

use crate::yaml::spelled;
use crate::{Model, Money, Tokens};

/// Searched as text, so that it costs nothing until a price is asked for.
const TABLE: &str = include_str!("prices.tsv");

/// What a family's bare name means in hand-kept cost logs.
const ALIASES: [(&str, &str); 3] =
    [("opus", "claude-opus-4-5"), ("sonnet", "claude-sonnet-4-5"), ("haiku", "claude-haiku-4-5")];

/// A model's prices, in dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rates {
    /// Input that didn't come from the cache.
    #[serde(deserialize_with = "required")]
    pub input: Money,
    /// Output.
    #[serde(deserialize_with = "required")]
    pub output: Money,
    /// Cache reads. The default is a tenth of `input`.
    #[serde(default, deserialize_with = "spelled")]
    pub cache_read: Option<Money>,
    /// Five-minute cache writes. The default is 1.25 times `input`.
    #[serde(default, deserialize_with = "spelled")]
    pub cache_write_5m: Option<Money>,
    /// One-hour cache writes. The default is twice `input`.
    #[serde(default, deserialize_with = "spelled")]
    pub cache_write_1h: Option<Money>,
}

fn required<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Money, D::Error> {
    spelled(deserializer)?.ok_or_else(|| {
        serde::de::Error::custom("a price is missing: give US dollars, such as 2.50")
    })
}

/// The rates that hold from one time and one size of prompt on.
#[derive(Debug, Clone, Copy)]
struct Tier {
    since: Timestamp,
    prompt_from: u64,
    /// Micro-dollars for a million tokens, in the order of [`Tokens::counts`].
    rates: [u64; 5],
}

impl Tier {
    fn flat(rates: &Rates) -> Self {
        let of_input = |rate: Option<Money>, percent: u64| {
            rate.map_or(rates.input.micros().saturating_mul(percent) / 100, Money::micros)
        };
        Self {
            since: Timestamp::MIN,
            prompt_from: 0,
            rates: [
                rates.input.micros(),
                rates.output.micros(),
                of_input(rates.cache_read, 10),
                of_input(rates.cache_write_5m, 125),
                of_input(rates.cache_write_1h, 200),
            ],
        }
    }

    /// Reads a row of the table, after its name.
    fn parse(row: &str) -> Option<Self> {
        let mut cells = row.split('\t');
        let since = match cells.next()? {
            "-" => Timestamp::MIN,
            date => Offset::UTC.to_timestamp(date.parse::<Date>().ok()?.into()).ok()?,
        };
        let mut number = || cells.next()?.parse().ok();
        let prompt_from = number()?;
        let rates = [number()?, number()?, number()?, number()?, number()?];
        Some(Self { since, prompt_from, rates })
    }
}

/// All of one model's prices. Whoever prices many requests looks it up once.
#[derive(Debug, Clone)]
pub struct Tariff(Vec<Tier>);

impl Tariff {
    fn built_in(name: &str) -> Option<Self> {
        let (_, rows) = TABLE.split_at(TABLE.find(&format!("\n{name}\t"))? + 1);
        let rows = rows.lines().map_while(|row| row.strip_prefix(name)?.strip_prefix('\t'));
        rows.map(Tier::parse).collect::<Option<_>>().map(Self)
    }

    /// What one request cost at that time. A long prompt may put all its tokens at a higher rate.
    pub fn request(&self, tokens: &Tokens, at: Timestamp) -> Money {
        self.cost(tokens, at, tokens.total().saturating_sub(tokens.output_tokens))
    }

    /// What the tokens of any number of requests cost at that time. A sum says nothing of the
    /// prompts' lengths, so it gets the base rates.
    pub fn sum(&self, tokens: &Tokens, at: Timestamp) -> Money {
        self.cost(tokens, at, 0)
    }

    fn cost(&self, tokens: &Tokens, at: Timestamp, prompt: u64) -> Money {
        let tier = self.0.iter().rfind(|tier| tier.since <= at && tier.prompt_from <= prompt);
        let scaled = (tier.unwrap_or(&self.0[0]).rates.into_iter().zip(tokens.counts()))
            .map(|(rate, count)| u128::from(rate) * u128::from(count))
            .fold(500_000, u128::saturating_add);
        Money::from_micros(u64::try_from(scaled / 1_000_000).unwrap_or(u64::MAX))
    }
}

/// The built-in prices, under the user's overrides. Making one costs nothing.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(transparent)]
pub struct Prices {
    overrides: BTreeMap<Model, Rates>,
}

impl Prices {
    /// These prices, with `other`'s overrides for the models that these don't name.
    pub fn or(mut self, mut other: Self) -> Self {
        other.overrides.retain(|model, _| self.overridden(model).is_none());
        self.overrides.append(&mut other.overrides);
        self
    }

    /// What a sum of `tokens` costs on `model` at its latest base rates, if its price is known.
    pub fn cost(&self, model: &Model, tokens: &Tokens) -> Option<Money> {
        Some(self.tariff(model)?.sum(tokens, Timestamp::MAX))
    }

    /// The prices of `model`. Other spellings of a known name are found, but a similar name never is.
    pub fn tariff(&self, model: &Model) -> Option<Tariff> {
        if let Some(rates) = self.overridden(model) {
            return Some(Tariff(vec![Tier::flat(rates)]));
        }
        let name = model.canonical();
        if let Some((_, meant)) = ALIASES.iter().find(|(alias, _)| *alias == name) {
            return self.tariff(&meant.parse().ok()?);
        }
        // A few releases have a price of their own.
        let release = Some(model.release()).filter(|release| *release != name);
        release
            .and_then(|release| Tariff::built_in(&release))
            .or_else(|| Tariff::built_in(&name))
            .or_else(|| Tariff::built_in(&format!("claude-{name}")))
    }

    /// An override applies to its exact name, and an undated one to all the model's releases.
    fn overridden(&self, model: &Model) -> Option<&Rates> {
        let released = |name: String| {
            self.overrides.iter().find_map(|(key, rates)| (key.release() == name).then_some(rates))
        };
        if self.overrides.is_empty() {
            return None;
        }
        (self.overrides.get(model))
            .or_else(|| released(model.release()))
            .or_else(|| released(model.canonical()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn micros(prices: &Prices, model: &str, counts: [u64; 5]) -> Option<u64> {
        prices.cost(&model.parse().unwrap(), &Tokens::from_counts(counts)).map(Money::micros)
    }

    #[test]
    fn every_row_is_found_under_its_name() {
        let rows: Vec<_> = TABLE.lines().filter(|row| !row.starts_with('#')).collect();
        assert!(rows.len() > 100);
        for (name, row) in rows.iter().map(|row| row.split_once('\t').unwrap()) {
            let tariff = Prices::default().tariff(&name.parse().unwrap()).expect(name);
            let rates = Tier::parse(row).unwrap().rates;
            assert!(tariff.0.iter().any(|tier| tier.rates == rates), "{name}");
        }
    }

    #[test]
    fn every_spelling_of_a_model_has_its_price() {
        for name in [
            "claude-sonnet-4-5",
            "claude-sonnet-4-5-20250929",
            "claude-sonnet-4-5-20250929[1m]",
            "claude-sonnet-4-5@20250929",
            "anthropic/claude-sonnet-4.5",
            "anthropic:claude-sonnet-4-5-latest",
            "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
            "Claude Sonnet 4.5",
            "Sonnet 4.5",
            "Sonnet",
        ] {
            let cost = micros(&Prices::default(), name, [10, 400, 20_000, 1_000, 2_000]);
            assert_eq!(cost, Some(27_780), "{name}");
        }
        let input = |name| micros(&Prices::default(), name, [1_000, 0, 0, 0, 0]);
        assert_eq!(input("openai/gpt-5-2025-08-07"), Some(1_250));
        assert_eq!(
            [input("gpt-4o-2024-08-06"), input("gpt-4o-2024-05-13")],
            [2_500, 5_000].map(Some)
        );
        assert_eq!(
            [input("claude-opus-5"), input("claude-opus-5-fast")],
            [5_000, 10_000].map(Some)
        );
    }

    #[test]
    fn a_similar_name_has_no_price() {
        for name in
            ["claude-sonnet-4-55", "claude-sonnet-4-5-turbo", "claude", "gpt-5-9", "# model"]
        {
            assert_eq!(micros(&Prices::default(), name, [1; 5]), None, "{name}");
        }
    }

    #[test]
    fn a_long_prompt_raises_the_rates_of_a_request_while_that_price_held() {
        let tariff = Prices::default().tariff(&"claude-opus-4-6".parse().unwrap()).unwrap();
        let [before, after] =
            ["2026-03-12T23:59:59Z", "2026-03-13T00:00:00Z"].map(|at| at.parse().unwrap());
        let tokens = |cached| Tokens::from_counts([1_000, 100, cached, 0, 0]);
        assert_eq!(tariff.request(&tokens(199_000), before).micros(), 107_000);
        assert_eq!(tariff.request(&tokens(200_000), before).micros(), 213_750);
        assert_eq!(tariff.sum(&tokens(200_000), before).micros(), 107_500);
        assert_eq!(tariff.request(&tokens(200_000), after).micros(), 107_500);
    }

    #[test]
    fn the_nearer_override_wins_and_covers_dated_names() {
        let prices = |json| serde_json::from_str::<Prices>(json).unwrap();
        let prices = prices(r#"{"claude-haiku-4-5": {"input": 7, "output": 0}}"#).or(prices(
            r#"{"Claude-Haiku-4.5": {"input": 8, "output": 0}, "own": {"input": 9, "output": 0}}"#,
        ));
        let input = |name| micros(&prices, name, [1, 0, 0, 0, 0]);
        assert_eq!(["claude-haiku-4-5-20251001", "haiku", "own"].map(input), [7, 7, 9].map(Some));
    }
}
