//! What the ledger remembers of each transcript.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use autopilot_core::{RecordId, StoreResult};
use autopilot_store_local::ledger::Ledger;
use autopilot_store_local::transcripts::{Cursor, Job, Transcript};

use crate::backend::Backend;
use crate::context::Context;

/// With more transcripts than this, one query for all cursors is quicker than one for each.
const FEW: usize = 16;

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

    /// A job for each transcript that has changed.
    pub(super) fn jobs(
        &self,
        ledger: &Ledger,
        mut found: Vec<Transcript>,
    ) -> StoreResult<Vec<Job>> {
        found.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        found.dedup_by(|a, b| a.path.as_os_str() == b.path.as_os_str());
        let mut all = HashMap::new();
        let few = found.len() <= FEW;
        if !few {
            all.extend(ledger.with_prefix(&self.prefix)?);
            all.extend(ledger.with_prefix(&counted_key(""))?);
        }
        let get = |key: String| if few { ledger.get(&key) } else { Ok(all.get(&key).cloned()) };
        let mut jobs = Vec::new();
        for transcript in found {
            let cursor = get(self.key(&transcript.path))?;
            let cursor = cursor.and_then(|cursor| serde_json::from_str(&cursor).ok());
            if let Some(mut job) = Job::new(transcript, cursor.unwrap_or_default()) {
                let counted = get(counted_key(job.transcript().session()))?;
                job.skip_until(counted.and_then(|time| time.parse().ok()));
                jobs.push(job);
            }
        }
        Ok(jobs)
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
        let mut paths =
            keys.filter_map(|(key, _)| key.strip_prefix(&self.prefix).map(PathBuf::from));
        Ok(paths.find(|path| path.ends_with(&name)))
    }
}
