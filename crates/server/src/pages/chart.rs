//! Cost over time, as the bars of an SVG chart. Widths are percentages, so it fits any screen.

use autopilot_core::{CostReport, Money};
use jiff::ToSpan;
use jiff::civil::Date;

/// With more days than this, a bar stands for several.
const MAX_BARS: i32 = 120;
const HEIGHT: u64 = 150;
const BASELINE: u64 = 170;

pub(super) struct Bar {
    pub(super) x: String,
    pub(super) y: u64,
    pub(super) height: u64,
    pub(super) label: String,
    /// Whether some of its usage has no price, and so is missing from its height.
    pub(super) is_incomplete: bool,
}

pub(super) struct Chart {
    pub(super) bars: Vec<Bar>,
    pub(super) bar_width: String,
    /// The height and the amount of each line across.
    pub(super) lines: [(u64, Money); 2],
    pub(super) first: String,
    pub(super) last: String,
}

impl Chart {
    pub(super) fn is_incomplete(&self) -> bool {
        self.bars.iter().any(|bar| bar.is_incomplete)
    }

    /// The chart of a report by day. It spans `first` to `last`, and any day of the report beyond them.
    pub(super) fn new(days: &CostReport, first: Option<Date>, last: Date) -> Self {
        let days: Vec<(Date, _)> =
            days.rows.iter().filter_map(|row| Some((row.key.parse().ok()?, &row.totals))).collect();
        let dates = || days.iter().map(|(date, _)| *date).chain(first).chain([last]);
        let (first, last) = (dates().min().unwrap_or(last), dates().max().unwrap_or(last));
        let offset = |date: Date| (date - first).get_days();
        let step = offset(last) / MAX_BARS + 1;
        let place = |date| usize::try_from(offset(date) / step).unwrap_or_default();
        let mut sums = vec![(Money::ZERO, false); place(last) + 1];
        for (date, totals) in &days {
            let (cost, is_incomplete) = &mut sums[place(*date)];
            *cost += totals.cost;
            *is_incomplete |= totals.unpriced_records > 0;
        }
        let top = round_up(sums.iter().map(|(cost, _)| cost.micros()).max().unwrap_or(0));
        let slot = 100.0 / sums.len() as f64;
        let width = (slot * 0.72).min(8.0);
        let name = |date: Date| {
            date.strftime(if first.year() == last.year() { "%b %-d" } else { "%b %-d, %Y" })
                .to_string()
        };
        let bar = |((index, (cost, is_incomplete)), date): ((usize, &(Money, bool)), Date)| {
            let height =
                (u128::from(cost.micros()) * u128::from(HEIGHT) / u128::from(top)).try_into();
            let height = height.unwrap_or(HEIGHT).max(2);
            let days =
                if step == 1 { name(date) } else { format!("{step} days from {}", name(date)) };
            let more = if *is_incomplete { ", and unpriced usage" } else { "" };
            (*cost > Money::ZERO || *is_incomplete).then(|| Bar {
                x: format!("{:.2}%", slot * index as f64 + (slot - width) / 2.0),
                y: BASELINE - height,
                height,
                label: format!("{days}: {}{more}", cost.rounded()),
                is_incomplete: *is_incomplete,
            })
        };
        Self {
            bars: sums.iter().enumerate().zip(first.series(step.days())).filter_map(bar).collect(),
            bar_width: format!("{width:.2}%"),
            lines: [1, 2].map(|part| (BASELINE - HEIGHT / part, Money::from_micros(top / part))),
            first: name(first),
            last: name(last),
        }
    }
}

/// The next round amount, from a cent up, whose half is round too.
fn round_up(micros: u64) -> u64 {
    let steps = (4..19).flat_map(|power| [1, 2, 4, 6, 8].map(|digit| digit * 10_u64.pow(power)));
    steps.into_iter().find(|step| *step >= micros).unwrap_or(u64::MAX)
}
