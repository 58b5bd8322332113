//! Usage, read from what Claude Code and Codex write.
//!
//! [`find`] the transcripts, [`scan`] them from their [`Cursor`]s on, and store each [`Batch`]'s
//! replies before its cursors. [`Headless`] reads the output of an agent that we started.
//!
//! **Invariant:** a reply's id comes from the reply alone, so it is the same in every file and on
//! every machine. Reading anything twice is harmless.
//!
//! **Invariant:** only counts, models, folders and branches are kept. No prompt or code leaves here.
//!
//! **Invariant:** memory doesn't grow with a file's size.

mod claude;
mod codex;
mod find;
mod headless;
mod lines;
mod parents;
mod reader;
mod scan;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use autopilot_core::{CostOrigin, CostRecord, Lane, Model, Money, RecordId, Stamp, Tokens, time};
use jiff::Timestamp;

pub use find::{AgentDirs, Transcript, find, of_session};
pub use headless::Headless;
pub use reader::Cursor;
pub use scan::{Batch, Job, Problem, scan};

/// The model of usage whose log names none. It has no price until the user gives it one.
const UNKNOWN_MODEL: &str = "unknown";

/// What a run of replies has in common.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Setting {
    /// The model. Fast mode has its own price, so it adds `-fast` to the name.
    pub model: Model,
    /// The agent's working folder, if the log says.
    pub folder: Option<PathBuf>,
    /// The git branch, if the log says.
    pub branch: Option<Lane>,
    /// The file that the replies were read from.
    pub file: PathBuf,
}

impl Setting {
    /// Whether the file is in the folder that Claude Code names after the project at `root`.
    pub fn is_filed_under(&self, root: &Path) -> bool {
        let name = root.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        self.file.iter().any(|folder| *folder == *name)
    }
}

/// What one request to a model used.
#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    /// The id of its cost record.
    pub id: RecordId,
    /// When it was logged.
    pub at: Timestamp,
    /// Its tokens.
    pub tokens: Tokens,
    /// Its model and place.
    pub setting: Arc<Setting>,
    /// Whether it is on a side chain, which may repeat its parent's replies.
    sidechain: bool,
}

impl Reply {
    /// The reply as a captured record.
    pub fn record(&self, cost: Option<Money>) -> CostRecord {
        CostRecord {
            stamp: Stamp {
                id: self.id,
                created_at: time::to_micros(self.at),
                execution_id: None,
                lane: self.setting.branch.clone(),
                author: None,
            },
            model: self.setting.model.clone(),
            tokens: self.tokens,
            cost,
            phase: None,
            origin: CostOrigin::Captured,
        }
    }

    /// Of two sightings of one reply, the one that ranks first is kept.
    fn rank(&self) -> impl Ord + use<> {
        (self.sidechain, std::cmp::Reverse(self.tokens.total()), self.at)
    }
}

/// A line that should hold usage, and can't be read.
#[derive(Debug)]
enum Unreadable {
    /// It ends too soon, as one does that is still being written.
    Cut,
    Damaged,
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        if error.is_eof() { Self::Cut } else { Self::Damaged }
    }
}

/// `counts` as tokens, if a record can hold them.
fn plausible(counts: [u64; 5]) -> Result<Tokens, Unreadable> {
    let fits = counts.iter().all(|&count| count <= Tokens::MAX);
    fits.then(|| Tokens::from_counts(counts)).ok_or(Unreadable::Damaged)
}
