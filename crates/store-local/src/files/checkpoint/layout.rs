//! Where each part of a checkpoint stands in its file. The reader and the writer both go by this.

use std::collections::BTreeMap;
use std::ops::Range;

use autopilot_core::{ExecutionId, RecordId, State, StateList};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::files::markdown::{Document, Item, Section, label};

/// The two files that hold a checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Transponder,
    Hold,
}

/// Where a value stands.
#[derive(Debug, Clone, Copy)]
pub(super) enum Place {
    /// In a table row or a field that has one of these labels.
    Labelled(&'static [&'static str]),
    /// In the front matter, under the key itself.
    FrontMatter,
    /// Under a heading of its own.
    Prose,
}

/// A key of the state whose value is one text.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slot {
    pub(super) key: &'static str,
    pub(super) caption: &'static str,
    pub(super) place: Place,
}

impl Slot {
    /// Whether every save sets it. The others stay as they are when a saved state lacks them.
    pub(super) fn is_core(&self) -> bool {
        matches!(self.key, "phase" | "task" | "next")
    }
}

const fn slot(key: &'static str, caption: &'static str, place: Place) -> Slot {
    Slot { key, caption, place }
}

const TRANSPONDER: [Slot; 7] = [
    slot("phase", "Phase", Place::Labelled(&["phase", "current phase"])),
    slot("task", "Task", Place::Labelled(&["task", "current task", "next task"])),
    slot("plan", "Plan", Place::Labelled(&["plan"])),
    slot("status", "Status", Place::Labelled(&["status"])),
    slot("last_task_completed", "Last Task Completed", Place::Labelled(&["last task completed"])),
    slot("stopped_at", "Stopped at", Place::Labelled(&["stopped at"])),
    slot("next", "Next action", Place::Labelled(&["next action", "next step", "next"])),
];

const HOLD: [Slot; 9] = [
    slot("phase", "", Place::FrontMatter),
    slot("plan", "", Place::FrontMatter),
    slot("task", "", Place::FrontMatter),
    slot("total_tasks", "", Place::FrontMatter),
    slot("status", "", Place::FrontMatter),
    slot("current_state", "Current State", Place::Prose),
    slot("completed_work", "Completed Work", Place::Prose),
    slot("context", "Context", Place::Prose),
    slot("next", "Next Action", Place::Prose),
];

pub(super) const UPDATED: &[&str] = &["updated", "saved", "last updated"];
pub(super) const LANE: &[&str] = &["lane"];

impl Kind {
    /// The file's name, then its older names.
    pub(super) fn names(self) -> &'static [&'static str] {
        match self {
            Self::Transponder => &["TRANSPONDER.md", "STATE.md", "checkpoint.md", "waypoint.md"],
            Self::Hold => &["holding-pattern.md", "continue-here.md"],
        }
    }

    pub(super) fn slots(self) -> &'static [Slot] {
        match self {
            Self::Transponder => &TRANSPONDER,
            Self::Hold => &HOLD,
        }
    }

    pub(super) fn heading(self, list: StateList) -> &'static str {
        match (self, list) {
            (Self::Transponder, StateList::Decisions) => "Recent Decisions",
            (Self::Transponder, StateList::Todos) => "Pending Todos",
            (Self::Hold, StateList::Decisions) => "Decisions Made",
            (Self::Hold, StateList::Todos) => "Remaining Work",
            (_, StateList::Blockers) => "Blockers",
        }
    }
}

/// What the comment at the end of the file holds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) version: u32,
    pub(super) id: RecordId,
    pub(super) at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) flight: Option<ExecutionId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) commit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) context: Option<f64>,
    /// The state's keys in order, which tells an empty value from a missing one.
    pub(super) keys: Vec<String>,
    /// The keys whose values are shown as JSON, since they aren't plain text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) json: Vec<String>,
    /// What stood in the places of keys that the state lacks. Anything else there is an edit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) left: BTreeMap<String, String>,
    /// The state's [`digest`], which shows whether someone has edited it.
    pub(super) digest: RecordId,
}

pub(super) fn digest(state: &State) -> RecordId {
    RecordId::derive(&serde_json::to_vec(state).expect("a state is JSON"))
}

/// Whether `item` is in the state. A ticked todo or blocker is over, but a ticked decision stands.
pub(super) fn is_current(list: StateList, item: &Item) -> bool {
    list == StateList::Decisions || item.checked != Some(true)
}

/// A labelled value, and what stands around it on its line.
#[derive(Debug)]
pub(super) struct Spot<'a> {
    pub(super) line: usize,
    label: String,
    pub(super) lead: String,
    pub(super) value: &'a str,
    pub(super) trail: String,
}

/// The parts of a document that we know.
#[derive(Debug)]
pub(super) struct Outline<'d, 'a> {
    sections: Vec<(String, Section<'d, 'a>)>,
    spots: Vec<Spot<'a>>,
}

impl<'d, 'a> Outline<'d, 'a> {
    pub(super) fn of(document: &'d Document<'a>) -> Self {
        const HOMES: [&str; 3] = ["current position", "current state", "session continuity"];
        let root = document.root();
        let sections: Vec<_> =
            root.sections().map(|section| (label(section.title), section.own())).collect();
        // A `Phase` row among the user's own notes is not the position.
        let homes = sections.iter().filter(|(label, _)| HOMES.contains(&label.as_str()));
        let head = sections.iter().take_while(|(_, section)| section.level == 1);
        let mut spots = Vec::new();
        for section in homes.chain(head).map(|(_, section)| section).chain([&root.own()]) {
            let rows = section.tables().into_iter().flat_map(|table| table.rows);
            spots.extend(rows.map(|row| {
                Spot {
                    line: row.line,
                    label: label(row.cells[0]),
                    lead: format!("| {} |", row.cells[0]),
                    value: row.cells.get(1).copied().unwrap_or_default(),
                    trail: row
                        .cells
                        .iter()
                        .skip(2)
                        .fold(" |".into(), |trail, cell| format!("{trail} {cell} |")),
                }
            }));
            spots.extend(section.fields().map(|field| Spot {
                line: field.line,
                label: field.label,
                lead: field.lead.to_owned(),
                value: field.value,
                trail: String::new(),
            }));
        }
        Self { sections, spots }
    }

    pub(super) fn spot(&self, labels: &[&str]) -> Option<&Spot<'a>> {
        labels.iter().find_map(|label| self.spots.iter().find(|spot| spot.label == *label))
    }

    pub(super) fn section(&self, labels: &[&str]) -> Option<&Section<'d, 'a>> {
        let named = |name: &&str| self.sections.iter().find(|(label, _)| label == name);
        labels.iter().find_map(named).map(|(_, section)| section)
    }

    pub(super) fn list(&self, list: StateList) -> Option<&Section<'d, 'a>> {
        self.section(match list {
            StateList::Decisions => &["recent decisions", "decisions made", "decisions"],
            StateList::Todos => &["pending todos", "remaining work", "todos", "todo", "to do"],
            StateList::Blockers => &["blockers", "blockers concerns"],
        })
    }

    /// The line of the `Other State` heading, and the lines inside its fenced block.
    pub(super) fn other_state(&self, lines: &[&str]) -> Option<(usize, Range<usize>)> {
        let section = self.section(&["other state"])?;
        let mut fences =
            section.body.clone().filter(|&line| lines[line].trim_start().starts_with("```"));
        Some((section.body.start - 1, fences.next()? + 1..fences.next()?))
    }
}
