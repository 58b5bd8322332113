//! What the ledger remembers of each transcript.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use autopilot_core::{RecordId, StoreResult};
use autopilot_store_local::ledger::Ledger;
use autopilot_store_local::sql;
use autopilot_store_local::transcripts::{Cursor, Job, Transcript};

use crate::backend::Backend;
use crate::context::Context;

/// The cursors of one project on one tower, or of all projects on local files.
///
/// Keeping them apart means that a project that takes up a tower reads its transcripts once more, to
/// that tower. A cursor that can't be read, such as a later release's, is as good as none.
pub(super) struct Cursors {
    prefix: String,
}

/// The key of the time up to which `session` was counted from its output, for want of a transcript.
pub(super) fn counted_key(session: &str) -> String {
    format!("counted/{session}")
}

impl Cursors {
    pub(super) fn new(ctx: &Context, backend: &Backend) -> Self {
        let scope = backend.detection.tower.as_ref().map_or("local".to_owned(), |tower| {
            let name = format!("{}\0{}", tower.identity(), ctx.workspace.key().path);
            RecordId::derive(name.as_bytes()).to_string()
        });
        Self { prefix: format!("transcript/1/{scope}/") }
    }

    fn key(&self, path: &Path) -> String {
        format!("{}{}", self.prefix, path.display())
    }

    fn path<'a>(&self, key: &'a str) -> Option<&'a Path> {
        key.strip_prefix(&self.prefix).map(Path::new)
    }

    /// A job for each transcript that has changed.
    pub(super) fn jobs(
        &self,
        ledger: &Ledger,
        mut found: Vec<Transcript>,
    ) -> StoreResult<Vec<Job>> {
        found.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        found.dedup_by(|a, b| a.path.as_os_str() == b.path.as_os_str());
        let (Some(first), Some(last)) = (found.first(), found.last()) else {
            return Ok(Vec::new());
        };
        // One query gives the cursors of one session, or of all.
        let (first, last) = (self.key(&first.path), self.key(&last.path));
        let shared = first.chars().zip(last.chars()).map_while(|(a, b)| (a == b).then_some(a));
        let mut cursors =
            HashMap::<_, _>::from_iter(ledger.with_prefix(&String::from_iter(shared))?);
        let job = |transcript: Transcript| {
            let cursor = cursors.remove(&self.key(&transcript.path));
            let cursor = cursor.and_then(|cursor| serde_json::from_str(&cursor).ok());
            Job::new(transcript, cursor.unwrap_or_default())
        };
        let mut jobs: Vec<_> = found.into_iter().filter_map(job).collect();
        if jobs.is_empty() {
            return Ok(jobs);
        }
        self.forget_deleted(ledger, cursors.into_keys())?;
        let counted = HashMap::<_, _>::from_iter(ledger.with_prefix(&counted_key(""))?);
        for job in &mut jobs {
            let until = counted.get(&counted_key(job.transcript().session()));
            job.skip_until(until.and_then(|time| time.parse().ok()));
        }
        Ok(jobs)
    }

    /// Agents delete their transcripts after a month, and the cursors mustn't pile up.
    fn forget_deleted(
        &self,
        ledger: &Ledger,
        keys: impl Iterator<Item = String>,
    ) -> StoreResult<()> {
        let is_gone = |key: &String| self.path(key).is_some_and(|path| !path.exists());
        let forget = |key| sql!("DELETE FROM cache WHERE key = $1", key);
        let statements: Vec<_> = keys.filter(is_gone).map(forget).collect();
        if statements.is_empty() { Ok(()) } else { ledger.write(statements).map(drop) }
    }

    /// The ledger's entries for these cursors.
    pub(super) fn entries(&self, cursors: Vec<(PathBuf, Cursor)>) -> Vec<(String, String)> {
        let json = |cursor| serde_json::to_string(&cursor).expect("a cursor was read from JSON");
        cursors.into_iter().map(|(path, cursor)| (self.key(&path), json(cursor))).collect()
    }

    /// The transcript of `session`, if a hook has been told of it. It may be anywhere.
    pub(super) fn known_path(
        &self,
        ledger: &Ledger,
        session: &str,
    ) -> StoreResult<Option<PathBuf>> {
        let name = format!("{session}.jsonl");
        let keys = ledger.with_prefix(&self.prefix)?.into_iter();
        let mut paths = keys.filter_map(|(key, _)| self.path(&key).map(Path::to_owned));
        Ok(paths.find(|path| path.ends_with(&name)))
    }
}
