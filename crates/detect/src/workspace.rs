//! The project that a folder belongs to.

use std::path::{Path, PathBuf};

use autopilot_core::{Lane, NewProject, ProjectKey};

use crate::files::read_text;
use crate::git::Git;
use crate::{Environment, Homes};

/// A project's folder on this machine. Its git facts are read when asked for, so they are never stale.
#[derive(Debug, Clone)]
pub struct Workspace {
    root: PathBuf,
    git: Option<Git>,
}

impl Workspace {
    /// The project of the working folder.
    pub fn current(env: &Environment) -> Self {
        Self::find(&env.cwd, &env.homes)
    }

    /// The project whose root is the nearest folder, from `folder` upward, with `.autopilot/` or `.git`;
    /// else `folder` itself. The folder need not exist any more.
    pub fn find(folder: &Path, homes: &Homes) -> Self {
        let folder = dunce::canonicalize(folder).unwrap_or_else(|_| folder.to_owned());
        let mut root = None;
        let git = folder.ancestors().find_map(|dir| {
            let state = dir.join(".autopilot");
            // With AUTOPILOT_HOME=~/.autopilot, the home folder would swallow every project outside git.
            if root.is_none() && state != homes.data && state.is_dir() {
                root = Some(dir);
            }
            Git::at(dir)
        });
        let root = root.or(git.as_ref().map(|git| git.top.as_path())).unwrap_or(&folder).to_owned();
        Self { root, git }
    }

    /// The project's root.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The project's `.autopilot/` folder, which may not exist.
    pub fn state_dir(&self) -> PathBuf {
        self.root.join(".autopilot")
    }

    /// The root, the git top level and the main worktree, without repeats: where agents keep a project's config.
    pub fn config_roots(&self) -> Vec<&Path> {
        let mut roots = vec![self.root.as_path()];
        roots.extend(self.git.iter().flat_map(|git| [git.top.as_path(), git.main_top()]));
        roots.dedup();
        roots
    }

    /// Whether `inner` is a submodule or a nested clone that keeps no state, in this project that does.
    /// A worktree is not: it is the same project, in a lane of its own.
    pub fn harbours(&self, inner: &Self) -> bool {
        inner.root.starts_with(&self.root)
            && inner.main_root() != self.main_root()
            && !inner.state_dir().is_dir()
            && self.state_dir().is_dir()
    }

    /// The git branch, as a lane.
    pub fn branch(&self) -> Option<Lane> {
        self.git.as_ref()?.branch()?.try_into().ok()
    }

    /// The git commit that is checked out.
    pub fn commit(&self) -> Option<String> {
        self.git.as_ref()?.commit()
    }

    /// The root's place in the main worktree, which is the same for all worktrees.
    pub(crate) fn main_root(&self) -> PathBuf {
        self.git.as_ref().map_or_else(
            || self.root.clone(),
            |git| git.main_top().iter().chain(self.sub_path()).collect(),
        )
    }

    fn sub_path(&self) -> &Path {
        self.git
            .as_ref()
            .and_then(|git| self.root.strip_prefix(&git.top).ok())
            .unwrap_or(Path::new(""))
    }

    /// What stores know the project by.
    pub fn key(&self) -> ProjectKey {
        let remote = self.git.as_ref().and_then(Git::remote).map(|remote| {
            let remote = ProjectKey::normalize_remote(&remote);
            let sub_path: Vec<_> =
                self.sub_path().iter().map(|part| part.to_string_lossy()).collect();
            if sub_path.is_empty() { remote } else { format!("{remote}#{}", sub_path.join("/")) }
        });
        ProjectKey { path: self.main_root().to_string_lossy().into_owned(), remote }
    }

    /// The project as it would be registered, without a description.
    pub fn describe(&self) -> NewProject {
        let folder = || {
            self.main_root()
                .file_name()
                .map_or("project".into(), |name| name.to_string_lossy().into_owned())
        };
        NewProject {
            key: self.key(),
            name: self.manifest_name().unwrap_or_else(folder),
            description: None,
        }
    }

    fn manifest_name(&self) -> Option<String> {
        let read = |file: &str| read_text(&self.root.join(file)).ok().flatten();
        let in_toml = |file: &str, keys: &[&str]| {
            let document = toml_edit::Document::parse(read(file)?).ok()?;
            keys.iter()
                .try_fold(document.as_item(), |item, key| item.get(key))?
                .as_str()
                .map(str::to_owned)
        };
        let in_json = |text: String| {
            Some(
                serde_json::from_str::<serde_json::Value>(&text).ok()?["name"].as_str()?.to_owned(),
            )
        };
        read("package.json")
            .and_then(in_json)
            .or_else(|| in_toml("Cargo.toml", &["package", "name"]))
            .or_else(|| in_toml("pyproject.toml", &["project", "name"]))
            .or_else(|| in_toml("pyproject.toml", &["tool", "poetry", "name"]))
            .filter(|name| autopilot_core::text::check_name("a name", name).is_ok())
    }
}
