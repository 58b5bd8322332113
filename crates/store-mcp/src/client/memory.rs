//! What is known of one tower between commands, in a small file.
//!
//! It is only a cache: when it is missing, damaged or can't be written, a command asks the tower.

use std::io::Write;
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use autopilot_core::{Endpoint, ProjectId, ProjectKey, RecordId};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use crate::Identity;

const VERSION: u32 = 1;
const MAX_PROJECTS: usize = 200;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Known {
    version: u32,
    /// Whether the server is ours, and so needs no handshake.
    ours: bool,
    identity: Identity,
    /// A digest of the endpoint and its token. A path names another project for another user.
    access: Option<RecordId>,
    projects: Vec<(ProjectKey, ProjectId)>,
}

impl Known {
    fn project(&self, key: &ProjectKey) -> Option<ProjectId> {
        self.projects.iter().find(|(known, _)| known == key).map(|(_, id)| *id)
    }
}

pub(super) struct Memory {
    file: Option<PathBuf>,
    known: Mutex<Known>,
}

impl Memory {
    pub(super) fn load(file: Option<PathBuf>, endpoint: &Endpoint) -> Self {
        let bytes = file.as_ref().and_then(|file| std::fs::read(file).ok()).unwrap_or_default();
        let version =
            serde_json::from_slice::<Versioned>(&bytes).map_or(VERSION, |file| file.version);
        let mut known: Known =
            serde_json::from_slice(&bytes).ok().filter(|_| version == VERSION).unwrap_or_default();
        let access = Some(digest(endpoint));
        if known.access != access {
            known.projects.clear();
        }
        Self {
            file: file.filter(|_| version <= VERSION),
            known: Mutex::new(Known { version: VERSION, access, ..known }),
        }
    }

    /// The file as it is now. An MCP server runs for hours, while other commands learn what it has yet to.
    fn on_disk(&self) -> Option<Known> {
        let bytes = std::fs::read(self.file.as_ref()?).ok()?;
        serde_json::from_slice(&bytes).ok().filter(|known: &Known| known.version == VERSION)
    }

    pub(super) fn is_ours(&self) -> bool {
        self.known.lock().ours
    }

    pub(super) fn set_ours(&self, ours: bool) {
        self.update(|known| std::mem::replace(&mut known.ours, ours) != ours);
    }

    pub(super) fn identity(&self) -> Identity {
        let identity = self.known.lock().identity.clone();
        if identity.user.is_some() {
            return identity;
        }
        self.on_disk().map_or(identity, |known| known.identity)
    }

    pub(super) fn set_identity(&self, identity: Identity) {
        self.update(|known| std::mem::replace(&mut known.identity, identity) != known.identity);
    }

    pub(super) fn project(&self, key: &ProjectKey) -> Option<ProjectId> {
        let project = self.known.lock().project(key);
        project.or_else(|| {
            let (on_disk, mut known) = (self.on_disk()?, self.known.lock());
            let project = on_disk.project(key).filter(|_| on_disk.access == known.access)?;
            known.projects.push((key.clone(), project));
            Some(project)
        })
    }

    pub(super) fn key_of(&self, project: ProjectId) -> Option<ProjectKey> {
        self.known
            .lock()
            .projects
            .iter()
            .rfind(|(_, id)| *id == project)
            .map(|(key, _)| key.clone())
    }

    /// Notes what the tower has just said of `key`.
    pub(super) fn set_project(&self, key: &ProjectKey, project: Option<ProjectId>) {
        if self.project(key) == project {
            return;
        }
        self.update(|known| {
            known.projects.retain(|(other, _)| other != key);
            known.projects.extend(project.map(|project| (key.clone(), project)));
            known.projects.drain(..known.projects.len().saturating_sub(MAX_PROJECTS));
            true
        });
    }

    /// Applies `change`, and saves if it says that there is something to save.
    fn update(&self, change: impl FnOnce(&mut Known) -> bool) {
        let mut known = self.known.lock();
        if change(&mut known)
            && let Some(file) = &self.file
            && let Err(error) = save(file, &known)
        {
            tracing::debug!(%error, file = %file.display(), "can't keep what is known of the tower");
        }
    }
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

fn digest(endpoint: &Endpoint) -> RecordId {
    let (address, secrets) = match endpoint {
        Endpoint::Http { url, headers } => (url.as_str(), headers),
        Endpoint::Stdio { command, env, .. } => (command.as_str(), env),
    };
    let parts: Vec<_> =
        secrets.iter().map(|(_, value)| value.expose_secret()).chain([address]).collect();
    RecordId::derive(parts.join("\0").as_bytes())
}

fn save(path: &Path, known: &Known) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let mut file = AtomicWriteFile::open(path)?;
    file.write_all(&serde_json::to_vec(known)?)?;
    file.commit()
}
