//! Cost records: tokens and money spent on one model.

use std::fmt;
use std::ops::AddAssign;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::{MAX_NAME_BYTES, check_name, check_size, excerpt, shorten, thousands};
use crate::{Invalid, Money, Prices, Stamp};

/// A model's name, as the agent gave it.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String", description = "")]
pub struct Model(String);

impl Model {
    /// The name as it was given.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name in lower case with `-` for `.` and spaces, and without what providers and clients put around it.
    pub(crate) fn release(&self) -> String {
        let name = self.0.to_ascii_lowercase();
        let name = name.rsplit('/').next().unwrap_or(&name).trim_end_matches("[1m]");
        let name = match name.split_once("anthropic.") {
            // Bedrock: `us.anthropic.claude-sonnet-4-5-20250929-v1:0`.
            Some((_, name)) => name.rsplit_once("-v").map_or(name, |(name, _)| name),
            None => name.trim_start_matches("anthropic:").trim_start_matches("openai:"),
        };
        name.trim_end_matches("-latest").replace(['.', ' ', '@'], "-")
    }

    /// The name in lower case with `-` for `.` and spaces, and without a provider's prefix or a release date.
    pub fn canonical(&self) -> String {
        let name = self.release();
        let without = |shape: &str| {
            let (stem, date) = name.split_at_checked(name.len().checked_sub(shape.len())?)?;
            let fits = |(byte, wanted): (u8, u8)| {
                byte == wanted || (wanted == b'#' && byte.is_ascii_digit())
            };
            date.bytes().zip(shape.bytes()).all(fits).then(|| stem.to_owned())
        };
        without("-20######").or_else(|| without("-20##-##-##")).unwrap_or(name)
    }

    /// Whether an agent that calls its model by this name may mean `full`: `Sonnet` may mean `claude-sonnet-4-5`.
    pub fn may_mean(&self, full: &Self) -> bool {
        let (short, full) = (self.canonical(), full.canonical());
        let full = full.strip_suffix("-fast").filter(|_| full != short).unwrap_or(&full);
        full == short
            || full
                .strip_prefix("claude-")
                .is_some_and(|rest| rest == short || rest.split('-').any(|word| word == short))
    }
}

impl TryFrom<String> for Model {
    type Error = Invalid;

    fn try_from(name: String) -> Result<Self, Invalid> {
        check_name("a model's name", &name)?;
        Ok(Self(name))
    }
}

impl FromStr for Model {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        name.trim().to_owned().try_into()
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A number of tokens, which people write as `500000`, `500,000`, `500K` or `1.5M`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct TokenCount(pub u64);

impl TokenCount {
    /// Reads `1200` or `1,200`, and nothing else. It is quick, since a log holds many.
    pub fn whole(text: &str) -> Option<Self> {
        let mut groups = text.as_bytes().split(|&byte| byte == b',');
        let add = |count: u64, digits: &[u8]| {
            digits.iter().try_fold(count, |count, digit| {
                count.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into())
            })
        };
        let first = add(0, groups.next().filter(|digits| !digits.is_empty())?)?;
        let add_group =
            |count, group: &[u8]| add(count, group).filter(|_| first > 0 && group.len() == 3);
        groups.try_fold(first, add_group).map(Self)
    }

    fn scaled(text: &str) -> Option<Self> {
        let (number, scale) = match (text.strip_suffix(['k', 'K']), text.strip_suffix(['m', 'M'])) {
            (Some(number), _) => (number, 1_000),
            (_, Some(number)) => (number, 1_000_000),
            _ => (text, 1),
        };
        // Money reads the same spellings of a number, exactly, in millionths.
        let millionths = number.parse::<Money>().ok().filter(|_| !number.contains('$'))?.micros();
        // `1.234` may be a thousand and more, so a fraction of a token is refused.
        let count =
            millionths.checked_mul(scale).filter(|count| count.is_multiple_of(1_000_000))?;
        Some(Self(count / 1_000_000))
    }
}

impl FromStr for TokenCount {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let number = text.trim().replace('_', "");
        Self::whole(&number).or_else(|| Self::scaled(&number)).ok_or_else(|| {
            Invalid(format!(
                "`{}` is not a count: give a whole number of tokens, such as 80000, 500K or 1.5M",
                excerpt(text)
            ))
        })
    }
}

impl fmt::Display for TokenCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} tokens", thousands(self.0))
    }
}

/// Token counts, by the price that each kind has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tokens {
    /// Input that didn't come from the cache.
    pub input_tokens: u64,
    /// Output, reasoning included.
    pub output_tokens: u64,
    /// Input read from the cache.
    pub cache_read_tokens: u64,
    /// Input written to the cache for five minutes.
    pub cache_write_5m_tokens: u64,
    /// Input written to the cache for an hour.
    pub cache_write_1h_tokens: u64,
}

impl Tokens {
    /// The most tokens of one kind in one record.
    pub const MAX: u64 = 10_000_000_000;

    /// The five counts, in the order of the fields.
    pub fn counts(&self) -> [u64; 5] {
        [
            self.input_tokens,
            self.output_tokens,
            self.cache_read_tokens,
            self.cache_write_5m_tokens,
            self.cache_write_1h_tokens,
        ]
    }

    /// The inverse of [`Tokens::counts`].
    pub fn from_counts([input, output, cache_read, write_5m, write_1h]: [u64; 5]) -> Self {
        Self {
            input_tokens: input,
            output_tokens: output,
            cache_read_tokens: cache_read,
            cache_write_5m_tokens: write_5m,
            cache_write_1h_tokens: write_1h,
        }
    }

    /// Input plus output, which is what a budget counts.
    pub fn budgeted(&self) -> TokenCount {
        TokenCount(self.input_tokens.saturating_add(self.output_tokens))
    }

    /// All five counts, added up.
    pub fn total(&self) -> u64 {
        self.counts().into_iter().fold(0, u64::saturating_add)
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        let (ours, theirs) = (self.counts(), other.counts());
        *self =
            Self::from_counts(std::array::from_fn(|kind| ours[kind].saturating_add(theirs[kind])));
    }
}

/// How a cost became known.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CostOrigin {
    /// A person or agent gave it, by command or tool.
    #[default]
    Reported,
    /// It was read from an agent's transcript or output.
    Captured,
}

/// Tokens and money spent on one model.
///
/// A captured record replaces the stored one with its id if it has more tokens, since a reply is
/// first seen with a partial count. No other record ever changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CostRecord {
    /// Its identity.
    #[serde(flatten)]
    pub stamp: Stamp,
    /// The model.
    pub model: Model,
    /// What was used.
    #[serde(flatten)]
    pub tokens: Tokens,
    /// What it cost. `None` is unpriced: reports price it once the model's price is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Money>,
    /// The phase that it was spent on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// How it became known.
    #[serde(default)]
    pub origin: CostOrigin,
}

impl CostRecord {
    /// The most that one record may cost.
    pub const MAX_COST: Money = Money::from_dollars(1_000_000);

    /// As much of a state's phase, which may be any text, as a record has room for.
    pub fn phase_tag(phase: &str) -> String {
        shorten(phase, 200).into_owned()
    }

    /// The record with its cost worked out, if it had none and the model's price is known.
    pub fn priced(mut self, prices: &Prices) -> Self {
        self.cost = self
            .cost
            .or_else(|| Some(prices.tariff(&self.model)?.sum(&self.tokens, self.stamp.created_at)));
        self
    }

    /// Checks the limits that the fields' types don't.
    pub fn check(&self) -> Result<(), Invalid> {
        if let Some(count) = self.tokens.counts().into_iter().find(|&count| count > Tokens::MAX) {
            return Err(Invalid(format!(
                "{} tokens is more than one record may hold ({}): check the count",
                thousands(count),
                thousands(Tokens::MAX)
            )));
        }
        if let Some(cost) = self.cost.filter(|&cost| cost > Self::MAX_COST) {
            return Err(Invalid(format!(
                "{cost} is more than one record may cost ({}): give US dollars",
                Self::MAX_COST
            )));
        }
        check_size("a phase", self.phase.as_deref().unwrap_or_default(), MAX_NAME_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn token_counts_take_commas_and_suffixes() {
        let read = |text: &str| text.parse().ok().map(|TokenCount(count)| count);
        assert_eq!(
            ["80,000", "500k", "1.5M", "10,000,000,000"].map(read),
            [80_000, 500_000, 1_500_000, Tokens::MAX].map(Some)
        );
        assert_eq!(["1.5", "-1", "$5", "lots", "", "0,500", "1,50"].map(read), [None; 7]);
    }
}
