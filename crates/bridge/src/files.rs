//! The bridge's files: where they are, and how they are read and replaced.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use autopilot_core::text;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::BridgeError;
use crate::wire::BridgeId;

/// The format version of every file that the bridge writes.
const VERSION: u32 = 1;

/// The largest file that is read. Claude Code's config, which can be imported, grows to megabytes.
const MAX_BYTES: u64 = 256 * 1024 * 1024;

/// A file's `version`. One that was typed by hand may leave it out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Version(u32);

impl Default for Version {
    fn default() -> Self {
        Self(VERSION)
    }
}

/// Where one bridge keeps its files.
#[derive(Debug, Clone)]
pub struct Paths {
    /// The servers, grants and limits.
    pub config: PathBuf,
    /// The laptop's id. It is apart from the config, which people copy between machines.
    pub(crate) identity: PathBuf,
    /// Locked for as long as a bridge runs on the config.
    pub(crate) running: PathBuf,
    /// What the running bridge says of itself.
    pub(crate) status: PathBuf,
}

impl Paths {
    /// The files in the user's config and data folders.
    pub fn new(config: &Path, data: &Path) -> Self {
        Self {
            config: config.join("bridge.json"),
            identity: data.join("bridge-id.json"),
            running: config.join("bridge.running"),
            status: config.join("bridge-status.json"),
        }
    }

    /// The laptop's id, made on first use.
    pub(crate) fn bridge_id(&self) -> Result<BridgeId, BridgeError> {
        #[derive(Serialize, Deserialize)]
        struct Identity {
            version: Version,
            id: BridgeId,
        }

        if let Some(Identity { id, .. }) = read_own(&self.identity)? {
            return Ok(id);
        }
        let id = BridgeId::generate();
        write_own(&self.identity, &Identity { version: Version::default(), id }).map(|()| id)
    }
}

/// A file's text.
pub(crate) fn read_text(path: &Path) -> std::io::Result<String> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(std::io::Error::other("it is not an ordinary file of at most 256 MiB"));
    }
    match text::decode_exactly(&std::fs::read(path)?) {
        Ok(text) => Ok(text.into_owned()),
        Err(error) => Err(std::io::Error::other(format!("line {}: {error}", error.line))),
    }
}

/// Parses the text of the file at `path`.
fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, BridgeError> {
    serde_json::from_str(text).map_err(|error| {
        let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        let at = line.as_bytes().get(error.column().saturating_sub(1));
        let comment = error.is_syntax() && matches!(at, Some(b'/' | b'#'));
        let aside = if comment { " (JSON can't hold comments)" } else { "" };
        BridgeError::bad_file(path, explain(&error) + aside)
    })
}

/// A JSON error without the value that it quotes, which may be a secret.
pub(crate) fn explain(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.rsplit_once(", expected ") {
        Some((_, expected)) if message.starts_with("invalid ") => {
            format!(
                "expected {}",
                expected.replace("u32", "whole number").replace("usize", "whole number")
            )
        }
        _ if error.is_data() => message,
        _ => format!("not valid JSON: {message}"),
    }
}

/// Reads one of our own files. `None` means that there is no such file.
pub(crate) fn read_own<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, BridgeError> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object")]
    struct Header {
        #[serde(default)]
        version: Version,
    }

    let text = match read_text(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        text => text.map_err(BridgeError::io(path))?,
    };
    let Header { version: Version(version) } = parse(path, &text)?;
    if version > VERSION {
        return Err(BridgeError::Newer { path: path.to_owned(), version });
    }
    parse(path, &text).map(Some)
}

/// Replaces one of our own files atomically, for its owner alone. A link to it stays a link.
pub(crate) fn write_own(path: &Path, content: &impl Serialize) -> Result<(), BridgeError> {
    let write = || {
        make_folder_of(path)?;
        let options = &mut AtomicWriteFile::options();
        #[cfg(unix)]
        {
            use atomic_write_file::unix::OpenOptionsExt as _;
            use std::os::unix::fs::OpenOptionsExt as _;
            options.preserve_mode(false).mode(0o600);
        }
        let mut file = options.open(path.canonicalize().as_deref().unwrap_or(path))?;
        file.write_all((serde_json::to_string_pretty(content)? + "\n").as_bytes())?;
        file.commit()
    };
    write().map_err(BridgeError::io(path))
}

/// Opens a file that exists to be locked.
pub(crate) fn open_lock(path: &Path) -> std::io::Result<File> {
    make_folder_of(path)?;
    File::options().create(true).truncate(false).write(true).open(path)
}

fn make_folder_of(path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)
}
