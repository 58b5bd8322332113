//! A long log as blocks that can each be read without what comes before, so that little is held at once.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use super::{parse_line, written_progress};

const BLOCK_BYTES: usize = 16 * 1024;

/// Small enough that the bytes are still in the processor's cache when they are parsed.
const READ_BYTES: u64 = 256 * 1024;

/// Which lines may start a block.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    /// Our own.
    Own,
    /// Those, and a hand-written one that changes the date.
    OwnOrNewDate,
    /// None, as in UTF-16.
    Never,
}

/// Hands over each block from `offset` on, with its place, and gives the rest, which may still grow.
pub(super) fn read(
    mut file: &File,
    mut offset: u64,
    start: Start,
    mut visit: impl FnMut(Range<u64>, &[u8]),
) -> io::Result<Vec<u8>> {
    let mut left = file.metadata()?.len().saturating_sub(offset);
    let mut buffer = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    while left > 0 {
        // Doubling keeps a long stretch with no start from being searched again and again.
        let wanted = left.min(READ_BYTES.max(buffer.len() as u64));
        buffer.reserve_exact(usize::try_from(wanted).unwrap_or_default());
        file.take(wanted).read_to_end(&mut buffer)?;
        left -= wanted;
        let mut done = 0;
        while let Some(end) = next_start(&buffer, done + BLOCK_BYTES, start) {
            visit(offset + done as u64..offset + end as u64, &buffer[done..end]);
            done = end;
        }
        buffer.drain(..done);
        offset += done as u64;
    }
    Ok(buffer)
}

/// Where the first whole line past `from` is that may start a block.
fn next_start(bytes: &[u8], from: usize, kind: Start) -> Option<usize> {
    let rest = bytes.get(from..).filter(|_| kind != Start::Never)?;
    let mut ends = memchr::memchr_iter(b'\n', rest).map(|end| from + end + 1);
    let (mut start, mut first_date) = (ends.next()?, None);
    for end in ends {
        let line = str::from_utf8(&bytes[start..end]).unwrap_or_default();
        let changes = |date| *first_date.get_or_insert(date) != date;
        if parse_line(line).is_some()
            || (kind == Start::OwnOrNewDate
                && written_progress::opening_date(line.trim_end()).is_some_and(changes))
        {
            return Some(start);
        }
        start = end;
    }
    None
}
