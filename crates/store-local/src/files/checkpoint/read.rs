//! A checkpoint from a file's text. What the text shows outranks what the mark remembers.

use std::path::Path;

use autopilot_core::{
    Checkpoint, RecordId, Stamp, State, StateList, StoreError, StoreResult, time,
};
use jiff::Timestamp;
use serde_json::{Map, Value};

use super::layout::{Kind, LANE, Mark, Outline, Place, UPDATED, digest, is_current};
use crate::files::front_matter::FrontMatter;
use crate::files::markdown::{Document, Section, is_rule, label, unescape};
use crate::files::{mark, values};

/// A checkpoint as a file holds it.
#[derive(Debug, Clone)]
pub(in crate::files) struct Found {
    pub(in crate::files) checkpoint: Checkpoint,
    /// Whether a person or another tool wrote or changed its state.
    pub(in crate::files) edited: bool,
    /// The id and time of the save that it started from, if there was one.
    pub(super) saved: Option<(RecordId, Timestamp)>,
}

/// Reads `text`, which was last changed at `modified`. `None` means that it holds nothing that we know.
pub(super) fn read(
    kind: Kind,
    text: &str,
    path: &Path,
    modified: Timestamp,
) -> StoreResult<Option<Found>> {
    let damaged = |line, reason| StoreError::Damaged { path: path.to_owned(), line, reason };
    let document = Document::parse(text);
    if let Some(line) = document.conflict() {
        return Err(damaged(
            line,
            "git's conflict markers are still here: keep one side and delete the markers".into(),
        ));
    }
    let mark: Option<Mark> =
        mark::find(&document.lines, path)?.and_then(|(_, json)| serde_json::from_str(json).ok());
    let outline = Outline::of(&document);
    let front_matter = (kind == Kind::Hold).then(|| FrontMatter::parse(path, text)).transpose()?;
    let reader = Reader { kind, front_matter, outline: &outline, mark: mark.as_ref() };

    let others = match outline.other_state(&document.lines) {
        None => Map::new(),
        Some((_, block)) => serde_json::from_str(&document.lines[block.clone()].join("\n"))
            .map_err(|error| {
                let cause = error.to_string();
                let cause = cause.split(" at line ").next().unwrap_or_default();
                damaged(
                    block.start + error.line(),
                    format!("`Other State` must hold a JSON object: {cause}"),
                )
            })?,
    };
    let fields = reader.fields(others);
    if fields.is_empty() && mark.is_none() {
        return Ok(None);
    }
    let state = State::try_from(fields).map_err(|invalid| damaged(1, invalid.0))?;

    let (lane, written) = match kind {
        Kind::Transponder => (reader.labelled(LANE), reader.labelled(UPDATED)),
        Kind::Hold => (reader.in_front_matter("lane"), reader.in_front_matter("created")),
    };
    let lane = lane.and_then(|lane| lane.try_into().ok());
    let digest = digest(&state);
    let mut stamp =
        Stamp { id: digest, created_at: modified, execution_id: None, lane, author: None };
    let Some(mark) = mark else {
        stamp.id =
            RecordId::derive(format!("{digest} {}", written.as_deref().unwrap_or("")).as_bytes());
        let written = written.and_then(|text| values::time(&text)?.instant());
        stamp.created_at = written.map_or(modified, time::to_micros);
        let mut checkpoint = Checkpoint::new(stamp, state);
        let context = reader.labelled(&["context used"]).and_then(|text| values::tokens(&text));
        checkpoint.context_usage_pct =
            context.filter(|&percent| percent <= 100).map(|percent| percent as f64);
        return Ok(Some(Found { checkpoint, edited: true, saved: None }));
    };
    let edited = digest != mark.digest;
    (stamp.id, stamp.created_at) = match edited {
        // An edit is a checkpoint of its own, with an id that is the same in every clone.
        true => (
            RecordId::derive(format!("{digest} {}", mark.id).as_bytes()),
            modified.max(time::just_after(mark.at)),
        ),
        false => (mark.id, mark.at),
    };
    (stamp.author, stamp.execution_id) = (mark.by, mark.flight);
    let checkpoint = Checkpoint {
        stamp,
        state,
        name: mark.name,
        commit: mark.commit,
        context_usage_pct: mark.context,
        hold: false,
    };
    Ok(Some(Found { checkpoint, edited, saved: Some((mark.id, mark.at)) }))
}

/// The lines of a list's section that say something, for a section that has no bullets.
pub(super) fn prose<'a>(section: &Section<'_, 'a>) -> Vec<(usize, &'a str)> {
    let is_note = |line: &str| {
        line.starts_with(['|', '>', '_']) || (line.starts_with('*') && line.ends_with('*'))
    };
    let lines = section.lines().map(|(index, line)| (index, line.trim()));
    lines.filter(|(_, line)| !(values::is_blank(line) || is_rule(line) || is_note(line))).collect()
}

pub(super) fn text(value: &str) -> Option<String> {
    (!values::is_blank(value)).then(|| unescape(value).into_owned())
}

struct Reader<'r, 'd, 'a> {
    kind: Kind,
    front_matter: Option<FrontMatter<'a>>,
    outline: &'r Outline<'d, 'a>,
    mark: Option<&'r Mark>,
}

impl Reader<'_, '_, '_> {
    fn labelled(&self, labels: &[&str]) -> Option<String> {
        text(self.outline.spot(labels)?.value)
    }

    fn in_front_matter(&self, key: &str) -> Option<String> {
        text(&self.front_matter.as_ref()?.texts(key).join(", "))
    }

    fn items(&self, list: StateList) -> Vec<String> {
        let Some(section) = self.outline.list(list) else { return Vec::new() };
        let items = section.items();
        if items.is_empty() {
            return prose(section).into_iter().filter_map(|(_, line)| text(line)).collect();
        }
        let open = items.into_iter().filter(|item| is_current(list, item));
        open.filter_map(|item| text(&[&[item.text], item.more.as_slice()].concat().join("\n")))
            .collect()
    }

    fn value(&self, key: &str, text: String) -> Value {
        let is_json = self.mark.is_some_and(|mark| mark.json.iter().any(|json| json == key));
        is_json.then(|| serde_json::from_str(&text).ok()).flatten().unwrap_or(Value::String(text))
    }

    fn fields(&self, mut others: Map<String, Value>) -> Map<String, Value> {
        let keys = self.mark.map(|mark| mark.keys.as_slice()).unwrap_or_default();
        let was_saved = |key: &str| keys.iter().any(|saved| saved == key);
        let mut shown = Map::new();
        for slot in self.kind.slots() {
            let found = match slot.place {
                Place::Labelled(labels) => self.labelled(labels),
                Place::FrontMatter => self.in_front_matter(slot.key),
                Place::Prose => self.outline.section(&[&label(slot.caption)]).and_then(|section| {
                    let lines = section.lines().map(|(_, line)| line).filter(|line| !is_rule(line));
                    text(lines.collect::<Vec<_>>().join("\n").trim())
                }),
            };
            let left = self.mark.and_then(|mark| mark.left.get(slot.key));
            let found = found.filter(|text| Some(text) != left);
            let empty =
                || (was_saved(slot.key) && !others.contains_key(slot.key)).then(|| "".into());
            shown.extend(
                found
                    .map(|text| self.value(slot.key, text))
                    .or_else(empty)
                    .map(|value| (slot.key.into(), value)),
            );
        }
        for list in StateList::ALL {
            let key = list.key();
            let items: Vec<_> =
                self.items(list).into_iter().map(|item| self.value(key, item)).collect();
            if !items.is_empty() || (was_saved(key) && !others.contains_key(key)) {
                shown.insert(key.into(), items.into());
            }
        }
        others.retain(|key, _| !shown.contains_key(key));
        shown.extend(others);

        let mut fields: Map<_, _> =
            keys.iter().filter_map(|key| Some((key.clone(), shown.get_mut(key)?.take()))).collect();
        for (key, value) in shown {
            fields.entry(key).or_insert(value);
        }
        fields
    }
}
