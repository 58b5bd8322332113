//! What can go wrong in any back end.

use std::path::{Path, PathBuf};

/// Input that breaks a rule of the domain. The text names the cause and what would be accepted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Why a [`Store`](crate::Store) call failed. No variant's text holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The input is wrong, and sending it again won't help.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// An id names nothing. The text says which, such as ``no checkpoint `…` ``.
    #[error("{0}")]
    NotFound(String),
    /// A file or folder can't be read or written.
    #[error("can't use {}: {source}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: std::io::Error,
    },
    /// A file holds something that only its owner can put right, such as conflict markers.
    #[error("{}:{line}: {reason}", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// The line, counted from 1.
        line: usize,
        /// What is wrong there.
        reason: String,
    },
    /// The tower didn't answer. A write may or may not have been stored.
    #[error("{0}")]
    Unreachable(String),
    /// The tower doesn't accept the token, or none was given.
    #[error("{0}")]
    TokenRefused(String),
    /// The token is good, but its role or scopes don't allow this.
    #[error("{0}")]
    Forbidden(String),
    /// The database behind the store failed.
    #[error("{0}")]
    Database(String),
    /// The server answered, but doesn't offer this tool.
    #[error("the server has no `{0}` tool")]
    MissingTool(String),
    /// The server answered with an error of no known kind, or with something that isn't the contract.
    #[error("{0}")]
    Protocol(String),
}

impl StoreError {
    /// For `map_err`: ties an I/O error to the path that it concerns.
    pub fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    /// Whether the same call may succeed later with nothing changed on the caller's side.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Database(_))
    }

    /// Whether no call to this tower can succeed just now: it is down, or it refuses the token.
    pub fn shuts_out(&self) -> bool {
        self.is_outage() || matches!(self, Self::TokenRefused(_))
    }
}
