//! A project's `.autopilot/` folder. Every read and write in it goes through here.
//!
//! The folder may come from a clone, so a symbolic link in it is refused and never followed. If it is
//! itself a link, it is only read until the user trusts that link.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{Error, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use autopilot_core::{RecordId, StoreError, StoreResult, text};

use crate::durable::{self, sync_parent};

/// The largest file that is read whole, logs aside.
const MAX_BYTES: u64 = 32 * 1024 * 1024;

const LOCK: &str = ".lock";

/// In a folder that a project's `.autopilot` links to: the links that may be written through, one to a line.
/// A clone can bring a link along, but can't put this file where that leads.
const TRUSTED_LINKS: &str = ".trusted-links";

/// What git must be told: to keep both sides of a log, in any letter case, and to pass over locks and
/// half-written files.
const GIT_RULES: [(&str, &[&str]); 2] = [
    (
        ".gitattributes",
        &[
            "[Pp][Rr][Oo][Gg][Rr][Ee][Ss][Ss].[Mm][Dd] merge=union",
            "[Tt][Oo][Kk][Ee][Nn]-[Uu][Ss][Aa][Gg][Ee].[Mm][Dd] merge=union",
        ],
    ),
    (".gitignore", &[LOCK, TRUSTED_LINKS, ".*.md.??????"]),
];

/// `.autopilot/`, or a folder in it. It may not exist yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StateDir {
    top: PathBuf,
    path: PathBuf,
}

/// The right to change the state files. The system takes it back from a process that dies.
#[derive(Debug)]
pub(crate) struct Lock {
    _file: File,
}

impl StateDir {
    /// The folder of the project at `root`.
    pub fn of(root: &Path) -> Self {
        let top = root.join(".autopilot");
        Self { path: top.clone(), top }
    }

    /// Where it is.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The folder in this one for `name`, which may be any text: what can't be in a file name is encoded.
    pub(crate) fn subfolder(&self, name: &str) -> Self {
        let mut safe = String::new();
        for (index, c) in name.char_indices() {
            let is_inner_dot = c == '.' && index > 0 && index + 1 < name.len();
            if c.is_alphanumeric() || c == '-' || c == '_' || is_inner_dot {
                safe.push(c);
            } else {
                safe.extend(c.to_string().bytes().map(|byte| format!("%{byte:02X}")));
            }
        }
        if safe.is_empty() || safe.len() > 120 {
            safe = RecordId::derive(name.as_bytes()).to_string();
        }
        Self { top: self.top.clone(), path: self.path.join(safe) }
    }

    /// The folders in this one. A link to a folder is among them, so that it is refused and not overlooked.
    pub(crate) fn subfolders(&self) -> Vec<Self> {
        let entries = self.path.read_dir().into_iter().flatten().flatten();
        entries
            .filter(|entry| {
                entry.file_type().is_ok_and(|kind| kind.is_dir() || entry.path().is_dir())
            })
            .map(|entry| Self { top: self.top.clone(), path: entry.path() })
            .collect()
    }

    /// Makes the folder and those above it, if they aren't there.
    pub(crate) fn create(&self) -> StoreResult<&Path> {
        let folders: Vec<_> =
            self.path.ancestors().take_while(|path| path.starts_with(&self.top)).collect();
        for folder in folders.into_iter().rev() {
            if folder == self.top && self.trusted_link()?.is_some() {
                continue;
            }
            let create = || match inspect(folder)? {
                Some(_) => Ok(()),
                None => match std::fs::create_dir(folder) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
                    created => created.and_then(|()| sync_parent(folder)),
                },
            };
            create().map_err(StoreError::io(folder))?;
        }
        Ok(&self.path)
    }

    fn top(&self) -> Self {
        Self { top: self.top.clone(), path: self.top.clone() }
    }

    /// Where `.autopilot` leads, if it is a symbolic link.
    fn link(&self) -> StoreResult<Option<PathBuf>> {
        let target = self.top.is_symlink().then(|| self.top.canonicalize());
        target.transpose().map_err(|error| {
            let cause = format!(
                "it is a symbolic link that leads nowhere ({error}): make its folder, or remove it"
            );
            StoreError::io(&self.top)(Error::other(cause))
        })
    }

    /// Where `.autopilot` leads, if it is a symbolic link. One that the user hasn't trusted is an error.
    pub fn trusted_link(&self) -> StoreResult<Option<PathBuf>> {
        let Some(target) = self.link()? else { return Ok(None) };
        let trusted = self.top().read(TRUSTED_LINKS)?.unwrap_or_default();
        if trusted.lines().any(|link| link == self.top.to_string_lossy()) {
            return Ok(Some(target));
        }
        Err(StoreError::io(&self.top)(Error::other(format!(
            "it is a symbolic link to {}; if you want flight state written there, run `autopilot trust --link`",
            target.display()
        ))))
    }

    /// Lets writes follow `.autopilot` to where it now leads, or ends that. Gives that folder, if it is a link.
    pub fn trust_link(&self, trust: bool) -> StoreResult<Option<PathBuf>> {
        let Some(target) = self.link()? else { return Ok(None) };
        let (top, own) = (self.top(), self.top.to_string_lossy());
        let old = top.read_to_rewrite(TRUSTED_LINKS)?;
        let links = old.lines().filter(|link| *link != own).chain(trust.then_some(&*own));
        let new: String = links.flat_map(|link| [link, "\n"]).collect();
        if new != old {
            top.stage(TRUSTED_LINKS, new)?.commit()?;
        }
        Ok(Some(target))
    }

    /// Makes the folder, waits until no other writer is at work in the project, and sets git's rules.
    pub(crate) fn lock(&self) -> StoreResult<Lock> {
        self.create()?;
        let top = self.top();
        let (path, file) = top.open_to_append(LOCK)?;
        file.lock().map_err(StoreError::io(&path))?;
        for (name, rules) in GIT_RULES {
            let old = top.read(name)?.unwrap_or_default();
            let missing =
                rules.iter().filter(|rule| !old.lines().any(|line| line.trim() == **rule));
            // Ours go first, since in both files a later rule, the user's, outranks an earlier one.
            let new: String = missing.map(|rule| format!("{rule}\n")).collect();
            if !new.is_empty() {
                top.stage(name, new + &top.read_to_rewrite(name)?)?.commit()?;
            }
        }
        Ok(Lock { _file: file })
    }

    /// The path of the file `name`, and what is there now, unless that is a link or no ordinary file.
    ///
    /// A markdown file is found in any letter case, as it is on macOS and Windows.
    pub(crate) fn file(&self, name: &str) -> StoreResult<(PathBuf, Option<Metadata>)> {
        for folder in self.path.ancestors().take_while(|folder| *folder != self.top) {
            inspect(folder).map_err(StoreError::io(folder))?;
        }
        let mut path = self.path.join(name);
        let mut check = || {
            if !Path::new(name)
                .components()
                .map(|part| matches!(part, Component::Normal(_)))
                .eq([true])
            {
                return Err(Error::other("that is not a file's name"));
            }
            let mut found = inspect(&path)?;
            if found.is_none()
                && let Some(other) = self.in_another_case(name)
            {
                path = other;
                found = inspect(&path)?;
            }
            match found {
                Some(metadata) if !metadata.is_file() => {
                    Err(Error::other("it is not an ordinary file"))
                }
                metadata => Ok(metadata),
            }
        };
        let metadata = check().map_err(StoreError::io(&path))?;
        if metadata.is_none() {
            // Behind a link that leads nowhere, the file may well exist.
            self.link()?;
        }
        Ok((path, metadata))
    }

    fn in_another_case(&self, name: &str) -> Option<PathBuf> {
        name.strip_suffix(".md")?;
        let entries = self.path.read_dir().ok()?.flatten();
        let named = entries.filter(|entry| entry.file_name().eq_ignore_ascii_case(name));
        named.map(|entry| entry.path()).min()
    }

    /// Opens the file `name` to read it, if it is there.
    pub(crate) fn open(&self, name: &str) -> StoreResult<Option<(PathBuf, File)>> {
        let (path, Some(_)) = self.file(name)? else { return Ok(None) };
        match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(StoreError::io(&path)(error)),
            Ok(file) => Ok(Some((path, file))),
        }
    }

    /// Opens the file `name` to read it and add to it. [`StateDir::create`] comes first.
    pub(crate) fn open_to_append(&self, name: &str) -> StoreResult<(PathBuf, File)> {
        let (path, _) = self.file(name)?;
        let file = OpenOptions::new().read(true).append(true).create(true).open(&path);
        let file = file.map_err(StoreError::io(&path))?;
        Ok((path, file))
    }

    /// The text of the file `name`, if it is there.
    pub(crate) fn read(&self, name: &str) -> StoreResult<Option<String>> {
        Ok(self.read_bytes(name)?.map(|bytes| text::decode(&bytes).into_owned()))
    }

    /// The text of the file `name`, unless writing it back would lose some. A missing file is empty.
    pub(super) fn read_to_rewrite(&self, name: &str) -> StoreResult<String> {
        let bytes = self.read_bytes(name)?.unwrap_or_default();
        let text = text::decode_exactly(&bytes);
        Ok(text.map_err(|error| error.in_file(&self.path.join(name)))?.into_owned())
    }

    pub(super) fn read_bytes(&self, name: &str) -> StoreResult<Option<Vec<u8>>> {
        let Some((path, mut file)) = self.open(name)? else { return Ok(None) };
        let mut read = || {
            if file.metadata()?.len() > MAX_BYTES {
                return Err(Error::other("it is larger than 32 MiB"));
            }
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            Ok(Some(bytes))
        };
        read().map_err(StoreError::io(&path))
    }

    /// Writes the next content of the file `name` beside it. [`StateDir::create`] comes first.
    pub(crate) fn stage(&self, name: &str, content: impl AsRef<[u8]>) -> StoreResult<Staged> {
        let (path, metadata) = self.file(name)?;
        let stage = || {
            // A rename would replace a file that its owner has protected.
            if metadata.is_some_and(|metadata| metadata.permissions().readonly()) {
                return Err(Error::new(ErrorKind::PermissionDenied, "the file is read-only"));
            }
            durable::stage(&path, content.as_ref())
        };
        Ok(Staged { file: stage().map_err(StoreError::io(&path))?, path })
    }
}

/// A file's next content. Dropping it leaves the file as it was.
#[derive(Debug)]
pub(crate) struct Staged {
    file: AtomicWriteFile,
    path: PathBuf,
}

impl Staged {
    /// Puts the content in place, atomically and durably, and gives the file's path.
    pub(crate) fn commit(self) -> StoreResult<PathBuf> {
        self.file.commit().map_err(StoreError::io(&self.path))?;
        Ok(self.path)
    }
}

fn inspect(path: &Path) -> std::io::Result<Option<Metadata>> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_symlink() => Err(Error::other(
            "it is a symbolic link, which could lead outside the project; put the real thing in its place",
        )),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
