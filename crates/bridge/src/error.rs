//! Why the bridge, or a change to its config, can't go on.

use std::path::{Path, PathBuf};

/// A failure of the laptop's end. No variant's text holds a token or a server's variables.
#[derive(Debug, thiserror::Error)]
pub enum BridgeError {
    /// A file can't be read or written.
    #[error("can't use {}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: std::io::Error,
    },
    /// A file doesn't parse, or says something that can't work.
    #[error("{}: {reason}", path.display())]
    BadFile {
        /// The file.
        path: PathBuf,
        /// What is wrong, and on which line if that is known.
        reason: String,
    },
    /// A file was written by a later release.
    #[error("{} has format version {version}, which is newer than this autopilot", path.display())]
    Newer {
        /// The file.
        path: PathBuf,
        /// Its version.
        version: u32,
    },
    /// A name or a command can't be used.
    #[error(transparent)]
    Invalid(#[from] autopilot_core::Invalid),
    /// A server of that name is configured already.
    #[error("there is already a server named `{0}`")]
    Duplicate(String),
    /// No server has that name.
    #[error("there is no server named `{0}`")]
    UnknownServer(String),
    /// No grant matches the one to take back.
    #[error("{0}")]
    NoSuchGrant(String),
    /// Another process runs a bridge on the same config.
    #[error("a bridge is already running on {}", .0.display())]
    AlreadyRunning(PathBuf),
    /// The tower didn't answer as one.
    #[error("{0}")]
    Unreachable(String),
    /// The tower refused the token.
    #[error("{0}")]
    TokenRefused(String),
    /// Another bridge with this laptop's id has connected.
    #[error("another bridge has connected to the tower as this laptop")]
    Replaced {
        /// The file that holds the id.
        identity: PathBuf,
    },
    /// Only WebSocket was allowed, and the tower has none.
    #[error("this tower speaks only plain polling, and has no WebSocket")]
    NoWebSocket,
}

impl BridgeError {
    pub(crate) fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    pub(crate) fn bad_file(path: &Path, reason: impl ToString) -> Self {
        Self::BadFile { path: path.to_owned(), reason: reason.to_string() }
    }
}
