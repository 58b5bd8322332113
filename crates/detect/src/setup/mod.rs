//! Sets a project up for its coding agents, and takes that back.
//!
//! Every change is worked out before any is made, so one file that doesn't parse leaves them all alone.

mod claude;
mod json;
mod servers;

use std::path::{Path, PathBuf};

pub use claude::missing_hooks;
pub use servers::registered_with;

use crate::files::{Access, read_to_rewrite, replace_file};
use crate::{BaseUrl, DetectError, Environment, Settings, Workspace};

/// What a project should have.
#[derive(Debug, Clone, Copy)]
pub struct Wanted<'a> {
    /// The events that `autopilot hook` handles.
    pub hooks: &'a [&'a str],
    /// Whether this build has `autopilot mcp` to register.
    pub mcp: bool,
    /// The team's tower. Without one, any that is configured stays.
    pub tower: Option<&'a BaseUrl>,
    /// The folder that `.autopilot` is a link to, if the user has trusted that link.
    pub linked_state: Option<&'a Path>,
}

/// A change to one file.
#[derive(Debug, Clone)]
pub struct Change {
    /// The file.
    pub path: PathBuf,
    /// What changes in it.
    pub summary: String,
    /// Its new text, or `None` if nothing is left of it.
    content: Option<String>,
}

impl Change {
    /// Makes the change.
    pub fn apply(&self) -> Result<(), DetectError> {
        match &self.content {
            Some(text) => replace_file(&self.path, text.as_bytes(), Access::Unchanged),
            None => std::fs::remove_file(&self.path).map_err(DetectError::io(&self.path)),
        }
    }
}

/// The changes that give the project what is `wanted`. There are none if it has it all.
pub fn install(
    env: &Environment,
    workspace: &Workspace,
    wanted: Wanted<'_>,
) -> Result<Vec<Change>, DetectError> {
    let root = workspace.root();
    let config = match wanted.linked_state {
        Some(folder) => inside(folder, "config.yaml")?,
        None => inside(root, ".autopilot/config.yaml")?,
    };
    let mut changes = vec![settings(config, wanted.tower)?, claude::add_hooks(root, wanted.hooks)?];
    changes.extend(claude::add_status_line(env, root)?);
    if wanted.mcp {
        changes.extend(servers::add(env, root)?);
    }
    Ok(changes.into_iter().flatten().collect())
}

/// The changes that take our entries out of the agents' files. Flight state and `config.yaml` stay.
pub fn undo(workspace: &Workspace) -> Result<Vec<Change>, DetectError> {
    let root = workspace.root();
    Ok(claude::remove(root)?.into_iter().chain(servers::remove(root)?).flatten().collect())
}

/// The real path of a file of the project. A link in a cloned repository mustn't lead us to write elsewhere.
fn inside(root: &Path, file: &str) -> Result<PathBuf, DetectError> {
    let path = root.join(file);
    let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok()).unwrap_or(root);
    let real = dunce::canonicalize(existing).map_err(DetectError::io(existing))?;
    if !real.starts_with(root) {
        return Err(DetectError::io(existing)(std::io::Error::other(
            "it is a link to a place outside the project",
        )));
    }
    Ok(real.iter().chain(path.strip_prefix(existing).unwrap_or(Path::new(""))).collect())
}

const NEW_SETTINGS: &str = "\
# Autopilot's settings for this project. For example:
#
# budget:
#   warn_cost: 10
#   max_cost: 50
";

fn settings(path: PathBuf, tower: Option<&BaseUrl>) -> Result<Option<Change>, DetectError> {
    let old = read_to_rewrite(&path)?;
    let text = old.as_deref().unwrap_or(NEW_SETTINGS);
    let current = Settings::read(&path)?.tower;
    let Some(tower) =
        tower.filter(|&tower| current.and_then(|url| url.parse().ok()).as_ref() != Some(tower))
    else {
        let summary = "create the project's settings".to_owned();
        return Ok(old.is_none().then(|| Change {
            path,
            summary,
            content: Some(NEW_SETTINGS.to_owned()),
        }));
    };
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let setting = format!("tower: {tower}");
    let mut lines: Vec<_> = text.lines().collect();
    match lines.iter_mut().find(|line| line.starts_with("tower:")) {
        Some(line) => *line = &setting,
        None => lines.push(&setting),
    }
    let content = lines.join(newline) + newline;
    // An unusual layout, such as a flow mapping, is refused here rather than broken.
    Settings::parse(&path, &content)?;
    Ok(Some(Change { path, summary: format!("use the tower at {tower}"), content: Some(content) }))
}
