//! The `autopilot` entry in each agent's list of MCP servers.
//!
//! An entry that is there already may be the user's tower, so it is never changed. Nor is one added over it,
//! except for Claude Code: only there does `autopilot mcp` find that tower and use it.

use std::path::Path;

use jsonc_parser::json;
use toml_edit::{DocumentMut, Item, Table};

use super::json::{JsonFile, remove_if_empty};
use super::{Change, inside};
use crate::agent_config::ENTRY_NAMES;
use crate::entry::runs_our_server;
use crate::files::{read_text, read_to_rewrite};
use crate::{DetectError, Environment, Workspace};

const NAME: &str = "autopilot";
const CODEX_FILE: &str = ".codex/config.toml";
const CODEX_KEY: &str = "mcp_servers";

/// Codex gives a server only the variables that its entry names. Without these it would use another back end.
const CODEX_VARIABLES: [&str; 9] = [
    "AUTOPILOT_URL",
    "AUTOPILOT_TOKEN",
    "AUTOPILOT_HOME",
    "AUTOPILOT_LANE",
    "AUTOPILOT_LOCAL",
    "AUTOPILOT_TRUST",
    "AUTOPILOT_MCP_POLICY",
    "AUTOPILOT_ALLOW_HTTP",
    "AUTOPILOT_TIMEOUT",
];

/// An agent that lists its servers in JSON.
struct Agent {
    name: &'static str,
    /// The folder, in the home or the project, that shows that the agent is used. Claude Code needs none.
    folder: Option<&'static str>,
    file: &'static str,
    key: &'static str,
}

const AGENTS: [Agent; 4] = [
    Agent { name: "Claude Code", folder: None, file: ".mcp.json", key: "mcpServers" },
    Agent { name: "Cursor", folder: Some(".cursor"), file: ".cursor/mcp.json", key: "mcpServers" },
    Agent {
        name: "Gemini CLI",
        folder: Some(".gemini"),
        file: ".gemini/settings.json",
        key: "mcpServers",
    },
    Agent { name: "VS Code", folder: Some(".vscode"), file: ".vscode/mcp.json", key: "servers" },
];

impl Agent {
    /// Whether the project's or the user's file has a server under one of our names. Claude Code's are detection's job.
    fn lists_us(&self, env: &Environment, root: &Path) -> bool {
        let lists = |base: &&Path| {
            let file = JsonFile::open(base.join(self.file)).map(|file| file.value());
            file.is_ok_and(|file| ENTRY_NAMES.iter().any(|name| file[self.key][name].is_object()))
        };
        self.folder.is_some() && [root, &env.homes.user].iter().any(lists)
    }
}

fn codex_lists_us(env: &Environment, root: &Path) -> bool {
    let lists = |path: &std::path::PathBuf| {
        let config: DocumentMut = read_text(path).ok()??.parse().ok()?;
        Some(
            ENTRY_NAMES
                .iter()
                .any(|name| config.get(CODEX_KEY).and_then(|it| it.get(name)).is_some()),
        )
    };
    let files = [root.join(CODEX_FILE), env.codex_dir().join("config.toml")];
    files.iter().any(|path| lists(path) == Some(true))
}

/// The agents that have a server under one of our names for this project, and haven't had it switched off.
pub fn registered_with(env: &Environment, workspace: &Workspace) -> Vec<&'static str> {
    let root = workspace.root();
    let claude = crate::choose::is_registered_with_claude(env, workspace).then_some(AGENTS[0].name);
    let others = AGENTS.iter().filter(|agent| agent.lists_us(env, root)).map(|agent| agent.name);
    claude.into_iter().chain(others).chain(codex_lists_us(env, root).then_some("Codex")).collect()
}

pub(super) fn add(env: &Environment, root: &Path) -> Result<Vec<Option<Change>>, DetectError> {
    let is_used =
        |folder: &str| [root, &env.homes.user].iter().any(|base| base.join(folder).is_dir());
    let mut changes = Vec::new();
    for agent in AGENTS.iter().filter(|agent| agent.folder.is_none_or(is_used)) {
        let file = JsonFile::in_project(root, agent.file)?;
        // The search for a tower stops at a `.mcp.json` that names us and isn't plain JSON.
        if agent.folder.is_none() {
            file.check_plain()?;
        }
        let servers = file.object(&file.top, agent.key)?;
        if agent.lists_us(env, root) {
            continue;
        }
        if servers.get(NAME).is_none() {
            let entry = match agent.key {
                "servers" => json!({ "type": "stdio", "command": "autopilot", "args": ["mcp"] }),
                _ => json!({ "command": "autopilot", "args": ["mcp"] }),
            };
            servers.append(NAME, entry);
        }
        changes.push(file.change(format!("register `autopilot mcp` with {}", agent.name)));
    }
    if (is_used(".codex") || env.codex_dir().is_dir()) && !codex_lists_us(env, root) {
        changes.push(edit_codex(root, "register `autopilot mcp` with Codex", |servers| {
            let mut entry = Table::new();
            entry["command"] = toml_edit::value("autopilot");
            entry["args"] = toml_edit::value(toml_edit::Array::from_iter(["mcp"]));
            entry["env_vars"] = toml_edit::value(toml_edit::Array::from_iter(CODEX_VARIABLES));
            servers.insert(NAME, Item::Table(entry)).is_none()
        })?);
    }
    Ok(changes)
}

pub(super) fn remove(root: &Path) -> Result<Vec<Option<Change>>, DetectError> {
    let summary = "remove the `autopilot` entry";
    let mut changes = Vec::new();
    for agent in &AGENTS {
        let file = JsonFile::in_project(root, agent.file)?;
        let written = &file.value()[agent.key][NAME];
        // One with more arguments is the user's own, and may name the tower.
        if runs_our_server(written)
            && written["args"] == serde_json::json!(["mcp"])
            && written["env"].is_null()
            && let Some(entry) =
                file.top.object_value(agent.key).and_then(|servers| servers.get(NAME))
        {
            entry.remove();
            remove_if_empty(&file.top, agent.key);
        }
        changes.push(file.change(summary));
    }
    changes.push(edit_codex(root, summary, |servers| {
        let is_ours = servers.get(NAME).and_then(|entry| {
            let args = entry.get("args")?.as_array()?.iter().map(toml_edit::Value::as_str);
            let is_plain = args.eq([Some("mcp")]) && entry.get("env").is_none();
            Some(is_plain && entry.get("command")?.as_str()? == "autopilot")
        });
        is_ours == Some(true) && servers.remove(NAME).is_some()
    })?);
    Ok(changes)
}

/// Lets `edit` change Codex's table of servers. It says whether it did.
fn edit_codex(
    root: &Path,
    summary: &str,
    edit: impl FnOnce(&mut dyn toml_edit::TableLike) -> bool,
) -> Result<Option<Change>, DetectError> {
    let path = inside(root, CODEX_FILE)?;
    let text = read_to_rewrite(&path)?.unwrap_or_default();
    let syntax = |offset: usize, reason: &str| DetectError::Syntax {
        path: path.clone(),
        line: text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1,
        reason: reason.to_owned(),
    };
    let mut document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| {
        syntax(error.span().map_or(0, |span| span.start), error.message())
    })?;
    let mut unheaded = Table::new();
    unheaded.set_implicit(true);
    let servers = document.entry(CODEX_KEY).or_insert(Item::Table(unheaded)).as_table_like_mut();
    if !edit(servers.ok_or_else(|| {
        syntax(text.find(CODEX_KEY).unwrap_or(0), "`mcp_servers` must be a table")
    })?) {
        return Ok(None);
    }
    let content = Some(document.to_string()).filter(|text| !text.trim().is_empty());
    Ok(Some(Change { path, summary: summary.to_owned(), content }))
}
