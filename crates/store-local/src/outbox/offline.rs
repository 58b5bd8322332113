//! A checkpoint to resume from while the tower is down.
//!
//! The one last seen in each lane is kept in a small file, since every save and load on a tower notes it.
//! A file that is missing, damaged or can't be written is only a checkpoint that isn't known.

use std::path::{Path, PathBuf};

use autopilot_core::{Checkpoint, Lane, ProjectKey, Record, RecordId, StoreError, StoreResult};
use serde::{Deserialize, Serialize};

use super::{Courier, to_json};
use crate::{durable, sql};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Seen<T> {
    version: u32,
    checkpoint: Option<T>,
}

fn read(path: &Path) -> Option<Seen<Checkpoint>> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

/// As in loading: the lane's own before another lane's, and then the newer.
fn rank(checkpoint: &Checkpoint, lane: Option<&Lane>) -> impl Ord + use<> {
    let stamp = &checkpoint.stamp;
    (stamp.lane.as_ref() == lane, stamp.created_at, stamp.id)
}

impl Courier {
    fn seen_file(&self, project: &ProjectKey, lane: Option<&Lane>) -> PathBuf {
        let (owner, lane) =
            (self.remote.known_user().unwrap_or_default(), lane.map_or("", Lane::as_str));
        let subject = [&self.tower, &owner, &project.path, lane].join("\0");
        self.outbox.file(&format!("seen-{}.json", RecordId::derive(subject.as_bytes())))
    }

    /// Notes a checkpoint that the tower stored or gave for `lane`, unless a better one is noted.
    pub fn note_checkpoint(&self, project: &ProjectKey, lane: Option<&Lane>, seen: &Checkpoint) {
        let path = self.seen_file(project, lane);
        let stands = |noted: Seen<Checkpoint>| {
            noted.version > VERSION
                || noted.checkpoint.is_some_and(|noted| rank(&noted, lane) >= rank(seen, lane))
        };
        if read(&path).is_some_and(stands) {
            return;
        }
        let write = || {
            self.outbox.create_folder()?;
            let json = to_json(&Seen { version: VERSION, checkpoint: Some(seen) })?;
            durable::replace(&path, json.as_bytes()).map_err(StoreError::io(&path))
        };
        if let Err(error) = write() {
            tracing::debug!("the checkpoint was not noted for outages: {error}");
        }
    }

    /// The best checkpoint that is queued or was last seen, and whether it is a queued one.
    pub fn offline_checkpoint(
        &self,
        project: &ProjectKey,
        lane: Option<&Lane>,
    ) -> StoreResult<Option<(Checkpoint, bool)>> {
        let seen = read(&self.seen_file(project, lane)).filter(|seen| seen.version == VERSION);
        let mut found = Vec::from_iter(seen.and_then(|seen| Some((seen.checkpoint?, false))));
        if self.outbox.is_flagged(None) {
            let query = sql!(
                "SELECT payload FROM outbox WHERE tower = $1 AND (owner IS NULL OR owner = $2)
                 AND kind = 'checkpoint' AND root = $3",
                &self.tower,
                self.remote.known_user(),
                &project.path
            );
            for row in self.outbox.ledger()?.rows(query)? {
                if let Ok(Record::Checkpoint(queued)) = row.json(0) {
                    found.push((queued, true));
                }
            }
        }
        Ok(found.into_iter().max_by_key(|(checkpoint, _)| rank(checkpoint, lane)))
    }
}
