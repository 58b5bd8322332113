//! Why the configuration can't be used.

use std::path::{Path, PathBuf};

/// A fault in the configuration. No variant's text holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum DetectError {
    /// A file can't be read or written.
    #[error("can't use {}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: std::io::Error,
    },
    /// A file doesn't parse.
    #[error("{}:{line}: {reason}", path.display())]
    Syntax {
        /// The file.
        path: PathBuf,
        /// The line, counted from 1.
        line: usize,
        /// What the parser said.
        reason: String,
    },
    /// An entry, flag or variable names a tower in a way that can't work.
    #[error("{place}: {reason}")]
    BadTower {
        /// Where it is named.
        place: String,
        /// What is wrong.
        reason: String,
    },
    /// An entry uses a variable that isn't set.
    #[error("{place} uses ${{{name}}}, which is not set")]
    UnsetVariable {
        /// The entry and its file.
        place: String,
        /// The variable.
        name: String,
    },
    /// An entry that came with the repository hasn't been trusted as it now stands.
    #[error("{place} is not trusted, and it {risk}")]
    Untrusted {
        /// The entry and its file.
        place: String,
        /// What it would do.
        risk: String,
    },
    /// A token would cross the network unencrypted.
    #[error("the token would go to {host} over plain HTTP, where anyone on the way can read it")]
    PlainHttp {
        /// The tower's host.
        host: String,
    },
    /// One of our own files was written by a later release.
    #[error("{} has format version {version}, which is newer than this autopilot", path.display())]
    Newer {
        /// The file.
        path: PathBuf,
        /// Its version.
        version: u32,
    },
}

impl DetectError {
    pub(crate) fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    /// A JSON error. A type error would quote the value, which may be a token, so it gets fixed words.
    pub(crate) fn json(path: &Path, error: &serde_json::Error) -> Self {
        let reason = match error.classify() {
            serde_json::error::Category::Eof => "the JSON ends too early".to_owned(),
            serde_json::error::Category::Data => {
                format!("the value before column {} has the wrong type", error.column())
            }
            _ => format!("not valid JSON: {error}"),
        };
        Self::Syntax { path: path.to_owned(), line: error.line().max(1), reason }
    }
}
