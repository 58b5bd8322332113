//! The parts of Claude Code's JSON files that can name a tower.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::files::{read_own, read_text, write_own};
use crate::{DetectError, Homes};

/// The names that a tower's entry may have, in the order in which they are tried.
pub(crate) const ENTRY_NAMES: [&str; 2] = ["control-tower", "autopilot"];

/// Agents rewrite their files in place, so one that doesn't parse is read this many more times, this far apart.
const REREADS: (u32, Duration) = (10, Duration::from_millis(25));

/// From this size on, parsing a file takes longer than reading what we kept from last time.
const CACHE_FROM_BYTES: u64 = 32 * 1024;

/// A file, or one project's part of `.claude.json`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Scope {
    mcp_servers: Option<Map<String, Value>>,
    disabled_mcp_servers: Option<Vec<String>>,
    disabled_mcpjson_servers: Option<Vec<String>>,
    projects: Option<BTreeMap<String, Option<Scope>>>,
}

impl Scope {
    /// Every server entry.
    pub(crate) fn servers(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.mcp_servers.iter().flatten()
    }

    /// The server entry called `name`.
    pub(crate) fn server(&self, name: &str) -> Option<&Value> {
        self.mcp_servers.as_ref()?.get(name)
    }

    /// The part for the project at `root`.
    pub(crate) fn project(&self, root: &Path) -> Option<&Self> {
        let parts = self.projects.iter().flatten();
        let mut parts = parts.filter_map(|(path, part)| Some((Path::new(path), part.as_ref()?)));
        // The root is a real path, and the agent may have come to it through a link.
        let is_linked = |(path, part): &(&Path, &Self)| {
            part.has_ours() && dunce::canonicalize(path).is_ok_and(|real| real == root)
        };
        let exact = parts.clone().find(|(path, part)| *path == root && part.has_ours());
        exact.or_else(|| parts.find(is_linked)).map(|(_, part)| part)
    }

    /// Whether the user has switched `name` off with `/mcp`.
    pub(crate) fn disables(&self, name: &str) -> bool {
        self.disabled_mcp_servers.iter().flatten().any(|disabled| disabled == name)
    }

    /// Whether the user has rejected the entry `name` of `.mcp.json`.
    pub(crate) fn rejects(&self, name: &str) -> bool {
        self.disabled_mcpjson_servers.iter().flatten().any(|rejected| rejected == name)
    }

    /// Drops all that isn't about an entry of ours, and says whether anything is left.
    fn keep_ours(&mut self) -> bool {
        self.mcp_servers
            .iter_mut()
            .for_each(|servers| servers.retain(|name, _| ENTRY_NAMES.contains(&name.as_str())));
        if let Some(projects) = &mut self.projects {
            projects.retain(|_, scope| scope.as_mut().is_some_and(Self::keep_ours));
        }
        self.has_ours()
    }

    fn has_ours(&self) -> bool {
        ENTRY_NAMES
            .iter()
            .any(|name| self.server(name).is_some() || self.disables(name) || self.rejects(name))
    }
}

/// A file that can't be read as it is.
pub(crate) struct Unreadable {
    pub(crate) error: DetectError,
    /// Whether its text has one of our names as a key.
    pub(crate) names_us: bool,
}

/// Reads an agent's JSON file. `None` means that there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<Scope>, Unreadable> {
    let mut rereads = REREADS.0;
    loop {
        let text = read_text(path).map_err(|error| Unreadable { error, names_us: false })?;
        let Some(text) = text else { return Ok(None) };
        match serde_json::from_str(&text) {
            Ok(scope) => return Ok(Some(scope)),
            Err(error) if rereads == 0 => {
                return Err(Unreadable {
                    error: DetectError::json(path, &error),
                    names_us: names_us(&text),
                });
            }
            Err(_) => tracing::debug!(?path, "a config file doesn't parse: reading it again"),
        }
        std::thread::sleep(REREADS.1);
        rereads -= 1;
    }
}

/// Reads a `.mcp.json`. One that has an entry of ours but no `mcpServers` is an error, not a fall-back.
pub(crate) fn read_project(path: &Path) -> Result<Option<Scope>, Unreadable> {
    let scope = read(path)?;
    if scope.as_ref().is_some_and(|scope| scope.mcp_servers.is_none())
        && let Ok(Some(text)) = read_text(path)
        && let Some(before) = text.lines().position(names_us)
    {
        let reason = "a server's entry counts only inside `\"mcpServers\": {…}`".to_owned();
        let error = DetectError::Syntax { path: path.to_owned(), line: before + 1, reason };
        return Err(Unreadable { error, names_us: true });
    }
    Ok(scope)
}

fn names_us(text: &str) -> bool {
    ENTRY_NAMES.iter().any(|name| {
        text.split(&format!("\"{name}\""))
            .skip(1)
            .map(str::trim_start)
            .any(|after| after.is_empty() || after.starts_with(':'))
    })
}

#[derive(Default, Serialize, Deserialize)]
struct Cached {
    file: String,
    scope: Scope,
}

/// Like [`read`], for `.claude.json`: it grows to megabytes, so our part is kept until the file changes.
pub(crate) fn read_large(path: &Path, homes: &Homes) -> Result<Option<Scope>, Unreadable> {
    let version = || path.metadata().ok().and_then(|metadata| version_of(path, &metadata));
    let Some(file) = version() else { return read(path) };
    let cache = homes.data.join("cache/claude-config.json");
    if let Ok(cached) = read_own::<Cached>(&cache)
        && cached.file == file
    {
        return Ok(Some(cached.scope));
    }
    let Some(mut scope) = read(path)? else { return Ok(None) };
    scope.keep_ours();
    let cached = Cached { file, scope };
    if version().as_ref() == Some(&cached.file)
        && let Err(error) = write_own(&cache, &cached)
    {
        tracing::debug!(%error, "the agent's config will be parsed again next time");
    }
    Ok(Some(cached.scope))
}

/// What tells this content of a file from the next, or `None` if it shouldn't be cached.
fn version_of(path: &Path, metadata: &Metadata) -> Option<String> {
    let modified = metadata.modified().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    // A second write within one tick of the file system's clock would look the same.
    let tick = if modified.subsec_nanos() == 0 {
        Duration::from_secs(2)
    } else {
        Duration::from_millis(20)
    };
    let settled = SystemTime::UNIX_EPOCH.elapsed().ok()?.abs_diff(modified) > tick;
    (settled && metadata.len() >= CACHE_FROM_BYTES).then(|| {
        format!("{} {} {modified:?} {:?}", path.display(), metadata.len(), metadata.created().ok())
    })
}
