//! The many spellings of money, token counts and times.

use autopilot_core::{Money, TokenCount};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;

use super::markdown::plain;

/// Whether `text` says "no value": `-`, `—`, `None`, `N/A` or nothing.
pub(crate) fn is_blank(text: &str) -> bool {
    let word = plain(text).trim_matches(['(', ')', '.']);
    ["", "-", "–", "—", "none", "none yet", "n/a"]
        .iter()
        .any(|blank| blank.eq_ignore_ascii_case(word))
}

/// The number that `text` starts with, and the rest. Signs of an estimate or a change are passed over.
fn number(text: &str) -> Option<(String, &str)> {
    let text = plain(text).trim_start_matches(['~', '+', '≈', ' ']);
    let text = text.strip_prefix("USD").or(text.strip_prefix("US")).unwrap_or(text);
    let mut rest = text.trim_start_matches(['$', ' ', '\u{a0}']);
    let mut digits = String::new();
    loop {
        let after = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.' || c == ',');
        digits.push_str(rest.strip_suffix(after)?);
        // A space, an apostrophe or an underscore may part thousands.
        let group = after.strip_prefix([' ', '\u{a0}', '\u{202f}', '\'', '’', '_']);
        match group.filter(|group| group.bytes().take_while(u8::is_ascii_digit).count() == 3) {
            Some(group) if !digits.is_empty() => rest = group,
            _ => return Some((digits.trim_end_matches(['.', ',']).to_owned(), after)),
        }
    }
}

/// Reads `$0.32`, `~$0.04`, `+$0.08`, `**$0.38**` or `$0.12 avg`.
pub(crate) fn money(text: &str) -> Option<Money> {
    // What we write ourselves needs no search for the number.
    match text.strip_prefix('$') {
        Some(digits)
            if digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
                && let Ok(money) = digits.parse() =>
        {
            Some(money)
        }
        _ => number(text)?.0.parse().ok(),
    }
}

/// Reads `245,382`, `45K`, `~1.5K tokens` or `1.2M`.
pub(crate) fn tokens(text: &str) -> Option<u64> {
    if let Some(TokenCount(count)) = TokenCount::whole(text) {
        return Some(count);
    }
    let (digits, rest) = number(text)?;
    let unit = rest.trim_start().split(|c: char| !c.is_alphabetic()).next().unwrap_or("");
    let scale = if matches!(unit, "k" | "K" | "m" | "M") { unit } else { "" };
    (digits + scale).parse().ok().map(|TokenCount(count)| count)
}

/// A time as it was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    /// With its offset from UTC.
    Exact(Timestamp),
    /// A date, perhaps with a time of day, in the writer's zone.
    Local(DateTime),
    /// A time of day alone.
    Clock(Time),
}

impl When {
    /// The instant, taking a local time to be in this machine's zone. A time of day alone has none.
    pub(crate) fn instant(self) -> Option<Timestamp> {
        match self {
            Self::Exact(instant) => Some(instant),
            Self::Local(local) => crate::zone::local().to_timestamp(local).ok(),
            Self::Clock(_) => None,
        }
    }
}

/// Reads a time and nothing else. A date such as `01/02/2026`, which may be two days, is not read.
pub(crate) fn time(text: &str) -> Option<When> {
    let text = plain(text).trim_matches(['[', ']', '(', ')', ':', ',', '`', '*']);
    if text.len() < 4 || !text.contains([':', '-', '/', '.', ' ']) {
        return None;
    }
    if let Ok(instant) = text.parse() {
        return Some(When::Exact(instant));
    }
    if let Some(local) = text.strip_suffix("UTC").or(text.strip_suffix("GMT")) {
        let local = date_and_time(local.trim_end())?;
        return TimeZone::UTC.to_timestamp(local).ok().map(When::Exact);
    }
    date_and_time(text).map(When::Local).or_else(|| clock(text).map(When::Clock))
}

fn clock(text: &str) -> Option<Time> {
    let forms = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
    text.contains(':').then(|| forms.iter().find_map(|form| Time::strptime(form, text).ok()))?
}

fn date_and_time(text: &str) -> Option<DateTime> {
    if let Ok(local) = text.parse() {
        return Some(local);
    }
    let day_length =
        text.split_once(':').map_or(Some(text.len()), |(start, _)| start.rfind(' '))?;
    let (day, time) = text.split_at_checked(day_length)?;
    let time = if time.is_empty() { Time::midnight() } else { clock(time.trim())? };
    let day = day.replace(['/', '.', '-', ','], " ");
    let forms =
        ["%Y %m %d", "%b %d %Y", "%B %d %Y", "%d %b %Y", "%d %B %Y", "%d %m %Y", "%m %d %Y"];
    let mut readings = forms
        .iter()
        .filter_map(|form| Date::strptime(form, day.trim()).ok())
        .filter(|day| day.year() > 1970);
    let date = readings.next()?;
    readings.all(|other| other == date).then(|| date.to_datetime(time))
}

fn is_month(word: &str) -> bool {
    const MONTHS: [&str; 12] =
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let start = word.trim_start_matches(['[', '(', '`', '*']).get(..3);
    start.is_some_and(|start| MONTHS.iter().any(|month| month.eq_ignore_ascii_case(start)))
}

/// The time that `text` starts with, and what follows it.
pub(crate) fn leading_time(text: &str) -> Option<(When, &str)> {
    let text = text.trim();
    // Most lines start with no time, and this spares them the attempts below.
    let first = text.trim_start_matches(['[', '(', '`', '*', '_']).split([' ', '\t']).next()?;
    let is_numeric = first.starts_with(|c: char| c.is_ascii_digit());
    let has_month = text.split(' ').take(2).any(is_month);
    if !(has_month
        || (is_numeric && (first.contains([':', '-', '/']) || first.matches('.').count() == 2)))
    {
        return None;
    }
    let ends = text.match_indices([' ', '\t', '|']).map(|(end, _)| end).chain([text.len()]);
    let ends: Vec<_> = ends.take(6).filter(|&end| end <= 48).collect();
    ends.into_iter().rev().find_map(|end| {
        let (start, rest) = text.split_at_checked(end)?;
        let when = time(start).filter(|_| !start.ends_with(['-', '|', ' ']))?;
        Some((when, rest.trim_start_matches([' ', '\t', '|', '-', '–', '—', ':'])))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_in_every_spelling() {
        let micros = |text| money(text).map(Money::micros);
        for text in ["$0.38", "~$0.38", "+$0.38", "**$0.38**", "$0.38 avg", "0.38 USD"] {
            assert_eq!(micros(text), Some(380_000), "{text}");
        }
        assert_eq!(tokens("9,820,022,395"), Some(9_820_022_395));
        for text in ["1,500", "1500", "1 500", "~1.5K tokens", "+1,500 input", "0.0015M"] {
            assert_eq!(tokens(text), Some(1500), "{text}");
        }
        assert_eq!(
            (micros("**-**"), micros("$0,38"), tokens("1.234"), tokens("-5")),
            (None, None, None, None)
        );
    }

    #[test]
    fn times_are_read_unless_they_are_ambiguous() {
        let local = Some(When::Local("2026-01-29T14:30".parse().unwrap()));
        for text in [
            "[2026-01-29 14:30:00]",
            "2026/01/29 14:30",
            "Jan 29, 2026 2:30 PM",
            "29.01.2026 14:30",
        ] {
            assert_eq!(time(text), local, "{text}");
        }
        assert_eq!(time("01/02/2026"), None);
        assert_eq!(leading_time("2026-01-29 14:30 | 3 tests"), local.map(|when| (when, "3 tests")));
        assert_eq!(leading_time("002.2 | NoteStore"), None);
    }
}
