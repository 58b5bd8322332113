//! Claude Code's hooks and status line.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstNode, CstObject};
use jsonc_parser::json;
use serde_json::Value;

use super::Change;
use super::json::{JsonFile, remove_if_empty};
use crate::{DetectError, Environment};

const SHARED: &str = ".claude/settings.json";

/// The status line goes here, since one in the shared file would replace each teammate's own.
const PERSONAL: &str = ".claude/settings.local.json";

/// An event that the hook wants to hear of.
#[derive(Debug, Clone, Copy)]
pub struct HookEvent {
    /// Claude Code's name for it.
    pub name: &'static str,
    /// Which of its occurrences, if not all.
    pub matcher: Option<&'static str>,
}

/// Whether a hook or status line runs `autopilot SUBCOMMAND`, by any path and with any flags.
fn runs(handler: &Value, subcommand: &str) -> bool {
    let args = handler["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let mut words = handler["command"].as_str().unwrap_or_default().split_whitespace().chain(args);
    words.any(|word| {
        Path::new(word.trim_matches(['"', '\'']))
            .file_stem()
            .is_some_and(|name| name == "autopilot")
    }) && words.any(|word| word == subcommand)
}

fn has_hook(settings: &Value, event: &str) -> bool {
    let groups = settings["hooks"][event].as_array().into_iter().flatten();
    groups
        .filter_map(|group| group["hooks"].as_array())
        .flatten()
        .any(|handler| runs(handler, "hook"))
}

fn all_settings(env: &Environment, root: &Path) -> Result<Vec<Value>, DetectError> {
    let paths: [PathBuf; 3] =
        [env.claude_dir().join("settings.json"), root.join(SHARED), root.join(PERSONAL)];
    paths.into_iter().map(|path| Ok(JsonFile::open(path)?.value())).collect()
}

/// Those of `events` for which no settings file runs `autopilot hook`.
pub fn missing_hooks(
    env: &Environment,
    root: &Path,
    events: &[HookEvent],
) -> Result<Vec<&'static str>, DetectError> {
    let settings = all_settings(env, root)?;
    Ok(events
        .iter()
        .map(|event| event.name)
        .filter(|name| !settings.iter().any(|file| has_hook(file, name)))
        .collect())
}

pub(super) fn add_hooks(root: &Path, events: &[HookEvent]) -> Result<Option<Change>, DetectError> {
    let file = JsonFile::in_project(root, SHARED)?;
    let settings = file.value();
    let mut added = Vec::new();
    for event in events.iter().filter(|event| !has_hook(&settings, event.name)) {
        let groups = file.list(&file.object(&file.top, "hooks")?, event.name)?;
        let handlers = json!([{ "type": "command", "command": "autopilot hook", "timeout": 10 }]);
        groups.append(match event.matcher {
            Some(matcher) => json!({ "matcher": matcher, "hooks": handlers }),
            None => json!({ "hooks": handlers }),
        });
        added.push(event.name);
    }
    Ok(file.change(format!("run `autopilot hook` on {}", added.join(", "))))
}

pub(super) fn add_status_line(
    env: &Environment,
    root: &Path,
) -> Result<Option<Change>, DetectError> {
    if all_settings(env, root)?.iter().any(|settings| settings.get("statusLine").is_some()) {
        return Ok(None);
    }
    let file = JsonFile::in_project(root, PERSONAL)?;
    file.top.append("statusLine", json!({ "type": "command", "command": "autopilot statusline" }));
    Ok(file.change("show `autopilot statusline` as your status line"))
}

pub(super) fn remove(root: &Path) -> Result<Vec<Option<Change>>, DetectError> {
    let remove_from = |name| {
        let file = JsonFile::in_project(root, name)?;
        let settings = file.value();
        if let Some(status_line) =
            file.top.get("statusLine").filter(|_| runs(&settings["statusLine"], "statusline"))
        {
            status_line.remove();
        }
        let events = settings["hooks"].as_object().into_iter().flat_map(|events| events.keys());
        for event in events.filter(|event| has_hook(&settings, event)) {
            file.top.object_value("hooks").inspect(|hooks| remove_hook(hooks, event));
            remove_if_empty(&file.top, "hooks");
        }
        Ok(file.change("remove what runs autopilot"))
    };
    [SHARED, PERSONAL].into_iter().map(remove_from).collect()
}

fn remove_hook(hooks: &CstObject, event: &str) {
    for group in hooks.array_value(event).iter().flat_map(|groups| groups.elements()) {
        let handlers = group
            .as_object()
            .and_then(|group| group.array_value("hooks"))
            .map(|list| list.elements());
        let is_ours = |handler: &CstNode| {
            handler.to_serde_value().is_some_and(|handler| runs(&handler, "hook"))
        };
        let (ours, theirs): (Vec<_>, Vec<_>) = handlers.into_iter().flatten().partition(is_ours);
        if theirs.is_empty() && !ours.is_empty() {
            group.remove();
        } else {
            ours.into_iter().for_each(CstNode::remove);
        }
    }
    remove_if_empty(hooks, event);
}
