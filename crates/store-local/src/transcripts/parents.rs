//! The threads that Codex forks were made from, whose events a fork may replay.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::codex::{self, Counts};
use super::find::{self, CODEX_FOLDERS, Transcript};
use super::lines::{self, Lines};

/// Every running total that a thread has had.
pub(super) type Seen = Arc<HashSet<Counts>>;

/// How many threads' totals are kept. A parent's forks are near each other in time, and so in a scan.
const KEPT: usize = 32;

/// Finds and reads parents, each once for all its forks.
pub(super) struct Parents {
    codex_home: PathBuf,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    /// For each folder that was searched, its rollouts by thread.
    folders: HashMap<PathBuf, HashMap<String, Vec<Transcript>>>,
    totals: HashMap<String, Seen>,
}

impl Parents {
    pub(super) fn new(codex_home: &Path) -> Self {
        Self { codex_home: codex_home.to_owned(), cache: Mutex::default() }
    }

    /// The totals of `thread`, if its rollout is beside `fork`, in the same tree or in Codex's own.
    pub(super) fn totals(&self, thread: &str, fork: &Path) -> Option<Seen> {
        let mut cache = self.cache.lock();
        if let Some(seen) = cache.totals.get(thread) {
            return Some(Arc::clone(seen));
        }
        let tree =
            fork.ancestors().find(|dir| CODEX_FOLDERS.iter().any(|name| dir.ends_with(name)));
        let homes = tree.and_then(Path::parent).into_iter().chain([self.codex_home.as_path()]);
        let trees = homes.flat_map(|home| CODEX_FOLDERS.map(|name| (home.join(name), usize::MAX)));
        let beside = fork.parent().map(|folder| (folder.to_owned(), 1));
        let rollouts = trees.chain(beside).find_map(|(folder, depth)| {
            let threads = cache.folders.entry(folder).or_insert_with_key(|dir| index(dir, depth));
            threads.get(thread).cloned()
        })?;
        let mut seen = HashSet::new();
        rollouts.iter().try_for_each(|rollout| read_totals(rollout, &mut seen)).ok()?;
        if cache.totals.len() >= KEPT {
            cache.totals.clear();
        }
        Some(Arc::clone(cache.totals.entry(thread.to_owned()).or_insert(Arc::new(seen))))
    }
}

fn open(rollout: &Transcript) -> io::Result<Lines> {
    Ok(Lines::new(File::open(&rollout.path)?, 0, rollout.is_compressed()))
}

fn index(folder: &Path, depth: usize) -> HashMap<String, Vec<Transcript>> {
    let mut threads: HashMap<_, Vec<_>> = HashMap::new();
    for rollout in find::walk(folder, depth).flatten() {
        let by_content =
            || codex::thread_of(lines::split(open(&rollout).ok()?.block().ok()??).next()?);
        if let Some(thread) = rollout.thread().map(str::to_owned).or_else(by_content) {
            threads.entry(thread).or_default().push(rollout);
        }
    }
    threads
}

fn read_totals(rollout: &Transcript, seen: &mut HashSet<Counts>) -> io::Result<()> {
    let mut lines = open(rollout)?;
    while let Some(block) = lines.block()? {
        seen.extend(codex::candidates(block).filter_map(codex::totals_of));
    }
    seen.extend(codex::totals_of(lines.unfinished()));
    Ok(())
}
