//! The process's surroundings, read once.

use std::collections::HashMap;
use std::path::PathBuf;

use etcetera::BaseStrategy;

/// Where the user's own files are.
#[derive(Debug, Clone)]
pub struct Homes {
    /// The user's home folder.
    pub user: PathBuf,
    /// Our folder for settings, logins and the bridge's config. It may not exist yet.
    pub config: PathBuf,
    /// Our folder for the ledger, the tower's database and caches. It may not exist yet.
    pub data: PathBuf,
}

/// The variables, the working folder and the user's folders.
#[derive(Clone)]
pub struct Environment {
    vars: HashMap<String, String>,
    /// The working folder.
    pub cwd: PathBuf,
    /// The user's folders.
    pub homes: Homes,
}

impl Environment {
    /// This process's environment.
    pub fn current() -> std::io::Result<Self> {
        let vars: HashMap<_, _> = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let cwd = std::env::current_dir()?;
        // A sandbox may have no home at all. The project's files are enough there, as with a read-only one.
        let mut homes = etcetera::choose_base_strategy().map_or_else(
            |_| Homes {
                user: "/nonexistent".into(),
                config: "/nonexistent".into(),
                data: "/nonexistent".into(),
            },
            |base| Homes {
                user: base.home_dir().to_owned(),
                config: base.config_dir().join("autopilot"),
                data: base.data_dir().join("autopilot"),
            },
        );
        if let Some(home) = vars.get("AUTOPILOT_HOME").filter(|home| !home.is_empty()) {
            homes.config = cwd.join(home);
            homes.data = cwd.join(home);
        }
        Ok(Self { vars, cwd, homes })
    }

    /// A variable's value. An empty one counts as unset.
    pub fn var(&self, name: &str) -> Option<&str> {
        self.var_even_if_empty(name).filter(|value| !value.is_empty())
    }

    pub(crate) fn var_even_if_empty(&self, name: &str) -> Option<&str> {
        self.vars.get(name).map(String::as_str)
    }

    /// `text` with `${VAR}` and `${VAR:-default}` expanded. The error is the name of a variable that isn't set.
    pub fn expand(&self, text: &str) -> Result<String, String> {
        crate::expand::expand(text, |name| self.var_even_if_empty(name))
    }

    /// Forgets a variable.
    pub fn unset(&mut self, name: &str) {
        self.vars.remove(name);
    }

    /// Whether a variable is switched on: `1`, `true`, `yes` or `on`.
    pub fn is_on(&self, name: &str) -> bool {
        self.var(name).is_some_and(|value| {
            ["1", "true", "yes", "on"].iter().any(|on| on.eq_ignore_ascii_case(value))
        })
    }

    /// Claude Code's folder for settings and transcripts.
    pub fn claude_dir(&self) -> PathBuf {
        self.var("CLAUDE_CONFIG_DIR").map_or_else(|| self.homes.user.join(".claude"), PathBuf::from)
    }

    /// Claude Code's `.claude.json`.
    pub fn claude_json(&self) -> PathBuf {
        self.var("CLAUDE_CONFIG_DIR")
            .map_or_else(|| self.homes.user.clone(), PathBuf::from)
            .join(".claude.json")
    }

    /// Codex's folder for its config and transcripts.
    pub fn codex_dir(&self) -> PathBuf {
        self.var("CODEX_HOME").map_or_else(|| self.homes.user.join(".codex"), PathBuf::from)
    }
}

/// Leaves out the variables, which may hold secrets.
impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Environment")
            .field("cwd", &self.cwd)
            .field("homes", &self.homes)
            .finish_non_exhaustive()
    }
}
