//! One transcript, read from where the last reading stopped.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use autopilot_core::{RecordId, StoreError, text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::claude::{self, Claude};
use super::codex::{self, Codex, Thread};
use super::lines::{self, Lines};
use super::parents::Parents;
use super::{Batch, Job, Problem, Reply, Transcript, Unreadable, find};

/// How many bytes before a cursor show that the file is still the one that was read.
const TAIL_BYTES: usize = 512;

/// A reader hands over what it has after this many replies, or this many bytes.
const PART_REPLIES: usize = 512;
const PART_BYTES: u64 = 32 * 1024 * 1024;

/// How far a transcript has been read. Losing one costs only the time to read the file again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// The end of the last whole line.
    offset: u64,
    /// The length and digest of the bytes before it.
    tail: Option<(usize, RecordId)>,
    /// The file's size and time, if it was read to its end.
    finished: Option<(u64, Timestamp)>,
    /// What a Codex rollout has said so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    thread: Option<Box<Thread>>,
}

impl Cursor {
    /// How many bytes of `transcript` are left to read, or `None` if it hasn't changed.
    pub(super) fn left(&self, transcript: &Transcript) -> Option<u64> {
        let changed = self.finished != Some((transcript.bytes, transcript.modified));
        changed.then(|| transcript.bytes - self.start(transcript))
    }

    /// Where to go on. Agents only append, so a file that changed without growing is another file.
    fn start(&self, transcript: &Transcript) -> u64 {
        let known = self.finished.map_or(self.offset, |(bytes, _)| bytes.max(self.offset));
        if known < transcript.bytes && !transcript.is_compressed() { self.offset } else { 0 }
    }

    /// Moves `file` to the cursor, if the bytes before it are the ones that were read.
    fn seek(&self, file: &mut File, transcript: &Transcript) -> io::Result<bool> {
        let Some((length, digest)) = self.tail else { return Ok(false) };
        let Some(from) = self.start(transcript).checked_sub(length as u64) else {
            return Ok(false);
        };
        let mut tail = Vec::with_capacity(TAIL_BYTES);
        file.seek(SeekFrom::Start(from))?;
        file.take(length as u64).read_to_end(&mut tail)?;
        Ok(RecordId::derive(&tail) == digest)
    }
}

enum Format {
    Claude(Claude),
    Codex(Box<Codex>),
}

impl Format {
    fn of(block: &[u8], transcript: &Transcript, parents: &Arc<Parents>) -> io::Result<Self> {
        if text::is_utf16(block) {
            return Err(io::Error::other("it is UTF-16, and transcripts are UTF-8: convert it"));
        }
        Ok(if transcript.thread().is_some() || lines::split(block).take(4).any(codex::opens) {
            Self::Codex(Box::new(Codex::new(transcript, Thread::default(), Arc::clone(parents))))
        } else {
            Self::Claude(Claude::new(&transcript.path, transcript.modified))
        })
    }

    /// Adds the replies in `block`, and gives the number of lines that couldn't be read.
    fn read(&mut self, block: &[u8], replies: &mut Vec<Reply>) -> u64 {
        let mut unreadable = 0;
        let mut keep = |read: Result<Option<Reply>, _>| match (read, replies.last_mut()) {
            (Ok(Some(reply)), Some(last)) if last.id == reply.id => {
                if reply.rank() < last.rank() {
                    *last = reply;
                }
            }
            (Ok(reply), _) => replies.extend(reply),
            (Err(Unreadable::Cut), _) if !block.ends_with(b"\n") => {}
            (Err(_), _) => unreadable += 1,
        };
        match self {
            Self::Claude(file) => claude::candidates(block).for_each(|line| keep(file.read(line))),
            Self::Codex(file) => codex::candidates(block).for_each(|line| keep(file.read(line))),
        }
        unreadable
    }
}

/// Gives one transcript's replies, in parts of bounded size.
pub(super) struct Reader {
    job: Job,
    parents: Arc<Parents>,
    lines: Option<Lines>,
    format: Option<Format>,
    unreadable: u64,
    /// How many of the job's bytes no part has accounted for.
    unreported: u64,
    done: bool,
}

impl Reader {
    pub(super) fn new(job: Job, parents: Arc<Parents>) -> Self {
        let unreported = job.bytes();
        Self { job, parents, lines: None, format: None, unreadable: 0, unreported, done: false }
    }

    fn open(&mut self) -> io::Result<Lines> {
        let Job { transcript, cursor, .. } = &mut self.job;
        let mut file = File::open(&transcript.path)?;
        if cursor.seek(&mut file, transcript)? {
            self.format = Some(match cursor.thread.take() {
                Some(thread) => {
                    Format::Codex(Box::new(Codex::new(transcript, *thread, self.parents.clone())))
                }
                None => Format::Claude(Claude::new(&transcript.path, transcript.modified)),
            });
        } else if std::mem::take(cursor).tail.is_some() {
            file.rewind()?;
        }
        cursor.finished = None;
        Ok(Lines::new(file, cursor.offset, transcript.is_compressed()))
    }

    fn fill(&mut self, part: &mut Batch) -> io::Result<()> {
        let mut lines = self.lines.take().map_or_else(|| self.open(), Ok)?;
        let Job { transcript, cursor, .. } = &mut self.job;
        let (start, mut tail) = (lines.offset, Vec::new());
        while part.replies.len() < PART_REPLIES && lines.offset - start < PART_BYTES {
            let Some(block) = lines.block()? else {
                self.done = true;
                break;
            };
            if self.format.is_none() {
                self.format = Some(Format::of(block, transcript, &self.parents)?);
            }
            let format = self.format.as_mut().expect("it was just set");
            self.unreadable += format.read(block, &mut part.replies);
            block[block.len().saturating_sub(TAIL_BYTES)..].clone_into(&mut tail);
        }
        if lines.offset > start {
            cursor.offset = lines.offset;
            cursor.tail = (!tail.is_empty()).then(|| (tail.len(), RecordId::derive(&tail)));
        }
        if let Some(Format::Codex(file)) = &self.format {
            cursor.thread = Some(Box::new(file.thread.clone()));
        }
        if self.done {
            // A last line without its newline counts if it is whole, but stays ahead of the cursor.
            let rest = lines.unfinished();
            let new = || Format::of(rest, transcript, &self.parents);
            self.unreadable +=
                self.format.take().map_or_else(new, Ok)?.read(rest, &mut part.replies);
            cursor.finished = Some((transcript.bytes, transcript.modified));
            let lines = self.unreadable + lines.overlong;
            if lines > 0 {
                part.problems.push(Problem::Lines { path: transcript.path.clone(), lines });
            }
        }
        part.bytes = self.unreported.min(lines.offset - start);
        part.cursors.push((transcript.path.clone(), cursor.clone()));
        self.lines = Some(lines);
        Ok(())
    }
}

impl Iterator for Reader {
    type Item = Batch;

    fn next(&mut self) -> Option<Batch> {
        if self.done {
            return None;
        }
        let mut part = Batch::default();
        if let Err(error) = self.fill(&mut part) {
            self.done = true;
            if !find::is_gone(&error) {
                part.problems.push(Problem::File(StoreError::io(&self.job.transcript.path)(error)));
            }
        }
        if let Some(until) = self.job.counted_until {
            part.replies.retain(|reply| reply.at > until);
        }
        if self.done {
            part.bytes = self.unreported;
        }
        self.unreported -= part.bytes;
        Some(part)
    }
}
