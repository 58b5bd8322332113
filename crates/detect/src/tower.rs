//! A configured tower, and how to reach it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use autopilot_core::{Endpoint, Invalid};
use serde::{Deserialize, Serialize};
use url::Url;

/// A tower's base address, such as `https://tower.example`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct BaseUrl(Url);

impl BaseUrl {
    /// The address of `path` on this tower, as in `join("api/bridge")`.
    pub fn join(&self, path: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!(
            "{}/{}",
            self.0.path().trim_end_matches('/'),
            path.trim_start_matches('/')
        ));
        url
    }

    /// The address as a URL.
    pub fn url(&self) -> &Url {
        &self.0
    }
}

/// Reads an address with or without `/mcp` at its end.
impl FromStr for BaseUrl {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut url = http_url(text)?;
        if url.password().is_some() || !url.username().is_empty() || url.query().is_some() {
            return Err(Invalid("a tower's address holds no user, password or query: give the token with `autopilot login`".into()));
        }
        let path = url.path().trim_end_matches('/').trim_end_matches("/mcp").to_owned();
        url.set_path(&path);
        url.set_fragment(None);
        Ok(Self(url))
    }
}

impl TryFrom<String> for BaseUrl {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl From<BaseUrl> for String {
    fn from(url: BaseUrl) -> Self {
        url.to_string()
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

/// Reads an HTTP address. The error doesn't quote it, since it may hold a secret.
pub(crate) fn http_url(text: &str) -> Result<Url, Invalid> {
    Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(
        || {
            Invalid(
                "a tower's address starts with https:// or http://, as in http://localhost:3000"
                    .into(),
            )
        },
    )
}

/// Where a tower is named.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    /// The `--tower` flag.
    Flag,
    /// `AUTOPILOT_URL`.
    Variable,
    /// A config file.
    File {
        /// The file.
        path: PathBuf,
        /// The server entry's name. Our own config file has none.
        entry: Option<String>,
    },
}

impl Source {
    /// The config file, if it is one.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File { path, .. } => Some(path),
            Self::Flag | Self::Variable => None,
        }
    }

    /// The server entry's name, if it is one.
    pub fn entry(&self) -> Option<&str> {
        match self {
            Self::File { entry, .. } => entry.as_deref(),
            Self::Flag | Self::Variable => None,
        }
    }

    /// The source in words, with the entry's name.
    pub fn place(&self) -> String {
        match self {
            Self::File { entry: Some(name), .. } => format!("the entry `{name}` in {self}"),
            Self::File { entry: None, .. } => format!("`tower:` in {self}"),
            Self::Flag | Self::Variable => self.to_string(),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag => f.write_str("--tower"),
            Self::Variable => f.write_str("AUTOPILOT_URL"),
            Self::File { path, .. } => path.display().fmt(f),
        }
    }
}

/// The tower that keeps a project's state.
#[derive(Debug, Clone)]
pub struct Tower {
    /// How to reach it.
    pub endpoint: Endpoint,
    /// Its URL or program, with nothing secret in it.
    pub label: String,
    /// Where it is named.
    pub source: Source,
}

impl Tower {
    /// What tells this tower from any other, whatever the token: its origin, or a digest of how it is started.
    pub fn identity(&self) -> String {
        match &self.endpoint {
            Endpoint::Http { url, .. } => url.origin().ascii_serialization(),
            Endpoint::Stdio { command, args, .. } => {
                format!(
                    "stdio:{}",
                    crate::trust::digest(format!("{command}\0{}", args.join("\0")).as_bytes())
                )
            }
        }
    }

    /// Its base address, if it is reached over HTTP.
    pub fn base_url(&self) -> Option<BaseUrl> {
        let Endpoint::Http { url, .. } = &self.endpoint else { return None };
        let prefix = url.path().trim_end_matches('/').strip_suffix("/mcp").unwrap_or_default();
        format!("{}{prefix}", url.origin().ascii_serialization()).parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_end_in_a_slash_or_mcp() {
        for text in [
            "https://tower.example/team",
            "HTTPS://Tower.Example/team/",
            " https://tower.example/team/mcp/ ",
        ] {
            assert_eq!(
                text.parse::<BaseUrl>().unwrap().join("mcp").as_str(),
                "https://tower.example/team/mcp"
            );
        }
        for text in ["localhost:3000", "tower.example", "https://dev:secret@tower.example"] {
            assert!(!text.parse::<BaseUrl>().unwrap_err().0.contains("secret"));
        }
    }
}
