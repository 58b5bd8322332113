//! The user's list of the folders that they have written in: one small file each, in the data folder.
//!
//! It gives a command its project's id without opening the ledger, and a report its files.

use std::path::{Path, PathBuf};

use autopilot_core::{ProjectId, ProjectKey, RecordId};
use serde::{Deserialize, Serialize};

use crate::durable;
use crate::files::mark::VERSION;

const FOLDER: &str = "checkouts";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Checkout {
    version: u32,
    pub(super) root: PathBuf,
    pub(super) key: ProjectKey,
    pub(super) project: ProjectId,
}

fn path(data_dir: &Path, root: &Path) -> PathBuf {
    data_dir
        .join(FOLDER)
        .join(format!("{}.json", RecordId::derive(root.as_os_str().as_encoded_bytes())))
}

fn read(path: &Path) -> Option<Checkout> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

impl Checkout {
    pub(super) fn new(root: PathBuf, key: ProjectKey, project: ProjectId) -> Self {
        Self { version: VERSION, root, key, project }
    }

    pub(super) fn at(data_dir: &Path, root: &Path) -> Option<Self> {
        read(&path(data_dir, root))
    }

    pub(super) fn all(data_dir: &Path) -> Vec<Self> {
        let files = data_dir.join(FOLDER).read_dir().into_iter().flatten().flatten();
        let mut all: Vec<_> = files.filter_map(|file| read(&file.path())).collect();
        all.sort_by(|one, other| one.root.cmp(&other.root));
        all
    }

    pub(super) fn save(&self, data_dir: &Path) -> std::io::Result<()> {
        if Self::at(data_dir, &self.root).is_some_and(|old| old.version > VERSION) {
            return Err(std::io::Error::other("a newer autopilot has listed this folder"));
        }
        std::fs::create_dir_all(data_dir.join(FOLDER))?;
        durable::replace(&path(data_dir, &self.root), &serde_json::to_vec(self)?)
    }
}
