//! Claude Code's hooks and status line.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstNode, CstObject};
use jsonc_parser::json;
use serde_json::Value;

use super::json::{JsonFile, remove_if_empty};
use super::{Change, inside};
use crate::files::read_text;
use crate::{DetectError, Environment};

const SHARED: &str = ".claude/settings.json";

/// The status line goes here, since one in the shared file would replace each teammate's own.
const PERSONAL: &str = ".claude/settings.local.json";

/// What keeps that file out of git, which Claude Code sees to only if it makes the file itself.
const IGNORE_FILE: &str = ".claude/.gitignore";
const IGNORE_RULES: &str = "# Written by `autopilot init`.\nsettings.local.json\n";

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
    events: &[&'static str],
) -> Result<Vec<&'static str>, DetectError> {
    let settings = all_settings(env, root)?;
    Ok(events
        .iter()
        .copied()
        .filter(|name| !settings.iter().any(|file| has_hook(file, name)))
        .collect())
}

pub(super) fn add_hooks(root: &Path, events: &[&str]) -> Result<Option<Change>, DetectError> {
    let file = JsonFile::in_project(root, SHARED)?;
    let settings = file.value();
    let mut added = Vec::new();
    for event in events.iter().filter(|event| !has_hook(&settings, event)) {
        let groups = file.list(&file.object(&file.top, "hooks")?, event)?;
        let handlers = json!([{ "type": "command", "command": "autopilot hook", "timeout": 10 }]);
        groups.append(json!({ "hooks": handlers }));
        added.push(*event);
    }
    Ok(file.change(format!("run `autopilot hook` on {}", added.join(", "))))
}

pub(super) fn add_status_line(
    env: &Environment,
    root: &Path,
) -> Result<Vec<Option<Change>>, DetectError> {
    if all_settings(env, root)?.iter().any(|settings| settings.get("statusLine").is_some()) {
        return Ok(Vec::new());
    }
    let file = JsonFile::in_project(root, PERSONAL)?;
    file.top.append("statusLine", json!({ "type": "command", "command": "autopilot statusline" }));
    let path = inside(root, IGNORE_FILE)?;
    let ignore = (!path.exists() && !root.join(PERSONAL).exists()).then(|| Change {
        path,
        summary: "keep your own settings out of git".into(),
        content: Some(IGNORE_RULES.into()),
    });
    Ok(vec![file.change("show `autopilot statusline` as your status line"), ignore])
}

pub(super) fn remove(root: &Path) -> Result<Vec<Option<Change>>, DetectError> {
    let remove_from = |name| -> Result<_, DetectError> {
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
    let (shared, personal) = (remove_from(SHARED)?, remove_from(PERSONAL)?);
    let is_gone = personal.as_ref().is_some_and(|change| change.content.is_none());
    let path = inside(root, IGNORE_FILE)?;
    let ignore = (is_gone && read_text(&path)?.as_deref() == Some(IGNORE_RULES)).then(|| Change {
        path,
        summary: "remove the rule for git".into(),
        content: None,
    });
    Ok(vec![shared, personal, ignore])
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
