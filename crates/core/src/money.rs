//! Money, in whole micro-dollars.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Invalid;
use crate::text::{excerpt, thousands};

const MICROS_PER_DOLLAR: u64 = 1_000_000;

/// An amount of US dollars, never negative. In JSON it is a number of dollars.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(try_from = "f64", into = "f64")]
#[schemars(inline, with = "f64", description = "USD")]
pub struct Money(u64);

impl Money {
    /// No money.
    pub const ZERO: Self = Self(0);

    /// So many millionths of a dollar.
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    /// So many whole dollars.
    pub const fn from_dollars(dollars: u64) -> Self {
        Self(dollars.saturating_mul(MICROS_PER_DOLLAR))
    }

    /// The amount in millionths of a dollar.
    pub const fn micros(self) -> u64 {
        self.0
    }

    /// The amount to the nearest cent, as in `$1,204.50`. Under a dollar it keeps up to four places.
    pub fn rounded(self) -> Self {
        let step = if self.0 < MICROS_PER_DOLLAR { 100 } else { 10_000 };
        if self.0 < step { self } else { Self(self.0.saturating_add(step / 2) / step * step) }
    }
}

/// The exact amount, with at least two places: `$0.40`, `$0.03428`, `$1,200.00`.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fraction = format!("{:06}", self.0 % MICROS_PER_DOLLAR);
        f.pad(&format!(
            "${}.{:0<2}",
            thousands(self.0 / MICROS_PER_DOLLAR),
            fraction.trim_end_matches('0')
        ))
    }
}

impl From<Money> for f64 {
    fn from(money: Money) -> Self {
        money.0 as f64 / MICROS_PER_DOLLAR as f64
    }
}

impl TryFrom<f64> for Money {
    type Error = Invalid;

    #[expect(clippy::cast_possible_truncation, reason = "the range is checked first")]
    fn try_from(dollars: f64) -> Result<Self, Invalid> {
        // Past this, a JSON number no longer holds every micro-dollar.
        if !(0.0..=9e9).contains(&dollars) {
            return Err(Invalid(format!(
                "{dollars:?} is not an amount: give US dollars, 0 or more, such as 0.25"
            )));
        }
        Ok(Self((dollars * MICROS_PER_DOLLAR as f64).round() as u64))
    }
}

/// Reads `0.25`, `$0.25` and `$1,200.50`. A comma that doesn't part thousands is refused: `0,25` is not 25.
impl FromStr for Money {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if let Ok(dollars) = text.parse::<f64>() {
            return dollars.try_into();
        }
        let number = text.trim().trim_start_matches('$').trim_start();
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let parts_thousands = !fraction.contains(',')
            && whole
                .split(',')
                .skip(1)
                .all(|group| group.len() == 3 && !whole.starts_with(['0', ',']));
        match number.replace(',', "").parse::<f64>() {
            Ok(dollars) if parts_thousands => dollars.try_into(),
            _ => Err(Invalid(format!(
                "`{}` is not an amount: give US dollars, such as 0.25",
                excerpt(text)
            ))),
        }
    }
}

impl Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_and_shown_exactly() {
        for (text, micros, shown) in [
            ("0.4", 400_000, "$0.40"),
            ("$1,200", 1_200_000_000, "$1,200.00"),
            ("0.03428", 34_280, "$0.03428"),
        ] {
            let money: Money = text.parse().unwrap();
            assert_eq!((money.micros(), money.to_string().as_str()), (micros, shown));
        }
    }

    #[test]
    fn what_is_no_amount_is_refused() {
        for text in ["", "abc", "-1", "NaN", "inf", "0,25", "0,250", "1.200,50", "1e30"] {
            assert!(text.parse::<Money>().is_err(), "{text}");
        }
    }
}
