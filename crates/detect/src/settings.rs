//! Our own `config.yaml` files: the user's and the project's.

use std::path::{Path, PathBuf};

use autopilot_core::{Budget, Prices};
use serde::Deserialize;
use serde_json::Value;

use crate::files::read_text;
use crate::{DetectError, Environment, Homes, Workspace};

/// What one `config.yaml` says. An unknown key is an error: a mistyped `tower:` would be a silent fall-back.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The project's tower. Only the project's file may name one.
    pub tower: Option<String>,
    /// Limits for each flight.
    pub budget: Option<Budget>,
    /// Prices that replace or add to the built-in ones.
    pub prices: Option<Prices>,
    /// Hosts that may get a token over plain HTTP. Only the user's file counts.
    pub allow_http: Vec<String>,
}

impl Settings {
    /// The user's file.
    pub fn user_path(homes: &Homes) -> PathBuf {
        homes.config.join("config.yaml")
    }

    /// The file of the project whose root is `root`.
    pub fn project_path(root: &Path) -> PathBuf {
        root.join(".autopilot/config.yaml")
    }

    /// The user's settings.
    pub fn of_user(homes: &Homes) -> Result<Self, DetectError> {
        Self::read(&Self::user_path(homes))
    }

    /// The project's settings.
    pub fn of_project(workspace: &Workspace) -> Result<Self, DetectError> {
        Self::read(&Self::project_path(workspace.root()))
    }

    /// Reads one file. A missing or empty one sets nothing.
    pub fn read(path: &Path) -> Result<Self, DetectError> {
        read_text(path)?.map_or_else(|| Ok(Self::default()), |text| Self::parse(path, &text))
    }

    /// Reads the text of the file at `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Self, DetectError> {
        serde_saphyr::from_str::<Option<Self>>(text).map(Option::unwrap_or_default).map_err(
            |error| DetectError::Syntax {
                path: path.to_owned(),
                line: error.location().and_then(|at| usize::try_from(at.line()).ok()).unwrap_or(1),
                reason: error.without_snippet().to_string(),
            },
        )
    }
}

/// The limits under `defaults` in the `config.json` of the Autopilot plugin for Claude Code.
pub fn plugin_budget(env: &Environment) -> Result<Budget, DetectError> {
    let path = env.claude_dir().join("autopilot/config.json");
    let Some(text) = read_text(&path)? else { return Ok(Budget::default()) };
    let syntax = |error| DetectError::json(&path, &error);
    let config: Value = serde_json::from_str(&text).map_err(syntax)?;
    let mut limits = config["defaults"].as_object().cloned().unwrap_or_default();
    limits.retain(|key, _| key.ends_with("Cost") || key.ends_with("Tokens"));
    serde_json::from_value(limits.into()).map_err(|error| DetectError::Syntax {
        path,
        line: 1,
        reason: error.to_string(),
    })
}
