//! A server's stdout as lines, in bounded memory.

use tokio::io::{AsyncRead, AsyncReadExt};

use super::PIPE_BYTES;

/// How far past the limit a line may run before it is taken to be endless.
const OVERRUN_BYTES: usize = 64 * 1024 * 1024;

#[derive(Debug)]
pub(super) enum Line<'a> {
    Whole(&'a [u8]),
    /// A line over the limit, of which only the [`Outline`] was kept.
    TooLong(Vec<u8>),
    Endless,
}

pub(super) struct Lines<R> {
    reader: R,
    buffer: Vec<u8>,
    /// How much of `buffer` has been handed out.
    taken: usize,
    /// How much of the rest is known to hold no newline.
    searched: usize,
    skipping: Option<Outline>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { reader, buffer: Vec::new(), taken: 0, searched: 0, skipping: None }
    }

    /// Reads more. False means that there is no more. Dropping the future loses nothing.
    pub(super) async fn fill(&mut self) -> bool {
        if self.taken > 0 {
            self.buffer.drain(..std::mem::take(&mut self.taken));
            self.buffer.shrink_to(PIPE_BYTES);
        }
        self.buffer.reserve(PIPE_BYTES / 4);
        self.reader.read_buf(&mut self.buffer).await.is_ok_and(|bytes| bytes > 0)
    }

    /// The next line among what has been read.
    pub(super) fn next(&mut self, limit: usize) -> Option<Line<'_>> {
        let rest = &self.buffer[self.taken..];
        let end = memchr::memchr(b'\n', &rest[self.searched..]).map(|at| self.searched + at);
        let length = end.unwrap_or(rest.len());
        if self.skipping.is_none() && length <= limit {
            self.searched = if end.is_some() { 0 } else { length };
            self.taken += end? + 1;
            return Some(Line::Whole(&rest[..length]));
        }
        let piece = &rest[..end.map_or(length, |end| end + 1)];
        (self.taken, self.searched) = (self.taken + piece.len(), 0);
        let outline = self.skipping.get_or_insert_default();
        outline.read(piece);
        if end.is_some() {
            return self.skipping.take().map(|outline| Line::TooLong(outline.kept));
        }
        (outline.bytes > limit.saturating_add(OVERRUN_BYTES)).then_some(Line::Endless)
    }
}

/// A JSON object with its nested objects and arrays emptied, so that the `id` of a message too
/// long to keep can be found. Some servers write it after the result.
#[derive(Default)]
struct Outline {
    kept: Vec<u8>,
    bytes: usize,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Outline {
    const MAX_BYTES: usize = 1024;

    fn read(&mut self, mut piece: &[u8]) {
        self.bytes += piece.len();
        while self.kept.len() < Self::MAX_BYTES {
            if self.in_string && !self.escaped && self.depth > 1 {
                piece = &piece[memchr::memchr2(b'"', b'\\', piece).unwrap_or(piece.len())..];
            }
            let Some((&byte, rest)) = piece.split_first() else { return };
            piece = rest;
            let before = self.depth;
            match byte {
                _ if self.escaped => self.escaped = false,
                b'"' => self.in_string = !self.in_string,
                b'\\' => self.escaped = self.in_string,
                b'{' | b'[' if !self.in_string => self.depth += 1,
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if before.min(self.depth) <= 1 {
                self.kept.push(byte);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_leaves_its_outline_however_it_is_cut() {
        let input = concat!(r#"{"result":{"id":1,"a":["}\"\\"]},"id":7}"#, "\n12345678\n\nrest");
        for size in 1..input.len() {
            let (mut lines, mut seen) = (Lines::new(tokio::io::empty()), Vec::new());
            for piece in input.as_bytes().chunks(size) {
                lines.buffer.extend_from_slice(piece);
                while let Some(line) = lines.next(8) {
                    seen.push(format!("{line:?}"));
                }
            }
            let outline = Line::TooLong("{\"result\":{},\"id\":7}\n".into());
            let expected = [outline, Line::Whole(b"12345678"), Line::Whole(b"")];
            assert_eq!(seen, expected.map(|line| format!("{line:?}")));
        }
    }
}
