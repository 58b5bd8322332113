//! One configured server.

use std::collections::BTreeMap;
use std::path::PathBuf;

use autopilot_core::Invalid;
use autopilot_core::text::{check_name, check_size};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The longest server id that plain towers accept.
const MAX_ID_BYTES: usize = 100;

/// A stdio MCP server, and how to start it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "a server: an object with `id` and `command`")]
pub struct ServerConfig {
    /// Its name in commands and in its tools' names.
    pub id: String,
    /// Its name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The program.
    pub command: String,
    /// Its arguments.
    #[serde(default)]
    pub args: Vec<String>,
    /// Variables to add to its environment. `${VAR}` in a value is expanded when it starts.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, EnvValue>,
    /// The folder to start it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    /// Whether `${VAR}` is expanded in `command` and `args` too, as in agents' files. It is off
    /// otherwise, since an argument may be a script with variables of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expand_args: bool,
}

impl ServerConfig {
    /// Its name for people, else its id.
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.id)
    }

    pub(super) fn check(&self) -> Result<(), Invalid> {
        check_name("a server's name", &self.id)?;
        check_size("a server's name", &self.id, MAX_ID_BYTES)?;
        if self.command.trim().is_empty() {
            return Err(Invalid(format!("the server `{}` has an empty command", self.id)));
        }
        if self.env.keys().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(Invalid(format!(
                "the server `{}` has a variable whose name is empty or holds `=`",
                self.id
            )));
        }
        Ok(())
    }
}

/// The value of a server's variable, which may be a secret.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct EnvValue(SecretString);

impl EnvValue {
    pub(crate) fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl From<&str> for EnvValue {
    fn from(value: &str) -> Self {
        Self(value.into())
    }
}

/// People write `"PORT": 8080` and `"DEBUG": true`, and mean the text.
impl TryFrom<Value> for EnvValue {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text.into())),
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string().into())),
            _ => Err("a variable's value must be text"),
        }
    }
}

impl PartialEq for EnvValue {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

impl Serialize for EnvValue {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.expose())
    }
}
