//! Our own `config.yaml` files: the user's and the project's.

use std::path::{Path, PathBuf};

use autopilot_core::{Budget, Prices, yaml};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::files::read_text;
use crate::{DetectError, Environment, Homes, Workspace};

/// What one `config.yaml` says. An unknown key is an error: a mistyped `tower:` would be a silent fall-back.
///
/// A fault in the budget or the prices stops only what needs them, so that state is still saved.
#[derive(Debug)]
pub struct Settings {
    /// The project's tower. Only the project's file may name one.
    pub tower: Option<String>,
    /// Limits for each flight.
    pub budget: Result<Budget, DetectError>,
    /// Prices that replace or add to the built-in ones.
    pub prices: Result<Prices, DetectError>,
    /// Hosts that may get a token over plain HTTP. Only the user's file counts.
    pub allow_http: Vec<String>,
}

/// The file, with its budget read as a `B` and its prices as a `P`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written<B, P> {
    tower: Option<String>,
    budget: Option<B>,
    prices: Option<P>,
    allow_http: Vec<String>,
}

impl<B: DeserializeOwned + Default, P: DeserializeOwned + Default> Written<B, P> {
    fn parse(path: &Path, text: &str) -> Result<Self, DetectError> {
        yaml::parse(text).map_err(|yaml::YamlError { line, reason }| DetectError::Syntax {
            path: path.to_owned(),
            line,
            reason,
        })
    }
}

impl From<Written<Budget, Prices>> for Settings {
    fn from(Written { tower, budget, prices, allow_http }: Written<Budget, Prices>) -> Self {
        let (budget, prices) = (Ok(budget.unwrap_or_default()), Ok(prices.unwrap_or_default()));
        Self { tower, budget, prices, allow_http }
    }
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
        // Either may name a tower, so to pass over it would be a silent fall-back.
        if let Some(link) = path.ancestors().take(2).find(|it| it.is_symlink() && !it.exists()) {
            let cause =
                "it is a symbolic link that leads nowhere: bring back what it led to, or remove it";
            return Err(DetectError::io(link)(std::io::Error::other(cause)));
        }
        let misnamed = path.with_extension("yml");
        if misnamed.is_file() {
            let reason = "settings are read only from `config.yaml`: rename this file".to_owned();
            return Err(DetectError::Syntax { path: misnamed, line: 1, reason });
        }
        Ok(Written::<Budget, Prices>::default().into())
    }

    /// Reads the text of the file at `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Self, DetectError> {
        let fault = match Written::<Budget, Prices>::parse(path, text) {
            Ok(whole) => return Ok(whole.into()),
            Err(fault) => fault,
        };
        let Written { tower, budget, prices, allow_http } =
            Written::<Value, Value>::parse(path, text)?;
        // A `tower:` that is indented by mistake lands in the section above it.
        if budget.iter().chain(&prices).any(|section| mentions_a_tower(&section.to_string())) {
            return Err(fault);
        }
        let budget = Written::<Budget, Value>::parse(path, text).map(|file| file.budget);
        let prices = Written::<Value, Prices>::parse(path, text).map(|file| file.prices);
        Ok(Self {
            tower,
            budget: budget.map(Option::unwrap_or_default),
            prices: prices.map(Option::unwrap_or_default),
            allow_http,
        })
    }

    /// One line for each section that can't be used.
    pub(crate) fn faults(&self) -> impl Iterator<Item = String> {
        let faults =
            [("budget", self.budget.as_ref().err()), ("prices", self.prices.as_ref().err())];
        faults.into_iter().filter_map(|(name, fault)| {
            Some(format!("the {name} can't be used until this is put right: {}", fault?))
        })
    }
}

/// Whether settings that can't be read as they stand may have been meant to name a tower.
pub(crate) fn mentions_a_tower(text: &str) -> bool {
    text.to_lowercase().contains("tower")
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
