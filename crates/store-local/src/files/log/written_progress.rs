//! The entries in `progress.md` that people and other tools wrote.

use autopilot_core::{Entry, EntryKind, Status};
use jiff::Timestamp;

use super::dating::Dating;
use super::{is_torn, progress};
use crate::files::markdown::{self, Fence, Item, heading, is_rule, label};
use crate::files::values::{When, leading_time};

/// The full date that `line` opens an entry with, if it does.
pub(super) fn opening_date(line: &str) -> Option<When> {
    if line.starts_with(char::is_whitespace) || is_torn(line) {
        return None;
    }
    let text = heading(line).map(|(_, title)| title).or(Item::parse(0, line).map(|item| item.text));
    let (when, _) = leading_time(text.unwrap_or(line))?;
    (!matches!(when, When::Clock(_))).then_some(when)
}

/// What an undated line is, where we are.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// Not an entry: we are among notes.
    Notes,
    /// An entry if it is a bullet.
    List,
    /// An entry, or a detail of the one above: we are under an entry's heading.
    Heading,
}

/// Adds the entries in `text`, which comes after a line of ours with the time `after`.
pub(super) fn read(text: &str, after: Option<Timestamp>, entries: &mut Vec<Entry>) {
    let mut dating = Dating::after(after);
    let mut scope = if after.is_some() { Scope::List } else { Scope::Notes };
    let mut fence = Fence::default();
    // Whether the last entry may take more lines, and if so whether it was a bullet.
    let mut open: Option<bool> = None;
    for line in markdown::lines(text).into_iter().map(str::trim_end).filter(|line| !line.is_empty())
    {
        let item = Item::parse(0, line);
        let bare = item.as_ref().map_or(line.trim_start(), |item| item.text);
        let is_fenced = fence.holds(line);
        let is_indented = line.starts_with(char::is_whitespace);
        let start = if line.starts_with("<!--") {
            continue;
        } else if is_fenced || (is_indented && open.is_some()) {
            None
        } else if is_torn(line)
            || is_rule(line)
            || line.starts_with("<<<<<<<")
            || line.starts_with(">>>>>>>")
        {
            open = None;
            continue;
        } else if let Some((level, title)) = heading(line) {
            open = None;
            let dated = leading_time(title);
            scope = if dated.is_some() || level > 2 { Scope::Heading } else { Scope::Notes };
            dated.iter().for_each(|(when, _)| dating.see(*when));
            let is_placeholder = title.starts_with('[') && title.ends_with(']');
            dated.map(|(_, rest)| rest).or((level > 2 && !is_placeholder).then_some(title))
        } else if let Some((when, rest)) = leading_time(bare) {
            dating.see(when);
            scope = if rest.is_empty() { Scope::Heading } else { Scope::List };
            open = None;
            Some(rest)
        } else {
            let is_detail = match item {
                Some(_) => open == Some(false),
                None => {
                    open.is_some() && bare.starts_with(['*', '|']) && task_progress(bare).is_none()
                }
            };
            match scope {
                Scope::Heading => (!is_detail).then_some(bare),
                Scope::List if item.is_some() && dating.has_date() => Some(bare),
                _ => continue,
            }
        };
        match (start, entries.last_mut()) {
            (Some(""), _) => {}
            (Some(first), _) => {
                let (kind, message) =
                    task_progress(first).unwrap_or_else(|| progress::parse_body(first));
                let message = message.replace("**", "");
                entries.push(Entry { stamp: dating.stamp(first), kind, message });
                open = Some(item.is_some());
            }
            (None, Some(entry)) if open.is_some() => {
                entry.message.push('\n');
                entry.message.push_str(&line.replace("**", ""));
            }
            (None, _) => {}
        }
    }
}

/// Reads `✅ **Task 002.1 Complete** - Name` and `✅ 002.2 | Name | $0.05`.
fn task_progress(line: &str) -> Option<(EntryKind, String)> {
    let by_icon = match line.chars().next()? {
        '✅' => Some(Status::Completed),
        '❌' => Some(Status::Failed),
        '🔄' => Some(Status::InProgress),
        '⏳' => Some(Status::Pending),
        '⏭' => Some(Status::Skipped),
        _ => None,
    };
    let line = line.trim_start_matches(|c: char| !c.is_alphanumeric());
    let named =
        line.split_once(char::is_whitespace).filter(|(word, _)| word.eq_ignore_ascii_case("task"));
    let line = named.map_or(line, |(_, rest)| rest.trim_start());
    let (task, rest) = line.split_once([' ', '\u{a0}', '*', ':']).unwrap_or((line, ""));
    let (phase, _) = task.split_once('.')?;
    let (word, after) = rest.split_once(['-', '–', '—', '|', ':']).unwrap_or((rest, ""));
    let by_word = match label(word).as_str() {
        "complete" | "done" => Some(Status::Completed),
        "started" => Some(Status::InProgress),
        "blocked" => Some(Status::Failed),
        word => word.parse().ok(),
    };
    // `✅ 3.5 seconds saved` names no task.
    let is_task = named.is_some()
        || (phase.bytes().all(|byte| byte.is_ascii_digit()) && rest.starts_with('|'));
    let status = by_word.or(by_icon).filter(|_| is_task)?;
    let message =
        if by_word.is_some() { after } else { rest.trim_start_matches(['*', ' ', '|', '-']) };
    Some((
        EntryKind::Progress { phase: phase.into(), task: task.into(), status },
        message.trim().into(),
    ))
}
