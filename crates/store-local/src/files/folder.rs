//! A project's `.autopilot/` folder. Every read and write in it goes through here.
//!
//! The folder may come from a clone, so a symbolic link in it is refused and never followed. If it is
//! itself a link, it is only read.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{Error, ErrorKind, Read, Write};
use std::path::{Component, Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use autopilot_core::{RecordId, StoreError, StoreResult, text};

/// The largest file that is read whole, logs aside.
const MAX_BYTES: u64 = 32 * 1024 * 1024;

const LOCK: &str = ".lock";

/// What git must be told: to keep both sides of a log, and to pass over locks and half-written files.
const GIT_RULES: [(&str, [&str; 2]); 2] = [
    (".gitattributes", ["progress.md merge=union", "token-usage.md merge=union"]),
    (".gitignore", [LOCK, ".*.md.??????"]),
];

/// `.autopilot/`, or a folder in it. It may not exist yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StateDir {
    top: PathBuf,
    path: PathBuf,
}

/// The right to change the state files. The system takes it back from a process that dies.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

impl StateDir {
    /// The folder of the project at `root`.
    pub fn of(root: &Path) -> Self {
        let top = root.join(".autopilot");
        Self { path: top.clone(), top }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder in this one for `name`, which may be any text: what can't be in a file name is encoded.
    pub fn subfolder(&self, name: &str) -> Self {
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
    pub fn subfolders(&self) -> Vec<Self> {
        let entries = self.path.read_dir().into_iter().flatten().flatten();
        entries
            .filter(|entry| {
                entry.file_type().is_ok_and(|kind| kind.is_dir() || entry.path().is_dir())
            })
            .map(|entry| Self { top: self.top.clone(), path: entry.path() })
            .collect()
    }

    /// Makes the folder and those above it, if they aren't there.
    pub fn create(&self) -> StoreResult<&Path> {
        let folders: Vec<_> =
            self.path.ancestors().take_while(|path| path.starts_with(&self.top)).collect();
        for folder in folders.into_iter().rev() {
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

    /// Makes the folder, waits until no other writer is at work in the project, and sets git's rules.
    pub fn lock(&self) -> StoreResult<Lock> {
        self.create()?;
        let top = Self { top: self.top.clone(), path: self.top.clone() };
        let file = top.open_to_append(LOCK)?;
        file.lock().map_err(StoreError::io(&self.top.join(LOCK)))?;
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
    pub fn file(&self, name: &str) -> StoreResult<(PathBuf, Option<Metadata>)> {
        for folder in self.path.ancestors().take_while(|folder| *folder != self.top) {
            inspect(folder).map_err(StoreError::io(folder))?;
        }
        let path = self.path.join(name);
        let check = || {
            if !Path::new(name)
                .components()
                .map(|part| matches!(part, Component::Normal(_)))
                .eq([true])
            {
                return Err(Error::other("that is not a file's name"));
            }
            match inspect(&path)? {
                Some(metadata) if !metadata.is_file() => {
                    Err(Error::other("it is not an ordinary file"))
                }
                metadata => Ok(metadata),
            }
        };
        let metadata = check().map_err(StoreError::io(&path))?;
        Ok((path, metadata))
    }

    /// Opens the file `name` to read it, if it is there.
    pub fn open(&self, name: &str) -> StoreResult<Option<File>> {
        let (path, Some(_)) = self.file(name)? else { return Ok(None) };
        match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            result => result.map(Some).map_err(StoreError::io(&path)),
        }
    }

    /// Opens the file `name` to read it and add to it. [`StateDir::create`] comes first.
    pub fn open_to_append(&self, name: &str) -> StoreResult<File> {
        let (path, _) = self.file(name)?;
        OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .open(&path)
            .map_err(StoreError::io(&path))
    }

    /// The text of the file `name`, if it is there.
    pub fn read(&self, name: &str) -> StoreResult<Option<String>> {
        Ok(self.read_bytes(name)?.map(|bytes| text::decode(&bytes).into_owned()))
    }

    /// The text of the file `name`, unless writing it back would lose some. A missing file is empty.
    pub(super) fn read_to_rewrite(&self, name: &str) -> StoreResult<String> {
        let bytes = self.read_bytes(name)?.unwrap_or_default();
        let text = text::decode_exactly(&bytes);
        Ok(text.map_err(|error| error.in_file(&self.path.join(name)))?.into_owned())
    }

    pub(super) fn read_bytes(&self, name: &str) -> StoreResult<Option<Vec<u8>>> {
        let Some(mut file) = self.open(name)? else { return Ok(None) };
        let mut read = || {
            if file.metadata()?.len() > MAX_BYTES {
                return Err(Error::other("it is larger than 32 MiB"));
            }
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            Ok(Some(bytes))
        };
        read().map_err(StoreError::io(&self.path.join(name)))
    }

    /// Writes the next content of the file `name` beside it. [`StateDir::create`] comes first.
    pub fn stage(&self, name: &str, content: impl AsRef<[u8]>) -> StoreResult<Staged> {
        let (path, metadata) = self.file(name)?;
        let stage = || {
            // A rename would replace a file that its owner has protected.
            if metadata.is_some_and(|metadata| metadata.permissions().readonly()) {
                return Err(Error::new(ErrorKind::PermissionDenied, "the file is read-only"));
            }
            let mut file = AtomicWriteFile::open(&path)?;
            file.write_all(content.as_ref()).map(|()| file)
        };
        Ok(Staged { file: stage().map_err(StoreError::io(&path))?, path })
    }
}

/// A file's next content. Dropping it leaves the file as it was.
#[derive(Debug)]
pub struct Staged {
    file: AtomicWriteFile,
    path: PathBuf,
}

impl Staged {
    /// Puts the content in place, atomically and durably, and gives the file's path.
    pub fn commit(self) -> StoreResult<PathBuf> {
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

/// Makes a new name durable: it lives in the folder, not in the file. Windows has no such call, or need.
pub(crate) fn sync_parent(path: &Path) -> std::io::Result<()> {
    match path.parent() {
        Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}
