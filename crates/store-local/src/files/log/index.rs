//! A reader's map of a long `progress.md`, kept in the user's data folder.
//!
//! After a merge the newest entries may stand anywhere in the file. The map says which blocks to read
//! for them. It holds no content, so an edit always shows, and without it a reader only takes longer.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::Path;

use super::append::read_range;

/// Part of a log that can be read without what comes before it.
#[derive(Debug, Clone)]
pub(super) struct Block {
    pub(super) bytes: Range<u64>,
    /// No entry in it is earlier than this many microseconds.
    pub(super) oldest: i64,
    /// Nor later than this.
    pub(super) newest: i64,
    /// Whether it holds the latest progress of some task.
    pub(super) has_current_progress: bool,
}

/// Tells this file, up to `end`, from another. Any change of length above `end` moves the bytes there.
fn fingerprint(log: &File, end: u64) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    (crate::files::mark::VERSION, log.metadata().ok()?.created().ok()).hash(&mut hasher);
    read_range(log, end.saturating_sub(512)..end).ok()?.hash(&mut hasher);
    Some(hasher.finish())
}

/// The blocks that the map at `path` lists, if it still fits `log`.
pub(super) fn load(path: &Path, log: &File) -> Option<Vec<Block>> {
    let bytes = std::fs::read(path).ok()?;
    let (words, _) = bytes.as_chunks::<8>();
    let (print, words) = words.split_last()?;
    let mut start = 0;
    let block = |[end, oldest, newest]: &[[u8; 8]; 3]| {
        let end = u64::from_le_bytes(*end);
        let bytes = std::mem::replace(&mut start, end >> 1)..end >> 1;
        Block {
            bytes,
            oldest: i64::from_le_bytes(*oldest),
            newest: i64::from_le_bytes(*newest),
            has_current_progress: end & 1 == 1,
        }
    };
    let blocks: Vec<_> = words.as_chunks::<3>().0.iter().map(block).collect();
    (fingerprint(log, blocks.last()?.bytes.end)?.to_le_bytes() == *print).then_some(blocks)
}

/// Writes the map. It isn't synced: the fingerprint comes last, so a torn map fits no log.
pub(super) fn save(path: &Path, log: &File, blocks: &[Block]) -> Option<()> {
    let mut bytes = Vec::with_capacity(blocks.len() * 24 + 8);
    for block in blocks {
        bytes.extend((block.bytes.end << 1 | u64::from(block.has_current_progress)).to_le_bytes());
        bytes.extend(block.oldest.to_le_bytes());
        bytes.extend(block.newest.to_le_bytes());
    }
    bytes.extend(fingerprint(log, blocks.last()?.bytes.end)?.to_le_bytes());
    write(path, &bytes)
}

/// Writes a file that only saves time, and that its reader checks.
pub(super) fn write(path: &Path, bytes: &[u8]) -> Option<()> {
    std::fs::create_dir_all(path.parent()?).ok()?;
    std::fs::write(path, bytes).ok()
}
