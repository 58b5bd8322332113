//! The lines of `run-log.jsonl`, and their order.

use std::borrow::Cow;
use std::iter::Enumerate;
use std::str::Lines;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fields::Fields;
use super::{Event, timestamp};
use crate::Invalid;
use crate::text::{MAX_MESSAGE_BYTES, Text, check_size};

/// Who writes an event down first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    /// The machine that has the run's folder.
    Folder = 0,
    /// A tower that an agent calls directly.
    Tower = 1,
}

/// An event's identity within its run, and its place in the order.
///
/// It is the time in microseconds, pushed past the event before if the clock says otherwise. A folder
/// gives even numbers and a tower odd ones, so the two can add to one run without asking each other.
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
#[serde(try_from = "i64")]
#[schemars(inline, with = "i64", description = "")]
pub struct Seq(i64);

impl Seq {
    /// The number of an event that `writer` adds after this one.
    pub fn next(self, writer: Writer, now: Timestamp) -> Self {
        Self(((self.0 + 2).max(now.as_microsecond()) & !1) | writer as i64)
    }

    /// Who gave this number.
    pub fn writer(self) -> Writer {
        if self.0 % 2 == 0 { Writer::Folder } else { Writer::Tower }
    }

    /// The number, for a database.
    pub fn get(self) -> i64 {
        self.0
    }
}

impl TryFrom<i64> for Seq {
    type Error = Invalid;

    fn try_from(number: i64) -> Result<Self, Invalid> {
        // Every JSON reader keeps these exact.
        if !(0..1 << 53).contains(&number) {
            return Err(Invalid(format!("{number} is not an event's number")));
        }
        Ok(Self(number))
    }
}

/// One valid line of a log, as it is stored and sent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Line {
    /// Its number.
    pub seq: Seq,
    /// Its JSON, without a newline.
    pub text: String,
}

impl Line {
    /// The line for an event that happens `now`.
    pub fn new(event: &Event, seq: Seq, now: Timestamp) -> Result<Self, Invalid> {
        #[derive(Serialize)]
        struct Stamped<'a> {
            t: String,
            #[serde(flatten)]
            event: &'a Event,
            seq: Seq,
        }
        let text = serde_json::to_string(&Stamped { t: timestamp(now), event, seq })
            .map_err(|error| Invalid(error.to_string()))?;
        check_size("an event", &text, MAX_MESSAGE_BYTES)?;
        Ok(Self { seq, text })
    }

    /// Reads a line that may come from another machine.
    pub fn read(&self) -> Result<Logged<'_>, Invalid> {
        if self.text.contains('\n') {
            return Err(Invalid("an event must be on one line".into()));
        }
        let logged = Logged::parse(&self.text, Seq::default()).map_err(Invalid)?;
        Ok(Logged { seq: self.seq, ..logged })
    }

    /// The text of a log that holds `lines`.
    pub fn join(lines: &[Self]) -> String {
        lines.iter().flat_map(|line| [&line.text, "\n"]).collect()
    }
}

/// An event as a log holds it.
#[derive(Debug, Clone)]
pub struct Logged<'a> {
    /// When it happened. Other tools' logs may hold any text here.
    pub t: Cow<'a, str>,
    /// Its number. A line that has none gets the next after the line before.
    pub seq: Seq,
    /// Whether the line itself holds the number.
    pub numbered: bool,
    /// What happened.
    pub event: Event,
    /// The line.
    pub text: &'a str,
}

impl<'a> Logged<'a> {
    /// Reads the line after the one numbered `previous`, or says what is wrong with it.
    pub fn parse(text: &'a str, previous: Seq) -> Result<Self, String> {
        let mut fields = Fields::parse(text).map_err(|error| match error.is_eof() {
            true => "the line is cut short".to_owned(),
            false => "the line is not a JSON object".to_owned(),
        })?;
        let (t, seq) = (fields.required::<Text<'_>>("t"), fields.optional("seq"));
        match (t, Event::take(&mut fields)) {
            (Some(Text(t)), Some(event)) if fields.faults.is_empty() => Ok(Self {
                t,
                numbered: seq.is_some(),
                seq: seq.unwrap_or(Seq((previous.0 + 2) & !1)),
                event,
                text,
            }),
            _ => Err(fields.faults.join("; ")),
        }
    }

    /// The line, to store or send.
    pub fn line(&self) -> Line {
        Line { seq: self.seq, text: self.text.to_owned() }
    }
}

/// A line that could not be read, and so is missing from the state.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Damage {
    /// The line, counted from 1.
    pub line: usize,
    /// What is wrong with it.
    pub reason: String,
}

/// A log's events, in the order of its lines. Blank lines are passed over, and bad ones noted.
#[derive(Debug)]
pub struct Log<'a> {
    lines: Enumerate<Lines<'a>>,
    previous: Seq,
    /// False once an event has come after a later one, as those fetched from a tower may.
    pub(super) in_order: bool,
    /// The first lines that could not be read.
    pub(super) damage: Vec<Damage>,
    pub(super) damaged_lines: usize,
}

impl<'a> Log<'a> {
    const MAX_DAMAGE_LISTED: usize = 20;

    /// Starts to read a log's text.
    pub fn new(text: &'a str) -> Self {
        let (lines, previous) = (text.lines().enumerate(), Seq::default());
        Self { lines, previous, in_order: true, damage: Vec::new(), damaged_lines: 0 }
    }

    /// The events, in the order in which they happened.
    pub fn sorted(self) -> Vec<Logged<'a>> {
        let mut events: Vec<_> = self.collect();
        events.sort_by_key(|logged| logged.seq);
        events
    }
}

impl<'a> Iterator for Log<'a> {
    type Item = Logged<'a>;

    fn next(&mut self) -> Option<Logged<'a>> {
        for (index, line) in &mut self.lines {
            let line = line.trim_ascii();
            if line.is_empty() {
                continue;
            }
            match Logged::parse(line, self.previous) {
                Ok(logged) => {
                    self.in_order &= self.previous <= logged.seq;
                    self.previous = logged.seq;
                    return Some(logged);
                }
                Err(reason) => {
                    self.damaged_lines += 1;
                    if self.damage.len() < Self::MAX_DAMAGE_LISTED {
                        self.damage.push(Damage { line: index + 1, reason });
                    }
                }
            }
        }
        None
    }
}
