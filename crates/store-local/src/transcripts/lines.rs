//! A file as blocks of whole lines, in bounded memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

/// The longest line that is read. A model's longest reply is about a sixteenth of this.
pub(super) const MAX_LINE_BYTES: usize = 16 * 1024 * 1024;

/// Small enough that a block is still in the processor's cache when it is searched.
const BLOCK_BYTES: usize = 128 * 1024;

pub(super) struct Lines {
    source: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    /// The part of the buffer that is read and not yet handed out.
    start: usize,
    end: usize,
    /// How many bytes of an overlong line were dropped so far.
    dropped: u64,
    /// Where in the file the last block ended.
    pub(super) offset: u64,
    /// How many lines were too long, and so passed over.
    pub(super) overlong: u64,
}

impl Lines {
    /// Reads `file`, which is at `offset` already.
    pub(super) fn new(file: File, offset: u64, compressed: bool) -> Self {
        let source: Box<dyn Read + Send> = if compressed {
            Box::new(Frames { input: Some(BufReader::new(file)), frame: None })
        } else {
            Box::new(file)
        };
        let buffer = vec![0; BLOCK_BYTES];
        Self { source, buffer, start: 0, end: 0, dropped: 0, offset, overlong: 0 }
    }

    /// The next lines, each with its newline.
    pub(super) fn block(&mut self) -> io::Result<Option<&[u8]>> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        loop {
            if self.end == MAX_LINE_BYTES {
                self.dropped += std::mem::take(&mut self.end) as u64;
            } else if self.end == self.buffer.len() {
                self.buffer.resize((self.end * 2).min(MAX_LINE_BYTES), 0);
            }
            let fresh = self.end;
            let room = self.buffer.len().min(fresh + BLOCK_BYTES);
            match self.source.read(&mut self.buffer[fresh..room])? {
                0 => return Ok(None),
                count => self.end += count,
            }
            let read = &self.buffer[fresh..self.end];
            let Some(last) = memchr::memrchr(b'\n', read) else { continue };
            let mut first = 0;
            if self.dropped > 0 {
                first = fresh + memchr::memchr(b'\n', read).unwrap_or(last) + 1;
                self.overlong += 1;
            }
            self.start = fresh + last + 1;
            self.offset += std::mem::take(&mut self.dropped) + self.start as u64;
            return Ok(Some(&self.buffer[first..self.start]));
        }
    }

    /// What follows the last newline, once there are no more blocks.
    pub(super) fn unfinished(&self) -> &[u8] {
        if self.dropped > 0 { &[] } else { &self.buffer[self.start..self.end] }
    }
}

/// The lines of a block, without a byte order mark.
pub(super) fn split(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', block)
        .chain([block.len()])
        .map(move |end| unmarked(&block[std::mem::replace(&mut start, end + 1)..end]))
        .filter(|line| !line.is_empty())
}

/// `line` without the byte order mark that an editor may have put before it.
pub(super) fn unmarked(line: &[u8]) -> &[u8] {
    line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line)
}

/// A zstd file, which may be several frames one after another. The decoder stops at the end of each.
struct Frames {
    input: Option<BufReader<File>>,
    frame: Option<StreamingDecoder<BufReader<File>, FrameDecoder>>,
}

impl Read for Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(mut input) = self.input.take()
                && !input.fill_buf()?.is_empty()
            {
                let frame = StreamingDecoder::new(input);
                self.frame = Some(frame.map_err(|error| io::Error::other(error.to_string()))?);
            }
            let Some(frame) = &mut self.frame else { return Ok(0) };
            match frame.read(buffer)? {
                0 => self.input = self.frame.take().map(StreamingDecoder::into_inner),
                count => return Ok(count),
            }
        }
    }
}
