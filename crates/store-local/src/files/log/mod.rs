//! The two logs, `progress.md` and `token-usage.md`.
//!
//! We write each record as one line, so git's union merge can't mix two records, and the comment that
//! ends the line shows that it is whole. Between our lines may stand anything that others wrote.

mod append;
mod blocks;
mod dating;
mod index;
pub(super) mod progress;
pub(super) mod seen;
mod sieve;
pub(super) mod summaries;
pub(super) mod token_usage;
mod written_costs;
mod written_progress;

use std::borrow::Cow;

use autopilot_core::text::Text;
use autopilot_core::{ExecutionId, RecordId, Stamp};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::mark;

/// The shape of the start of our lines, with `0` for any digit.
const LEAD: &str = "- `0000-00-00T00:00:00.000000Z`";

#[derive(Serialize, Deserialize)]
struct LineMark<'a> {
    id: RecordId,
    #[serde(borrow, default, skip_serializing_if = "Option::is_none")]
    lane: Option<Text<'a>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    by: Option<Text<'a>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    flight: Option<ExecutionId>,
}

/// One record's line. `body` is escaped already.
fn line(stamp: &Stamp, body: &str) -> String {
    let mark = LineMark {
        id: stamp.id,
        lane: stamp.lane.as_ref().map(|lane| Text(Cow::Borrowed(lane.as_str()))),
        by: stamp.author.as_deref().map(|author| Text(Cow::Borrowed(author))),
        flight: stamp.execution_id,
    };
    format!("- `{:.6}` {body} <!-- {} -->\n", stamp.created_at, mark::json(&mark))
}

/// One of our lines. Most that are read are not wanted whole, so nothing is copied yet.
struct Own<'a> {
    at: Timestamp,
    /// Whether `at` is the same for a reader in any zone. An edit may have left it without one.
    is_absolute: bool,
    body: &'a str,
    mark: LineMark<'a>,
}

impl Own<'_> {
    fn stamp(self) -> Stamp {
        let LineMark { id, lane, by, flight } = self.mark;
        Stamp {
            id,
            created_at: self.at,
            execution_id: flight,
            lane: lane.and_then(|Text(lane)| lane.into_owned().try_into().ok()),
            author: by.map(|Text(author)| author.into_owned()),
        }
    }
}

fn parse_line(line: &str) -> Option<Own<'_>> {
    let line = line
        .trim()
        .strip_prefix(['-', '*'])?
        .trim_start()
        .strip_prefix('`')?
        .strip_suffix("-->")?;
    let (time, rest) = line.split_at_checked(memchr::memchr(b'`', line.as_bytes())?)?;
    let (body, mark) = rest.split_at_checked(memchr::memrchr(b'<', rest.as_bytes())?)?;
    let absolute = time.parse().ok();
    Some(Own {
        mark: serde_json::from_str(mark.strip_prefix("<!--")?).ok()?,
        at: absolute.or_else(|| super::values::time(time)?.instant())?,
        is_absolute: absolute.is_some(),
        body: body.strip_prefix('`')?.trim(),
    })
}

/// Whether `line`, which is not a whole line of ours, is the start of one.
fn is_torn(line: &str) -> bool {
    let fits = |(byte, shape): (u8, u8)| byte == shape || (shape == b'0' && byte.is_ascii_digit());
    line.bytes().zip(LEAD.bytes()).all(fits)
}

/// A stretch of a log.
enum Piece<'a> {
    Own(Own<'a>),
    /// What others wrote, with the time of our line before it.
    Written(&'a str, Option<Timestamp>),
}

/// Hands over each piece of `text` in order, with the number of lines before it. Gives how many lines end in it.
fn scan<'a>(text: &'a str, mut visit: impl FnMut(usize, Piece<'a>)) -> usize {
    let (mut offset, mut gap, mut last, mut ended) = (0, (0, 0), None, 0);
    let flush =
        |(start, before): (usize, usize), end, last, visit: &mut dyn FnMut(usize, Piece<'a>)| {
            if let Some(written) = text.get(start..end).filter(|text| !text.trim().is_empty()) {
                visit(before, Piece::Written(written, last));
            }
        };
    let is_end = |&at: &usize| !text.as_bytes()[at..].starts_with(b"\r\n");
    let ends = memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).filter(is_end).map(|at| at + 1);
    for (index, end) in ends.chain([text.len()]).enumerate() {
        let line = text.get(offset..end).unwrap_or_default();
        if let Some(own) = parse_line(line) {
            flush(gap, offset, last, &mut visit);
            (gap, last) = ((end, index + 1), Some(own.at));
            visit(index, Piece::Own(own));
        }
        (offset, ended) = (end, index);
    }
    flush(gap, offset, last, &mut visit);
    ended
}

#[cfg(test)]
mod tests;
