//! Servers in other programs' config files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{EnvValue, ServerConfig};
use crate::BridgeError;
use crate::files::{explain, read_text};

/// A server that another program's file names.
#[derive(Debug)]
pub struct Candidate {
    /// Its name there.
    pub id: String,
    /// The server, or why it can't be bridged.
    pub server: Result<ServerConfig, String>,
}

/// A whole file, or one project's part of `.claude.json`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object with `mcpServers` or `servers`")]
struct Scope {
    mcp_servers: Option<Map<String, Value>>,
    /// A map by name in VS Code's file, and a list with ids in a bridge's.
    servers: Value,
    projects: Option<BTreeMap<PathBuf, Option<Scope>>>,
    disabled_mcp_servers: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Entry {
    name: Option<String>,
    command: Option<String>,
    args: Option<Vec<String>>,
    env: Option<BTreeMap<String, EnvValue>>,
    cwd: Option<String>,
    #[serde(alias = "httpUrl", alias = "serverUrl")]
    url: Option<Value>,
    disabled: Option<bool>,
    expand_args: Option<bool>,
}

/// Reads the servers in an `.mcp.json`, a Claude or VS Code config, or another bridge's config.
///
/// `path` is absolute. Of the projects in `.claude.json`, only the one at `project` is read.
pub fn read_candidates(path: &Path, project: &Path) -> Result<Vec<Candidate>, BridgeError> {
    let text = read_text(path).map_err(BridgeError::io(path))?;
    // Editors allow comments and trailing commas in their files.
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let file: Value = jsonc_parser::parse_to_serde_value(&text, &options)
        .map_err(|error| BridgeError::bad_file(path, format!("not valid JSON: {error}")))?;
    let file =
        Scope::deserialize(file).map_err(|error| BridgeError::bad_file(path, explain(&error)))?;
    let local = file.projects.and_then(|mut all| all.remove(project)).flatten().unwrap_or_default();
    let folder = project_of(path);

    let mut found = Vec::new();
    let mut take = |entries: Map<String, Value>, folder| {
        found.extend(entries.into_iter().map(|(id, entry)| candidate(id, entry, folder, true)));
    };
    take(local.mcp_servers.unwrap_or_default(), Some(project));
    take(file.mcp_servers.unwrap_or_default(), folder);
    match file.servers {
        Value::Object(entries) => take(entries, folder),
        Value::Array(entries) => found.extend(entries.into_iter().map(|entry| {
            let id = entry["id"].as_str().unwrap_or_default().to_owned();
            let mut listed = candidate(id, entry, None, false);
            if listed.id == "example" {
                listed.server = Err("it is the placeholder that `init` wrote".into());
            }
            listed
        })),
        _ => {}
    }

    // As in Claude Code, the project's own entry hides the user's.
    let mut seen = std::collections::HashSet::new();
    found.retain(|candidate| seen.insert(candidate.id.clone()));
    let disabled = local.disabled_mcp_servers.unwrap_or_default();
    for candidate in found.iter_mut().filter(|candidate| disabled.contains(&candidate.id)) {
        candidate.server = Err(DISABLED.into());
    }
    if found.is_empty() {
        return Err(BridgeError::bad_file(
            path,
            "it has no servers under `mcpServers` or `servers`",
        ));
    }
    Ok(found)
}

const DISABLED: &str = "it is switched off";

/// The project that a file belongs to, which is where its agent starts its servers.
fn project_of(path: &Path) -> Option<&Path> {
    let folder = path.parent()?;
    if folder.ends_with(".vscode") || folder.ends_with(".cursor") {
        return folder.parent();
    }
    path.ends_with(".mcp.json").then_some(folder)
}

/// VS Code's and Cursor's own variables, in terms that the bridge can expand.
fn without_editor_variables(text: &str, project: Option<&Path>) -> String {
    let text = text.replace("${env:", "${").replace("${userHome}", "${HOME}");
    match project {
        Some(project) => text.replace("${workspaceFolder}", &project.to_string_lossy()),
        None => text,
    }
}

fn candidate(id: String, entry: Value, folder: Option<&Path>, expands: bool) -> Candidate {
    let read = || {
        let entry = Entry::deserialize(entry).map_err(|error| explain(&error))?;
        if entry.disabled == Some(true) {
            return Err(DISABLED.to_owned());
        }
        let command = entry.command.ok_or(match entry.url {
            Some(_) => "it is a remote server, and only stdio servers are bridged",
            None => "it has no `command`",
        })?;
        let translate = |text: &str| {
            if expands { without_editor_variables(text, folder) } else { text.to_owned() }
        };
        let command = translate(&command);
        let args: Vec<_> = entry.args.iter().flatten().map(|arg| translate(arg)).collect();
        let env = entry.env.into_iter().flatten();
        let cwd = entry.cwd.map(|cwd| PathBuf::from(translate(&cwd)));
        let has_variable = args.iter().chain([&command]).any(|text| text.contains("${"));
        let server = ServerConfig {
            name: entry.name.filter(|name| *name != id),
            id: id.clone(),
            command,
            args,
            env: env
                .map(|(name, value)| (name, translate(value.expose()).as_str().into()))
                .collect(),
            cwd: match (folder, cwd) {
                (Some(folder), Some(cwd)) => Some(folder.join(cwd)),
                (folder, cwd) => cwd.or(folder.map(Path::to_owned)),
            },
            expand_args: entry.expand_args.unwrap_or(expands && has_variable),
        };
        server.check().map(|()| server).map_err(|invalid| invalid.0)
    };
    Candidate { server: read(), id }
}
