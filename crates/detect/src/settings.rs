//! Our own `config.yaml` files: the user's and the project's.

use std::path::{Path, PathBuf};

use autopilot_core::{Budget, Prices, yaml};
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
        if let Some(text) = read_text(path)? {
            return Self::parse(path, &text);
        }
        // It may name a tower, so to pass over it would be a silent fall-back.
        let misnamed = path.with_extension("yml");
        if misnamed.is_file() {
            let reason = "settings are read only from `config.yaml`: rename this file".to_owned();
            return Err(DetectError::Syntax { path: misnamed, line: 1, reason });
        }
        Ok(Self::default())
    }

    /// Reads the text of the file at `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Self, DetectError> {
        yaml::parse(text).map_err(|yaml::YamlError { line, reason }| DetectError::Syntax {
            path: path.to_owned(),
            line,
            reason,
        })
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
