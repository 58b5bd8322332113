//! `bridge.json`: the servers to run, who else may call them, and the limits.
//!
//! An unknown key is an error, since a mistyped one could widen a grant or drop an argument.

mod import;
mod server;

use std::collections::HashSet;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::Path;
use std::time::{Duration, SystemTime};

use autopilot_core::Invalid;
use autopilot_core::text::check_name;
use serde::{Deserialize, Serialize};

pub use import::{Candidate, read_candidates};
pub use server::{EnvValue, ServerConfig};

use crate::BridgeError;
use crate::files::{Version, open_lock, read_own, write_own};
use crate::wire::{Grant, MAX_MESSAGE_BYTES};

/// The bridge's config.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    version: Version,
    /// What the tower calls this laptop, instead of its host name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The servers.
    pub servers: Vec<ServerConfig>,
    /// Who else may call what.
    #[serde(deserialize_with = "exact_grants")]
    pub grants: Vec<Grant>,
    /// The limits.
    pub limits: Limits,
}

/// On the wire a grant may have keys from a later version. Here one would be a typing mistake.
fn exact_grants<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<Grant>, D::Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "a grant: an object with `user` and `server`")]
    struct Exact {
        user: String,
        server: String,
        tool: Option<String>,
    }

    let grants = Vec::<Exact>::deserialize(input)?.into_iter();
    Ok(grants
        .map(|Exact { user, server, tool }| Grant { user: user_name(&user), server, tool })
        .collect())
}

/// A user's name as a tower keeps it. Any other spelling would make a grant that never holds.
pub fn user_name(typed: &str) -> String {
    typed.trim().to_ascii_lowercase()
}

/// What the bridge allows a call or a server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    /// The longest line to or from a server.
    pub max_message_bytes: NonZeroUsize,
    /// How many calls may be in flight.
    pub max_calls: NonZeroUsize,
    /// How long a call may go without a result or progress.
    pub call_timeout_seconds: NonZeroU32,
    /// How long a server may take to start and list its tools.
    pub start_timeout_seconds: NonZeroU32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_message_bytes: const { NonZeroUsize::new(MAX_MESSAGE_BYTES).unwrap() },
            max_calls: const { NonZeroUsize::new(256).unwrap() },
            call_timeout_seconds: const { NonZeroU32::new(300).unwrap() },
            start_timeout_seconds: const { NonZeroU32::new(60).unwrap() },
        }
    }
}

impl Limits {
    pub(crate) fn call_timeout(&self) -> Duration {
        Duration::from_secs(self.call_timeout_seconds.get().into())
    }

    pub(crate) fn start_timeout(&self) -> Duration {
        Duration::from_secs(self.start_timeout_seconds.get().into())
    }
}

impl Config {
    /// Reads the config. A missing file is an empty one.
    pub fn load(path: &Path) -> Result<Self, BridgeError> {
        let config: Self = read_own(path)?.unwrap_or_default();
        config.check().map_err(|invalid| BridgeError::bad_file(path, invalid))?;
        Ok(config)
    }

    /// Changes the config under a lock. If it can't be read, or `change` fails, the file is left as it is.
    pub fn update<R>(
        path: &Path,
        change: impl FnOnce(&mut Self) -> Result<R, BridgeError>,
    ) -> Result<R, BridgeError> {
        let _held = open_lock(&path.with_extension("lock"))
            .and_then(|file| file.lock().map(|()| file))
            .map_err(BridgeError::io(path))?;
        let before = Self::load(path)?;
        let mut config = before.clone();
        let result = change(&mut config)?;
        config.check()?;
        if config != before || !path.exists() {
            write_own(path, &config)?;
        }
        Ok(result)
    }

    fn check(&self) -> Result<(), Invalid> {
        self.name.iter().try_for_each(|name| check_name("the laptop's name", name))?;
        let mut ids = HashSet::new();
        for server in &self.servers {
            server.check()?;
            if !ids.insert(&server.id) {
                return Err(Invalid(format!("two servers have the id `{}`", server.id)));
            }
        }
        self.grants.iter().try_for_each(|grant| check_name("a grant's user", &grant.user))
    }

    /// The server called `id`.
    pub fn server(&self, id: &str) -> Option<&ServerConfig> {
        self.servers.iter().find(|server| server.id == id)
    }

    /// Adds a server under a name that is free. It starts with no grants.
    pub fn add(&mut self, server: ServerConfig) -> Result<(), BridgeError> {
        if self.server(&server.id).is_some() {
            return Err(BridgeError::Duplicate(server.id));
        }
        server.check()?;
        self.grants.retain(|grant| grant.server != server.id);
        self.servers.push(server);
        Ok(())
    }

    /// Removes a server and its grants.
    pub fn remove(&mut self, id: &str) -> Result<(), BridgeError> {
        self.server(id).ok_or_else(|| BridgeError::UnknownServer(id.to_owned()))?;
        self.servers.retain(|server| server.id != id);
        self.grants.retain(|grant| grant.server != id);
        Ok(())
    }

    /// Lets `user`, a [`user_name`], call these tools of `server`, or all of them if none is named.
    pub fn grant(&mut self, user: &str, server: &str, tools: &[String]) -> Result<(), BridgeError> {
        self.server(server).ok_or_else(|| BridgeError::UnknownServer(server.to_owned()))?;
        for tool in tools.iter().cloned().map(Some).chain(tools.is_empty().then_some(None)) {
            let grant = Grant { user: user.to_owned(), server: server.to_owned(), tool };
            if !self.grants.contains(&grant) {
                self.grants.push(grant);
            }
        }
        Ok(())
    }

    /// Takes back `user`'s grants: all, those for one server, or those for some of its tools.
    ///
    /// It fails rather than leave the user able to call a tool that was named.
    pub fn revoke(
        &mut self,
        user: &str,
        server: Option<&str>,
        tools: &[String],
    ) -> Result<(), BridgeError> {
        let concerns =
            |grant: &Grant| grant.user == user && server.is_none_or(|id| id == grant.server);
        let whole = self.grants.iter().find(|grant| concerns(grant) && grant.tool.is_none());
        if let Some(Grant { server, .. }) = whole.filter(|_| !tools.is_empty()) {
            return Err(BridgeError::NoSuchGrant(format!(
                "`{user}` is granted all of `{server}`: take that back, then grant the tools to keep"
            )));
        }
        let has = |tool: Option<&String>| {
            self.grants.iter().any(|grant| {
                concerns(grant) && tool.is_none_or(|tool| grant.tool.as_ref() == Some(tool))
            })
        };
        if !has(None) || !tools.iter().all(|tool| has(Some(tool))) {
            return Err(BridgeError::NoSuchGrant(format!(
                "`{user}` has no such grant, so nothing was taken back"
            )));
        }
        self.grants.retain(|grant| {
            let named = grant.tool.as_ref().is_some_and(|tool| tools.contains(tool));
            !(concerns(grant) && (tools.is_empty() || named))
        });
        Ok(())
    }
}

/// Tells one content of the config file from the next, at the cost of one `stat`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Revision {
    modified: Option<SystemTime>,
    bytes: u64,
    inode: u64,
}

impl Revision {
    pub(crate) fn of(path: &Path) -> Self {
        path.metadata().map_or_else(
            |_| Self::default(),
            |metadata| Self {
                modified: metadata.modified().ok(),
                bytes: metadata.len(),
                #[cfg(unix)]
                inode: std::os::unix::fs::MetadataExt::ino(&metadata),
                #[cfg(not(unix))]
                inode: 0,
            },
        )
    }
}
