//! Times as they are stored, typed and shown.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use crate::Invalid;
use crate::text::excerpt;

/// The length of a usage slot. Every time zone's days begin on a multiple of it.
pub const SLOT_SECONDS: i64 = 15 * 60;

/// The current time, to the microsecond, which is what every store keeps.
pub fn now() -> Timestamp {
    to_micros(Timestamp::now())
}

/// `time` without its nanoseconds.
pub fn to_micros(time: Timestamp) -> Timestamp {
    Timestamp::from_microsecond(time.as_microsecond()).unwrap_or(time)
}

/// The next time that a store can tell from `time`.
pub fn just_after(time: Timestamp) -> Timestamp {
    Timestamp::from_microsecond(time.as_microsecond() + 1).unwrap_or(time)
}

/// Whether `time` stands for "not known": a hand-written entry with no date is put at the start of 1970.
pub fn is_undated(time: Timestamp) -> bool {
    time.as_second() < 365 * 24 * 3600
}

/// The number of the usage slot that `time` falls in.
pub fn slot(time: Timestamp) -> i64 {
    time.as_second().div_euclid(SLOT_SECONDS)
}

/// Reads an instant, or a date with or without a time of day, which is taken to be in `zone`.
pub fn parse_time(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    text.parse().ok().or_else(|| zone.to_timestamp(text.parse::<DateTime>().ok()?).ok())
}

/// Reads a `--since` value: what [`parse_time`] reads, `today`, `yesterday`, or an age such as `7d`.
pub fn parse_since(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, Invalid> {
    let now = now.to_zoned_datetime(zone.clone());
    let text = text.trim();
    let time = match text.to_ascii_lowercase().as_str() {
        "today" => now.start_of_day().ok().map(|day| day.timestamp()),
        "yesterday" => {
            now.yesterday().and_then(|day| day.start_of_day()).ok().map(|day| day.timestamp())
        }
        age => parse_time(text, zone)
            .or_else(|| Some(now.checked_sub(age.parse::<Span>().ok()?.abs()).ok()?.timestamp())),
    };
    time.ok_or_else(|| {
        Invalid(format!(
            "`{}` is not a time: give a date (2026-03-10), an instant (2026-03-10T09:00:00Z), `today`, or an age (90m, 12h, 7d)",
            excerpt(text)
        ))
    })
}

/// Reads a time zone as [`zone_name`] writes it: an IANA name, or an offset such as `+05:30`.
pub fn parse_zone(name: &str) -> Result<TimeZone, Invalid> {
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).map_err(|_| {
        Invalid(format!(
            "`{}` is not a time zone: give one like Europe/Paris or +05:30",
            excerpt(name)
        ))
    })
}

/// A name for `zone` that another machine can read.
pub fn zone_name(zone: &TimeZone) -> String {
    jiff::fmt::temporal::DateTimePrinter::new()
        .time_zone_to_string(zone)
        .unwrap_or_else(|_| now().to_zoned_datetime(zone.clone()).strftime("%:z").to_string())
}

/// `time` as people read it, to the second, in `zone`.
pub fn display(time: Timestamp, zone: &TimeZone) -> String {
    zone.to_datetime(time).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn since_is_read_in_the_callers_zone() {
        let zone = parse_zone("-06:00").unwrap();
        let now = "2026-03-10T03:30:00Z".parse().unwrap();
        let since = |text| parse_since(text, now, &zone).map(|time| time.to_string());
        assert_eq!(since("2026-03-10").unwrap(), "2026-03-10T06:00:00Z");
        assert_eq!(since("2026-03-10 01:00").unwrap(), "2026-03-10T07:00:00Z");
        assert_eq!(since("Today").unwrap(), "2026-03-09T06:00:00Z");
        assert_eq!(since("2d").unwrap(), "2026-03-08T03:30:00Z");
        assert!(since("03/10/2026").is_err());
    }
}
