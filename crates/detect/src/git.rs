//! The few facts that we need from git, read from its files: starting `git` would double a command's time.

use std::path::{Path, PathBuf};
use std::process::Command;

/// A git checkout.
#[derive(Debug, Clone)]
pub(crate) struct Git {
    /// The top of this worktree.
    pub(crate) top: PathBuf,
    /// This worktree's own git folder.
    dir: PathBuf,
    /// The git folder that all worktrees share.
    common: PathBuf,
}

fn read(path: &Path) -> Option<String> {
    Some(crate::files::read_text(path).ok()??.trim().to_owned())
}

impl Git {
    /// The checkout whose top is `top`, if it is one.
    pub(crate) fn at(top: &Path) -> Option<Self> {
        let marker = top.join(".git");
        if marker.metadata().ok()?.is_dir() {
            return Some(Self { top: top.to_owned(), dir: marker.clone(), common: marker });
        }
        let dir = read(&marker)
            .and_then(|text| Some(top.join(text.strip_prefix("gitdir:")?.trim())))
            .unwrap_or(marker);
        let common = read(&dir.join("commondir"))
            .and_then(|common| dunce::canonicalize(dir.join(common)).ok());
        Some(Self { top: top.to_owned(), common: common.unwrap_or_else(|| dir.clone()), dir })
    }

    /// The top of the main worktree. A bare repository stands in for the one that it lacks.
    pub(crate) fn main_top(&self) -> &Path {
        match self.common.parent() {
            _ if self.dir == self.common => &self.top,
            Some(top) if self.common.ends_with(".git") => top,
            _ => &self.common,
        }
    }

    /// The branch that is checked out, or being rebased.
    pub(crate) fn branch(&self) -> Option<String> {
        let head = read(&self.dir.join("HEAD"))?;
        let name = match head.strip_prefix("ref: ") {
            Some(REFTABLE_HEAD) => self.ask(&["symbolic-ref", "--quiet", "HEAD"])?,
            Some(name) => name.to_owned(),
            None => ["rebase-merge", "rebase-apply"]
                .iter()
                .find_map(|dir| read(&self.dir.join(dir).join("head-name")))?,
        };
        name.strip_prefix("refs/heads/").map(str::to_owned)
    }

    /// The commit that is checked out.
    pub(crate) fn commit(&self) -> Option<String> {
        let head = read(&self.dir.join("HEAD"))?;
        let commit = match head.strip_prefix("ref: ") {
            Some(REFTABLE_HEAD) => self.ask(&["rev-parse", "--quiet", "--verify", "HEAD"])?,
            Some(name) => read(&self.common.join(name)).or_else(|| {
                let packed = read(&self.common.join("packed-refs"))?;
                packed
                    .lines()
                    .find_map(|line| line.strip_suffix(name)?.strip_suffix(' '))
                    .map(str::to_owned)
            })?,
            None => head,
        };
        (matches!(commit.len(), 40 | 64) && commit.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then_some(commit)
    }

    /// The URL of `origin`, else of the first remote.
    pub(crate) fn remote(&self) -> Option<String> {
        remote_in(&read(&self.common.join("config"))?)
    }

    fn ask(&self, args: &[&str]) -> Option<String> {
        let output = Command::new("git").args(args).current_dir(&self.top).output().ok()?;
        output
            .status
            .success()
            .then(|| autopilot_core::text::decode(&output.stdout).trim().to_owned())
    }
}

/// What `HEAD` holds when the refs are in git's binary format, which only git reads.
const REFTABLE_HEAD: &str = "refs/heads/.invalid";

fn remote_in(config: &str) -> Option<String> {
    let mut remote = None;
    let mut first = None;
    for line in config.lines().map(str::trim) {
        if let Some(section) = line.strip_prefix('[') {
            remote = section
                .split_once(' ')
                .filter(|(kind, _)| kind.eq_ignore_ascii_case("remote"))
                .map(|(_, name)| name);
        } else if let (Some(name), Some((key, url))) = (remote, line.split_once('='))
            && key.trim().eq_ignore_ascii_case("url")
        {
            let url = url.trim().trim_matches('"');
            if name.starts_with("\"origin\"") {
                return Some(url.to_owned());
            }
            first.get_or_insert(url);
        }
    }
    first.map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn origin_outranks_other_remotes_and_submodules() {
        let fork =
            "[submodule \"lib\"]\n\turl = lib\n[remote \"fork\"]\n\tpushurl = push\n\turl = fork\n";
        assert_eq!(remote_in(fork).as_deref(), Some("fork"));
        assert_eq!(
            remote_in(&format!("{fork}[remote \"origin\"]\r\n\tURL=\"main\"\r\n")).as_deref(),
            Some("main")
        );
    }
}
