//! A server's stdout as lines, in bounded memory.

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

/// How far past the limit a line may run before it is taken to be endless.
const OVERRUN_BYTES: usize = 64 * 1024 * 1024;

const READ_BYTES: usize = 64 * 1024;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Line {
    Whole(Bytes),
    /// A line over the limit, of which only the [`Outline`] was kept.
    TooLong(Bytes),
    Endless,
}

pub(super) struct Lines<R> {
    reader: R,
    buffer: BytesMut,
    /// How much of `buffer` is known to hold no newline.
    searched: usize,
    skipping: Option<Outline>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { reader, buffer: BytesMut::new(), searched: 0, skipping: None }
    }

    /// Reads more. False means that there is no more. Dropping the future loses nothing.
    pub(super) async fn fill(&mut self) -> bool {
        if self.buffer.capacity() - self.buffer.len() < READ_BYTES / 4 {
            self.buffer.reserve(READ_BYTES.max(self.buffer.len()));
        }
        self.reader.read_buf(&mut self.buffer).await.is_ok_and(|bytes| bytes > 0)
    }

    /// The next line among what has been read.
    pub(super) fn next(&mut self, limit: usize) -> Option<Line> {
        let end = memchr::memchr(b'\n', &self.buffer[self.searched..]).map(|at| self.searched + at);
        let length = end.unwrap_or(self.buffer.len());
        if self.skipping.is_none() && length <= limit {
            self.searched = if end.is_some() { 0 } else { length };
            return end.map(|end| Line::Whole(self.take(end + 1).slice(..end)));
        }
        self.searched = 0;
        let piece = self.take(end.map_or(length, |end| end + 1));
        let outline = self.skipping.get_or_insert_default();
        outline.read(&piece);
        if end.is_some() {
            return self.skipping.take().map(|outline| Line::TooLong(outline.kept.into()));
        }
        (outline.bytes > limit.saturating_add(OVERRUN_BYTES)).then_some(Line::Endless)
    }

    fn take(&mut self, bytes: usize) -> Bytes {
        let taken = self.buffer.split_to(bytes).freeze();
        // One huge message must not keep its buffer alive for good.
        if bytes > 64 * READ_BYTES {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        taken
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
                seen.extend(std::iter::from_fn(|| lines.next(8)));
            }
            let outline = Line::TooLong("{\"result\":{},\"id\":7}\n".into());
            assert_eq!(seen, [outline, Line::Whole("12345678".into()), Line::Whole("".into())]);
        }
    }
}
