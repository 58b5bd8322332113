//! Many transcripts, read side by side.

use std::cmp::Reverse;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;

use autopilot_core::StoreError;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::lines::MAX_LINE_BYTES;
use super::parents::Parents;
use super::reader::Reader;
use super::{Cursor, Reply, Transcript};

/// A batch is closed once it has this many replies, which bounds both memory and a transaction.
const BATCH_REPLIES: usize = 20_000;

/// How far the readers may get ahead while a batch is being stored.
const PARTS_AHEAD: usize = 128;

/// Less than this is read sooner than a thread is started.
const BYTES_FOR_THREADS: u64 = 1024 * 1024;

/// Each reader may hold a longest line, and more of them would only wait for the store.
const MAX_THREADS: usize = 4;

/// A transcript that has something new.
#[derive(Debug, Clone)]
pub struct Job {
    pub(super) transcript: Transcript,
    pub(super) cursor: Cursor,
    pub(super) counted_until: Option<Timestamp>,
}

impl Job {
    /// The reading of `transcript` from `cursor` on, unless it hasn't changed since.
    pub fn new(transcript: Transcript, cursor: Cursor) -> Option<Self> {
        cursor.left(&transcript)?;
        Some(Self { transcript, cursor, counted_until: None })
    }

    /// The transcript.
    pub fn transcript(&self) -> &Transcript {
        &self.transcript
    }

    /// Leaves out the replies up to `time`, which were counted from the agent's own output.
    pub fn skip_until(&mut self, time: Option<Timestamp>) {
        self.counted_until = time;
    }

    /// How many bytes there are to read.
    pub fn bytes(&self) -> u64 {
        self.cursor.left(&self.transcript).unwrap_or(0)
    }
}

/// Something that couldn't be read. The rest is read all the same.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    /// A file or folder. It is tried again the next time.
    #[error(transparent)]
    File(StoreError),
    /// Lines that may have held usage.
    #[error(
        "skipped {lines} line(s) of {} that are damaged or longer than {} MiB",
        path.display(),
        MAX_LINE_BYTES >> 20
    )]
    Lines {
        /// The transcript.
        path: PathBuf,
        /// How many lines.
        lines: u64,
    },
}

/// Replies, and the cursors to save once they are stored.
#[derive(Debug, Default)]
pub struct Batch {
    /// The replies, each once, ordered by id.
    pub replies: Vec<Reply>,
    /// How many more were copies of those.
    pub copies: u64,
    /// Each file's new cursor. A later one replaces an earlier one.
    pub cursors: Vec<(PathBuf, Cursor)>,
    /// What couldn't be read.
    pub problems: Vec<Problem>,
    pub(super) bytes: u64,
}

impl Batch {
    fn append(&mut self, mut part: Self) {
        self.replies.append(&mut part.replies);
        self.cursors.append(&mut part.cursors);
        self.problems.append(&mut part.problems);
    }

    fn close(mut self) -> Self {
        let all = self.replies.len();
        self.replies.sort_unstable_by(|a, b| a.id.cmp(&b.id).then_with(|| a.rank().cmp(&b.rank())));
        self.replies.dedup_by_key(|reply| reply.id);
        self.copies = (all - self.replies.len()) as u64;
        self
    }
}

/// Reads `jobs`, telling `progress` of the bytes as they are read.
pub fn scan<P: FnMut(u64)>(
    jobs: Vec<Job>,
    codex_home: &Path,
    mut progress: P,
) -> impl Iterator<Item = Batch> + use<P> {
    let mut parts = parts(jobs, Arc::new(Parents::new(codex_home))).fuse();
    std::iter::from_fn(move || {
        let mut batch = parts.next()?;
        progress(batch.bytes);
        while batch.replies.len() < BATCH_REPLIES
            && let Some(part) = parts.next()
        {
            progress(part.bytes);
            batch.append(part);
        }
        Some(batch.close())
    })
}

fn parts(mut jobs: Vec<Job>, parents: Arc<Parents>) -> Box<dyn Iterator<Item = Batch>> {
    if jobs.iter().map(Job::bytes).sum::<u64>() < BYTES_FOR_THREADS {
        return Box::new(jobs.into_iter().flat_map(move |job| Reader::new(job, parents.clone())));
    }
    // Large files go first, so that the threads finish together. The rest keep their order.
    jobs.sort_by_key(|job| Reverse(job.bytes() / BYTES_FOR_THREADS / 4));
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let threads = cores.min(MAX_THREADS).min(jobs.len());
    let queue = Arc::new(Mutex::new(jobs.into_iter()));
    let (sender, receiver) = mpsc::sync_channel(PARTS_AHEAD);
    for _ in 0..threads {
        let (queue, parents, sender) = (queue.clone(), parents.clone(), sender.clone());
        thread::spawn(move || {
            std::iter::from_fn(|| queue.lock().next())
                .flat_map(|job| Reader::new(job, parents.clone()))
                .try_for_each(|part| sender.send(part).ok())
        });
    }
    Box::new(receiver.into_iter())
}
