//! Where transcripts are, and what their names say.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use autopilot_core::StoreError;
use jiff::Timestamp;
use walkdir::WalkDir;

use super::Problem;

/// The folders in Codex's home that hold rollouts.
pub(super) const CODEX_FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];

/// A transcript's file, as it was when it was found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Transcript {
    /// The file.
    pub path: PathBuf,
    /// Its size.
    pub bytes: u64,
    /// When it was last written.
    pub modified: Timestamp,
}

impl Transcript {
    fn at(path: PathBuf) -> io::Result<Self> {
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not an ordinary file"));
        }
        let modified = metadata.modified()?.try_into().unwrap_or_default();
        Ok(Self { path, bytes: metadata.len(), modified })
    }

    /// The session or thread that the file's name says it belongs to.
    pub fn session(&self) -> &str {
        let parent = self.path.ancestors().find(|folder| folder.ends_with("subagents"));
        let parent = parent.and_then(|folder| folder.parent()?.file_name()?.to_str());
        self.thread().or(parent).unwrap_or(stem(&self.path))
    }

    /// The thread in a name like `rollout-2026-05-04T10-00-00-<thread>[_<rollout>].jsonl`.
    pub(super) fn thread(&self) -> Option<&str> {
        let (time, rest) = stem(&self.path).strip_prefix("rollout-")?.split_at_checked(20)?;
        rest.split('_').next().filter(|_| time.as_bytes()[10] == b'T' && time.ends_with('-'))
    }

    pub(super) fn is_reverted(&self) -> bool {
        self.thread().is_some() && stem(&self.path).contains('_')
    }

    pub(super) fn is_compressed(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == "zst")
    }
}

fn stem(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.trim_end_matches(".zst").trim_end_matches(".jsonl")
}

/// The transcripts in a folder, down to `depth`. A folder or file that isn't there has none.
pub(super) fn walk(
    folder: &Path,
    depth: usize,
) -> impl Iterator<Item = Result<Transcript, Problem>> + use<> {
    let entries = WalkDir::new(folder).max_depth(depth).follow_links(true).into_iter();
    entries.filter_map(|entry| {
        let (path, error) = match entry {
            Ok(entry) => {
                let name = entry.file_name().as_encoded_bytes();
                let named = name.ends_with(b".jsonl") || name.ends_with(b".jsonl.zst");
                if !named || !entry.file_type().is_file() {
                    return None;
                }
                match Transcript::at(entry.path().to_owned()) {
                    Ok(transcript) => return Some(Ok(transcript)),
                    Err(error) => (entry.into_path(), error),
                }
            }
            // A loop of links has no I/O error, and hides nothing.
            Err(error) => (error.path()?.to_owned(), error.into_io_error()?),
        };
        (!is_gone(&error)).then(|| Err(Problem::File(StoreError::io(&path)(error))))
    })
}

/// Agents delete old transcripts whenever they like.
pub(super) fn is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// The transcripts at `path`: that file whatever its name, or all below that folder.
pub fn find(path: &Path) -> Vec<Result<Transcript, Problem>> {
    if path.is_dir() {
        return walk(path, usize::MAX).collect();
    }
    match Transcript::at(path.to_owned()) {
        Err(error) if is_gone(&error) => Vec::new(),
        found => vec![found.map_err(StoreError::io(path)).map_err(Problem::File)],
    }
}

/// A Claude Code session's main transcript, and those of its subagents.
pub fn of_session(main: &Path) -> Vec<Result<Transcript, Problem>> {
    let mut found = find(main);
    found.extend(walk(&main.with_extension("").join("subagents"), usize::MAX));
    found
}

/// The agents' own folders.
#[derive(Debug, Clone)]
pub struct AgentDirs {
    /// Claude Code's folders, each with a `projects/`.
    pub claude: Vec<PathBuf>,
    /// Codex's home.
    pub codex: PathBuf,
}

impl AgentDirs {
    /// The folders that hold transcripts.
    pub fn folders(&self) -> Vec<PathBuf> {
        let claude = self.claude.iter().map(|home| home.join("projects"));
        claude.chain(CODEX_FOLDERS.map(|name| self.codex.join(name))).collect()
    }

    /// The main transcript of a Claude Code session, or the rollout of a Codex thread.
    pub fn locate(&self, session: &str) -> Option<PathBuf> {
        let projects = self.claude.iter().flat_map(|home| home.join("projects").read_dir());
        let mut mains = (projects.flatten().flatten())
            .map(|project| project.path().join(format!("{session}.jsonl")));
        mains.find(|main| main.is_file() && stem(main) == session).or_else(|| {
            let mut rollouts = walk(&self.codex.join(CODEX_FOLDERS[0]), usize::MAX).flatten();
            rollouts.find(|rollout| rollout.thread() == Some(session)).map(|rollout| rollout.path)
        })
    }
}
