//! `run-log.jsonl`, open and locked.

use std::fs::File;
use std::io::{Error, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use autopilot_core::run::{Line, Logged, Seq};
use autopilot_core::{StoreError, StoreResult, text};

/// The largest log. One that has reached it takes no more events.
const MAX_BYTES: u64 = 256 * 1024 * 1024;

/// How much of a log's end is read to find its last line. After a longer one, the whole log is read once.
const TAIL_BYTES: [u64; 2] = [2048, 2 * 1024 * 1024];

pub(super) struct LogFile {
    file: File,
    path: PathBuf,
    length: u64,
}

impl LogFile {
    /// Opens a log that exists, and waits for its lock: a shared one, unless it is `to_append`.
    pub(super) fn open(path: PathBuf, to_append: bool) -> StoreResult<Self> {
        let open = || {
            let file = File::options().read(true).append(to_append).open(&path)?;
            if to_append { file.lock() } else { file.lock_shared() }?;
            let metadata = file.metadata()?;
            if !metadata.is_file() || metadata.len() > MAX_BYTES {
                return Err(Error::other("it is not an ordinary file of at most 256 MiB"));
            }
            Ok((file, metadata.len()))
        };
        let (file, length) = open().map_err(StoreError::io(&path))?;
        Ok(Self { file, path, length })
    }

    fn last_bytes(&mut self, count: u64) -> StoreResult<Vec<u8>> {
        let count = count.min(self.length);
        let mut bytes = vec![0; usize::try_from(count).unwrap_or_default()];
        let sought = self.file.seek(SeekFrom::Start(self.length - count));
        sought
            .and_then(|_| self.file.read_exact(&mut bytes))
            .map_err(StoreError::io(&self.path))?;
        Ok(bytes)
    }

    /// All its bytes, for [`text::decode`].
    pub(super) fn bytes(&mut self) -> StoreResult<Vec<u8>> {
        self.last_bytes(self.length)
    }

    /// What `read` makes of the last line, if that is whole, valid and holds its own number.
    pub(super) fn tail<T>(&mut self, read: impl Fn(&Logged<'_>) -> T) -> StoreResult<Option<T>> {
        for count in TAIL_BYTES {
            let bytes = self.last_bytes(count)?;
            let Some(lines) = bytes.strip_suffix(b"\n") else { break };
            let start = memchr::memrchr(b'\n', lines).map(|newline| newline + 1);
            if let Some(start) = start.or((count >= self.length).then_some(0)) {
                let line = text::decode(&lines[start..]);
                let logged = Logged::parse(line.trim(), Seq::default()).ok();
                return Ok(logged.filter(|logged| logged.numbered).as_ref().map(read));
            }
        }
        Ok(None)
    }

    /// Makes the log fit to append to when its [`LogFile::tail`] wasn't, and gives its bytes.
    pub(super) fn mend(&mut self) -> StoreResult<Vec<u8>> {
        let bytes = self.bytes()?;
        if text::is_utf16(&bytes) {
            let reason = "the log was saved as UTF-16: save it as UTF-8 to add to it".into();
            return Err(StoreError::Damaged { path: self.path.clone(), line: 1, reason });
        }
        // A line that was cut short stays as it is, and the next one must not join it.
        if bytes.last().is_some_and(|&last| last != b'\n') {
            self.file.write_all(b"\n").map_err(StoreError::io(&self.path))?;
            self.length += 1;
        }
        Ok(bytes)
    }

    /// Adds lines durably, or leaves the log as it was.
    pub(super) fn append(&mut self, lines: &[Line]) -> StoreResult<()> {
        let text = Line::join(lines);
        let length = self.length + text.len() as u64;
        let written = match length > MAX_BYTES {
            true => Err(Error::other("a run's log may hold at most 256 MiB; start a new run")),
            false => self.file.write_all(text.as_bytes()).and_then(|()| self.file.sync_data()),
        };
        match written {
            Ok(()) => self.length = length,
            // If this fails too, the next writer finds a cut line, and mends it.
            Err(_) => drop(self.file.set_len(self.length)),
        }
        written.map_err(StoreError::io(&self.path))
    }
}
