//! Reading and replacing small configuration files.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use autopilot_core::text;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::DetectError;

/// The largest config file. Claude Code's own has been seen at a tenth of this.
const MAX_BYTES: u64 = 256 * 1024 * 1024;

/// The format version of the files that this crate writes.
const VERSION: u32 = 1;

/// Who may read a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Whoever could before.
    Unchanged,
    /// Its owner alone.
    Owner,
}

/// A file's text, or `None` if there is no such file.
pub(crate) fn read_text(path: &Path) -> Result<Option<String>, DetectError> {
    Ok(read_bytes(path)?.map(|bytes| text::decode(&bytes).into_owned()))
}

/// [`read_text`], unless writing the text back would lose some of it.
pub(crate) fn read_to_rewrite(path: &Path) -> Result<Option<String>, DetectError> {
    let Some(bytes) = read_bytes(path)? else { return Ok(None) };
    let text = text::decode_exactly(&bytes).map_err(|error| DetectError::Syntax {
        path: path.to_owned(),
        line: error.line,
        reason: error.to_string(),
    })?;
    Ok(Some(text.into_owned()))
}

fn read_bytes(path: &Path) -> Result<Option<Vec<u8>>, DetectError> {
    let read = || {
        // Looking first keeps us from opening a pipe or device that a repository has linked to.
        let metadata = path.metadata()?;
        if !metadata.is_file() || metadata.len() > MAX_BYTES {
            return Err(std::io::Error::other("it is not an ordinary file of at most 256 MiB"));
        }
        std::fs::read(path)
    };
    match read() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some).map_err(DetectError::io(path)),
    }
}

/// Replaces a file atomically and durably, and makes its folder if need be.
pub fn replace_file(path: &Path, content: &[u8], access: Access) -> Result<(), DetectError> {
    let write = || {
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder)?;
        }
        let options = &mut AtomicWriteFile::options();
        if access == Access::Owner {
            // Elsewhere, the user's folders are private already.
            #[cfg(unix)]
            {
                use atomic_write_file::unix::OpenOptionsExt as _;
                use std::os::unix::fs::OpenOptionsExt as _;
                options.preserve_mode(false).mode(0o600);
            }
        }
        let mut file = options.open(path)?;
        file.write_all(content)?;
        file.commit()
    };
    write().map_err(DetectError::io(path))
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// Reads one of our own JSON files. A missing one is empty.
pub(crate) fn read_own<T: DeserializeOwned + Default>(path: &Path) -> Result<T, DetectError> {
    let Some(text) = read_text(path)? else { return Ok(T::default()) };
    let syntax = |error| DetectError::json(path, &error);
    let Versioned { version, content: serde::de::IgnoredAny } =
        serde_json::from_str(&text).map_err(syntax)?;
    if version > VERSION {
        return Err(DetectError::Newer { path: path.to_owned(), version });
    }
    serde_json::from_str(&text).map_err(syntax)
}

/// Writes one of our own JSON files, for its owner alone.
pub(crate) fn write_own<T: Serialize>(path: &Path, content: &T) -> Result<(), DetectError> {
    let json = serde_json::to_string_pretty(&Versioned { version: VERSION, content });
    let json = json.map_err(std::io::Error::from).map_err(DetectError::io(path))?;
    replace_file(path, (json + "\n").as_bytes(), Access::Owner)
}

/// Changes one of our own JSON files under a lock, so that two commands lose neither's change.
pub(crate) fn update_own<T, R>(
    path: &Path,
    change: impl FnOnce(&mut T) -> R,
) -> Result<R, DetectError>
where
    T: Serialize + DeserializeOwned + Default,
{
    let lock = || {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file = File::create(path.with_extension("lock"))?;
        file.lock().map(|()| file)
    };
    let _held = lock().map_err(DetectError::io(path))?;
    let mut content = read_own(path)?;
    let result = change(&mut content);
    write_own(path, &content)?;
    Ok(result)
}
