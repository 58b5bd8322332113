//! `progress.md`: progress and activity.

use std::cmp::Reverse;
use std::collections::btree_map::Entry as Slot;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};

use autopilot_core::{
    Cursor, Entry, EntryKind, LogQuery, Page, Receipt, RecordId, Status, StoreError, StoreResult,
    TaskProgress, text,
};
use jiff::Timestamp;

use super::append::{check_head, read_range};
use super::blocks::{self, Start};
use super::index::{self, Block};
use super::sieve::Sieve;
use super::{Piece, line, scan, written_progress};
use crate::files::StateDir;
use crate::files::markdown::{cells, escape, unescape};

const NAME: &str = "progress.md";

/// A time with no zone is read in the reader's, which may be this far from the one that made the map.
const ZONE_SLACK_MICROS: i64 = 26 * 3600 * 1_000_000;

pub(in crate::files) fn append(folder: &StateDir, entries: &[Entry]) -> StoreResult<Vec<Receipt>> {
    let lines = entries.iter().map(|Entry { stamp, kind, message }| {
        let body = match kind {
            EntryKind::Activity => escape(message),
            EntryKind::Progress { phase, task, status } => {
                format!("**{status}** | {} | {} | {}", escape(phase), escape(task), escape(message))
            }
        };
        (stamp.id, line(stamp, &body))
    });
    super::append::append(folder, NAME, "Progress", lines)
}

pub(super) fn parse_body(body: &str) -> (EntryKind, String) {
    let progress = || {
        let mut cells = cells(body.strip_prefix("**")?);
        let status = cells.next()?.strip_suffix("**")?.parse().ok()?;
        let (phase, task) = (unescape(cells.next()?).into(), unescape(cells.next()?).into());
        let mut message = unescape(cells.next().unwrap_or_default()).into_owned();
        cells.for_each(|cell| message.extend([" | ", &unescape(cell)]));
        Some((EntryKind::Progress { phase, task, status }, message))
    };
    progress().unwrap_or_else(|| (EntryKind::Activity, unescape(body).into()))
}

fn parse(bytes: &[u8]) -> Vec<Entry> {
    let mut entries = Vec::new();
    scan(&text::decode(bytes), |_, piece| match piece {
        Piece::Own(own) => {
            let (kind, message) = parse_body(own.body);
            entries.push(Entry { stamp: own.stamp(), kind, message });
        }
        Piece::Written(text, after) => written_progress::read(text, after, &mut entries),
    });
    entries
}

/// What entries are ordered by.
type Key = (Timestamp, RecordId);

fn key(entry: &Entry) -> Key {
    (entry.stamp.created_at, entry.stamp.id)
}

/// The latest progress of each task, by its phase and name.
#[derive(Default)]
struct Tasks(BTreeMap<(String, String), Latest>);

struct Latest {
    key: Key,
    block: usize,
    status: Status,
    message: String,
}

impl Tasks {
    fn add(&mut self, block: usize, entries: impl IntoIterator<Item = Entry>) {
        for entry in entries {
            let key = key(&entry);
            let EntryKind::Progress { phase, task, status } = entry.kind else { continue };
            let new = Latest { key, block, status, message: entry.message };
            match self.0.entry((phase, task)) {
                Slot::Vacant(slot) => _ = slot.insert(new),
                Slot::Occupied(mut slot) if slot.get().key < key => _ = slot.insert(new),
                Slot::Occupied(_) => {}
            }
        }
    }
}

/// The log, opened to read.
pub(in crate::files) struct ProgressLog {
    path: PathBuf,
    file: Option<File>,
    blocks: Vec<Block>,
    /// The entries after the last block.
    tail: Vec<Entry>,
}

impl ProgressLog {
    /// Opens the log in `folder`, and brings its map at `map` up to date.
    pub(in crate::files) fn open(folder: &StateDir, map: &Path) -> StoreResult<Self> {
        let (path, file) = folder.open(NAME)?.unzip();
        let mut log =
            Self { path: path.unwrap_or_default(), file, blocks: Vec::new(), tail: Vec::new() };
        let Some(file) = &log.file else { return Ok(log) };
        let start = if check_head(file, &log.path)? { Start::Never } else { Start::OwnOrNewDate };
        log.blocks = index::load(map, file).unwrap_or_default();
        let (known, mut tasks) = (log.blocks.len(), Tasks::default());
        let offset = log.blocks.last().map_or(0, |block| block.bytes.end);
        let tail = blocks::read(file, offset, start, |place, bytes| {
            let entries = parse(bytes);
            let times = entries.iter().flat_map(|Entry { stamp, .. }| {
                let slack = if stamp.author.is_none() { ZONE_SLACK_MICROS } else { 0 };
                [-slack, slack].map(|slack| stamp.created_at.as_microsecond() + slack)
            });
            let (oldest, newest) =
                (times.clone().min().unwrap_or(i64::MAX), times.max().unwrap_or(i64::MIN));
            tasks.add(log.blocks.len(), entries);
            log.blocks.push(Block { bytes: place, oldest, newest, has_current_progress: false });
        });
        log.tail = parse(&tail.map_err(StoreError::io(&log.path))?);
        if log.blocks.len() == known {
            return Ok(log);
        }
        let tasks = log.with_tasks_in_blocks(tasks)?;
        log.blocks.iter_mut().for_each(|block| block.has_current_progress = false);
        tasks.0.values().for_each(|latest| log.blocks[latest.block].has_current_progress = true);
        if index::save(map, file, &log.blocks).is_none() {
            tracing::debug!(path = %map.display(), "the log's map can't be kept");
        }
        Ok(log)
    }

    fn read(&self, block: &Block) -> StoreResult<Vec<u8>> {
        let bytes =
            self.file.as_ref().map(|file| read_range(file, block.bytes.clone())).transpose();
        Ok(bytes.map_err(StoreError::io(&self.path))?.unwrap_or_default())
    }

    fn with_tasks_in_blocks(&self, mut tasks: Tasks) -> StoreResult<Tasks> {
        for (index, block) in
            self.blocks.iter().enumerate().filter(|(_, block)| block.has_current_progress)
        {
            tasks.add(index, parse(&self.read(block)?));
        }
        Ok(tasks)
    }

    /// Each task's latest progress, ordered by phase and task.
    pub(in crate::files) fn tasks(&self) -> StoreResult<Vec<TaskProgress>> {
        let mut tasks = self.with_tasks_in_blocks(Tasks::default())?;
        tasks.add(self.blocks.len(), self.tail.iter().cloned());
        let progress = |((phase, task), Latest { key: (at, _), status, message, .. })| {
            TaskProgress { phase, task, status, message, at }
        };
        Ok(tasks.0.into_iter().map(progress).collect())
    }

    /// A page of entries, newest first. It reads only the blocks that may hold one of them.
    pub(in crate::files) fn page(mut self, query: &LogQuery) -> StoreResult<Page<Entry>> {
        let before = query.page.cursor.as_ref().map(Cursor::position).transpose()?;
        let limit = query.page.limit.max(1);
        let mut blocks = std::mem::take(&mut self.blocks);
        let since = query.since.map_or(i64::MIN, Timestamp::as_microsecond);
        let until = before.map_or(i64::MAX, |(at, _)| at.as_microsecond());
        blocks.retain(|block| block.newest >= since && block.oldest <= until);
        blocks.sort_by_key(|block| block.newest);

        let mut sieve = query.grep.as_deref().map(Sieve::new);
        let mut found = BTreeMap::new();
        // Of the copies that a retry left, the earliest is the record.
        let mut times: HashMap<RecordId, Timestamp> = HashMap::new();
        let mut entries = std::mem::take(&mut self.tail);
        loop {
            for entry in entries.into_iter().filter(|entry| query.matches(entry)) {
                let (at, id) = key(&entry);
                match times.get(&id) {
                    Some(known) if *known <= at => continue,
                    Some(known) => drop(found.remove(&Reverse((*known, id)))),
                    None => {}
                }
                times.insert(id, at);
                if before.is_none_or(|before| (at, id) < before) {
                    found.insert(Reverse((at, id)), entry);
                }
            }
            // One more than the page is kept, to tell whether another follows.
            while found.len() > limit.saturating_add(1) {
                found.pop_last();
            }
            let oldest = found.last_key_value().filter(|_| found.len() > limit);
            let oldest = oldest.map_or(i64::MIN, |(Reverse((at, _)), _)| at.as_microsecond());
            let Some(block) = blocks.pop().filter(|block| block.newest >= oldest) else { break };
            let bytes = self.read(&block)?;
            let may_match = sieve.as_mut().is_none_or(|sieve| sieve.passes(&bytes));
            entries = if may_match { parse(&bytes) } else { Vec::new() };
        }
        let has_more = found.len() > limit;
        let items: Vec<_> = found.into_values().take(limit).collect();
        Ok(Page {
            next_cursor: items
                .last()
                .filter(|_| has_more)
                .map(key)
                .map(|(at, id)| Cursor::after(at, id)),
            items,
        })
    }
}
