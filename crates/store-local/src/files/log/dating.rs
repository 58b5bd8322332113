//! Times and ids for entries that others wrote, which may have neither.

use std::collections::HashMap;

use autopilot_core::{RecordId, Stamp, time};
use jiff::{SignedDuration, Timestamp};

use crate::files::values::When;

/// Follows the times in a log, top to bottom.
///
/// An id depends only on the entry's text and on the last full date above it as it was written. So it is
/// the same in every clone and time zone, and wherever reading began.
#[derive(Debug, Default)]
pub(super) struct Dating {
    date: Option<When>,
    /// The time in force. Before any date it is 1970, which stands for "undated".
    now: Timestamp,
    /// How often each text has come since `date`, so that two equal entries stay two.
    repeats: HashMap<String, u32>,
    count: i64,
}

impl Dating {
    pub(super) fn after(time: Option<Timestamp>) -> Self {
        Self { date: time.map(When::Exact), now: time.unwrap_or_default(), ..Self::default() }
    }

    pub(super) fn has_date(&self) -> bool {
        self.date.is_some()
    }

    pub(super) fn see(&mut self, when: When) {
        let When::Clock(clock) = when else {
            if self.date != Some(when) {
                let now = time::to_micros(when.instant().unwrap_or(self.now));
                *self = Self { date: Some(when), now, ..Self::default() };
            }
            return;
        };
        let zone = crate::zone::local();
        let before = zone.to_datetime(self.now);
        let is_past_midnight = before.time().duration_since(clock) > SignedDuration::from_hours(12);
        let day =
            if is_past_midnight { before.date().tomorrow().ok() } else { Some(before.date()) };
        self.now =
            day.and_then(|day| zone.to_timestamp(day.to_datetime(clock)).ok()).unwrap_or(self.now);
    }

    /// The stamp of the next entry, which starts with `text`.
    pub(super) fn stamp(&mut self, text: &str) -> Stamp {
        let repeat =
            self.repeats.entry(text.to_owned()).and_modify(|count| *count += 1).or_default();
        let date = match self.date {
            Some(When::Exact(instant)) => instant.to_string(),
            Some(When::Local(local)) => local.to_string(),
            Some(When::Clock(_)) | None => String::new(),
        };
        let id = RecordId::derive(format!("{date} {repeat} {text}").as_bytes());
        // A microsecond each keeps entries of one time in the order of the file.
        let created_at =
            self.now.checked_add(SignedDuration::from_micros(self.count)).unwrap_or(self.now);
        self.count += 1;
        Stamp { id, created_at, execution_id: None, lane: None, author: None }
    }
}
