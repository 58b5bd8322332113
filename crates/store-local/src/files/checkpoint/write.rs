//! A checkpoint as text. `TRANSPONDER.md` is changed line by line, so all else in it stays.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use autopilot_core::text::MAX_NAME_BYTES;
use autopilot_core::{Checkpoint, Lane, StateList};
use serde_json::{Map, Value};

use super::layout::{Kind, LANE, Mark, Outline, Place, Slot, Spot, UPDATED, digest, is_current};
use super::read::{self, prose};
use crate::files::mark;
use crate::files::markdown::{Document, Section, escape, unescape};

/// What a new `TRANSPONDER.md` starts from.
pub(super) const SKELETON: &str = "# Project State

**Updated:** -

## Current Position

| Field | Value |
|-------|-------|
| Phase | - |
| Task | - |

## Accumulated Context

### Recent Decisions
- None

### Pending Todos
- None

### Blockers
- None

## Session Continuity

| Field | Value |
|-------|-------|
| Next action | - |
";

/// The status that other tools expect of a `holding-pattern.md`.
const PAUSED: &str = "in_progress";

/// A state, sorted into what has a place in the file and what goes under `Other State`.
struct Parts {
    texts: Vec<(Slot, Option<String>)>,
    lists: Vec<(StateList, Vec<String>)>,
    others: Vec<String>,
    mark: String,
}

impl Parts {
    /// `standing` tells what the file will show in a slot that the state has no value for.
    fn of(kind: Kind, checkpoint: &Checkpoint, standing: impl Fn(&Slot) -> Option<String>) -> Self {
        let fields = checkpoint.state.fields();
        let (mut placed, mut json) = (Vec::new(), Vec::new());
        let mut show = |key: &'static str, values: &[Value], is_plain: fn(&str) -> bool| {
            placed.push(key);
            let plain = values
                .iter()
                .map(|value| value.as_str().filter(|text| is_plain(text)).map(str::to_owned));
            plain.collect::<Option<Vec<_>>>().unwrap_or_else(|| {
                json.push(key.to_owned());
                values.iter().map(Value::to_string).collect()
            })
        };
        let (mut texts, mut left) = (Vec::new(), BTreeMap::new());
        for slot in kind.slots() {
            // YAML has limits of its own, so a long value goes under `Other State`.
            let fits = |value: &&Value| {
                !matches!(slot.place, Place::FrontMatter)
                    || value.to_string().len() <= MAX_NAME_BYTES
            };
            let value = fields.get(slot.key).filter(fits);
            let text =
                value.and_then(|value| show(slot.key, std::slice::from_ref(value), |_| true).pop());
            if text.is_some() || slot.is_core() {
                texts.push((*slot, text.filter(|text| !text.is_empty())));
            } else {
                left.extend(standing(slot).map(|text| (slot.key.to_owned(), text)));
            }
        }
        let lists = StateList::ALL.map(|list| {
            let items = fields.get(list.key()).and_then(Value::as_array);
            (
                list,
                items
                    .map(|items| show(list.key(), items, |text| !text.is_empty()))
                    .unwrap_or_default(),
            )
        });
        let others = fields.iter().filter(|(key, _)| !placed.contains(&key.as_str()));
        let others = others.map(|(key, value)| (key.clone(), value.clone())).collect();
        let mark = mark::file_mark(&Mark {
            version: mark::VERSION,
            id: checkpoint.stamp.id,
            at: checkpoint.stamp.created_at,
            by: checkpoint.stamp.author.clone(),
            flight: checkpoint.stamp.execution_id,
            name: checkpoint.name.clone(),
            commit: checkpoint.commit.clone(),
            context: checkpoint.context_usage_pct,
            keys: fields.keys().cloned().collect(),
            json,
            left,
            digest: digest(&checkpoint.state),
        });
        Self { texts, lists: lists.into(), others: json_lines(others), mark }
    }

    fn other_state(&self) -> Option<String> {
        (!self.others.is_empty())
            .then(|| format!("## Other State\n\n```json\n{}\n```", self.others.join("\n")))
    }
}

fn json_lines(fields: Map<String, Value>) -> Vec<String> {
    if fields.is_empty() {
        return Vec::new();
    }
    let value = Value::Object(fields);
    let compact = value.to_string();
    // Indenting a large, deep value could make it a hundred times larger.
    let json = if compact.len() > 32 * 1024 { compact } else { format!("{value:#}") };
    json.lines().map(str::to_owned).collect()
}

fn bullets(list: StateList, items: &[String]) -> Vec<String> {
    let bullet = if list == StateList::Todos { "- [ ]" } else { "-" };
    match items {
        [] => vec!["- None".into()],
        _ => items.iter().map(|item| format!("{bullet} {}", escape(item))).collect(),
    }
}

fn shown(text: Option<&str>) -> String {
    text.map_or("-".into(), escape)
}

/// `text` as a value in the front matter. YAML reads JSON's strings.
fn quoted(text: &str) -> Value {
    escape(text).into()
}

fn updated(checkpoint: &Checkpoint) -> String {
    format!("{:.0}", checkpoint.stamp.created_at)
}

/// A whole `holding-pattern.md`.
pub(super) fn hold(checkpoint: &Checkpoint) -> String {
    let parts =
        Parts::of(Kind::Hold, checkpoint, |slot| (slot.key == "status").then(|| PAUSED.into()));
    let mut front = vec!["---".to_owned()];
    let mut blocks = Vec::new();
    for (list, items) in &parts.lists {
        blocks.push(format!(
            "## {}\n{}",
            Kind::Hold.heading(*list),
            bullets(*list, items).join("\n")
        ));
    }
    for (slot, text) in &parts.texts {
        match slot.place {
            Place::FrontMatter => {
                front.push(format!("{}: {}", slot.key, quoted(text.as_deref().unwrap_or(""))))
            }
            _ => blocks.push(format!(
                "## {}\n{}",
                slot.caption,
                text.as_deref().map_or("None".into(), escape)
            )),
        }
    }
    if !checkpoint.state.fields().contains_key("status") {
        front.push(format!("status: {PAUSED}"));
    }
    front.extend(
        checkpoint.stamp.lane.iter().map(|lane| format!("lane: {}", quoted(lane.as_str()))),
    );
    front.push(format!("created: {}\n---", updated(checkpoint)));
    blocks.extend(parts.other_state());
    format!("{}\n\n{}\n\n{}\n", front.join("\n"), blocks.join("\n\n"), parts.mark)
}

/// Changes to a document, made all at once so that its line numbers hold until then.
#[derive(Default)]
struct Edits {
    changes: Vec<(Range<usize>, Vec<String>)>,
    /// Values that the document has no place for, nor anything to put them beside.
    homeless: Vec<String>,
    /// Sections for the end of the document.
    sections: Vec<String>,
}

impl Edits {
    /// Puts a value in its `spot`, or else on a new line in the manner of its `neighbour`.
    fn set(
        &mut self,
        spot: Option<&Spot>,
        neighbour: Option<&Spot>,
        caption: &str,
        text: Option<&str>,
    ) {
        let value = shown(text);
        match (spot, neighbour) {
            (Some(Spot { line, lead, trail, .. }), _) => {
                self.changes.push((*line..line + 1, vec![format!("{lead} {value}{trail}")]));
            }
            (None, _) if text.is_none() => {}
            (None, Some(Spot { line, lead, .. })) => {
                let new = match lead.trim_start().get(..2) {
                    Some("| ") => format!("| {caption} | {value} |"),
                    Some(bullet @ ("- " | "* ")) => format!("{bullet}**{caption}:** {value}"),
                    _ => format!("**{caption}:** {value}"),
                };
                self.changes.push((line + 1..line + 1, vec![new]));
            }
            (None, None) => self.homeless.push(format!("- **{caption}:** {value}")),
        }
    }

    /// Replaces a list's current items. Those that are over stay, and so does prose that isn't one of the new items.
    fn set_list(&mut self, section: &Section, list: StateList, items: &[String]) {
        let listed = section.items();
        let mut old: Vec<_> = listed
            .iter()
            .filter(|item| is_current(list, item))
            .map(|item| item.lines.clone())
            .collect();
        if listed.is_empty() {
            let is_item = |line: &str| items.iter().any(|item| *item == unescape(line));
            old.extend(
                prose(section)
                    .into_iter()
                    .filter(|(_, line)| is_item(line))
                    .map(|(line, _)| line..line + 1),
            );
        }
        let start = old.first().map_or(section.body.start, |first| first.start);
        self.changes.push((start..start, bullets(list, items)));
        self.changes.extend(old.into_iter().map(|lines| (lines, Vec::new())));
    }

    fn apply(mut self, lines: &[&str]) -> String {
        self.changes.sort_by_key(|(lines, _)| (lines.start, lines.end));
        let (mut kept, mut next) = (Vec::new(), 0);
        for (replaced, new) in &self.changes {
            kept.extend(lines.get(next..replaced.start).unwrap_or_default());
            kept.extend(new.iter().map(String::as_str));
            next = next.max(replaced.end);
        }
        kept.extend(lines.get(next..).unwrap_or_default());
        let mut text = kept.join("\n");
        text.truncate(text.trim_end_matches('\n').len());
        let position = (!self.homeless.is_empty())
            .then(|| format!("## Current Position\n\n{}", self.homeless.join("\n")));
        position.iter().chain(&self.sections).fold(text, |text, section| text + "\n\n" + section)
            + "\n"
    }
}

/// `old`, the text of a `TRANSPONDER.md`, with `checkpoint` in place of the one that it held.
pub(super) fn transponder(old: &str, checkpoint: &Checkpoint) -> String {
    let document = Document::parse(old);
    let outline = Outline::of(&document);
    let parts = Parts::of(Kind::Transponder, checkpoint, |slot| match slot.place {
        Place::Labelled(labels) => read::text(outline.spot(labels)?.value),
        Place::FrontMatter | Place::Prose => None,
    });
    let mut edits = Edits::default();

    let (time, phase) = (outline.spot(UPDATED), outline.spot(&["phase", "current phase"]));
    edits.set(time, phase, "Updated", Some(&updated(checkpoint)));
    edits.set(
        outline.spot(LANE),
        time.or(phase),
        "Lane",
        checkpoint.stamp.lane.as_ref().map(Lane::as_str),
    );
    for (slot, text) in &parts.texts {
        if let Place::Labelled(labels) = slot.place {
            edits.set(outline.spot(labels), phase, slot.caption, text.as_deref());
        }
    }
    for (list, items) in &parts.lists {
        match outline.list(*list) {
            Some(section) => edits.set_list(section, *list, items),
            None if items.is_empty() => {}
            None => {
                let heading = Kind::Transponder.heading(*list);
                edits.sections.push(format!("## {heading}\n{}", bullets(*list, items).join("\n")));
            }
        }
    }
    // A removed line takes the blank one before it along, or each save would leave one more behind.
    let with_gap =
        |line: usize| line - usize::from(line > 0 && document.lines[line - 1].is_empty());
    match outline.other_state(&document.lines) {
        Some((heading, block)) if parts.others.is_empty() => {
            edits.changes.push((with_gap(heading)..heading + 1, Vec::new()));
            edits.changes.push((with_gap(block.start - 1)..block.end + 1, Vec::new()));
        }
        Some((_, block)) => edits.changes.push((block, parts.others.clone())),
        None => edits.sections.extend(parts.other_state()),
    }
    if let Ok(Some((line, _))) = mark::find(&document.lines, Path::new("")) {
        edits.changes.push((with_gap(line)..line + 1, Vec::new()));
    }
    edits.sections.push(parts.mark);
    let text = edits.apply(&document.lines);
    if old.contains("\r\n") { text.replace('\n', "\r\n") } else { text }
}
