//! One place that names a tower, from its text as written to a [`Tower`] that is ready to use.

use std::collections::BTreeMap;
use std::path::Path;

use autopilot_core::Endpoint;
use autopilot_core::host::is_loopback;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::expand::expand;
use crate::tower::http_url;
use crate::{BaseUrl, DetectError, Environment, Logins, Source, Tower, check_transport, token_for};

/// Set for a stdio tower. If that turns out to be a wrapper around `autopilot mcp`, it won't start itself again.
pub(crate) const NESTED: &str = "AUTOPILOT_NESTED";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    r#type: Option<String>,
    #[serde(alias = "httpUrl", alias = "serverUrl")]
    url: Option<String>,
    headers: Option<BTreeMap<String, Value>>,
    command: Option<String>,
    args: Option<Vec<Value>>,
    env: Option<BTreeMap<String, Value>>,
}

/// What an entry points at, with its variables not yet expanded.
#[derive(Debug, Clone, serde::Serialize)]
pub(crate) enum Target {
    /// A tower's base address, perhaps with a token.
    Base { url: String, token: Option<String> },
    /// An MCP endpoint.
    Http { url: String, headers: BTreeMap<String, String> },
    /// Somebody else's program.
    Program { command: String, args: Vec<String>, env: BTreeMap<String, String> },
}

/// A tower as it is written down.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) target: Target,
    pub(crate) source: Source,
}

/// People write ports and flags in `env` and `args` without quotes.
fn as_text(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}

fn as_texts(values: Option<BTreeMap<String, Value>>) -> BTreeMap<String, String> {
    values.into_iter().flatten().map(|(name, value)| (name, as_text(value))).collect()
}

/// Whether the entry carries its own mark of being switched off.
pub(crate) fn is_switched_off(entry: &Value) -> bool {
    entry["disabled"] == true || entry["enabled"] == false
}

/// Whether an agent's server entry runs `autopilot mcp`.
pub(crate) fn runs_our_server(entry: &Value) -> bool {
    let program = Path::new(entry["command"].as_str().unwrap_or_default());
    let is_us = program.file_stem().is_some_and(|name| name.eq_ignore_ascii_case("autopilot"))
        || std::env::current_exe().is_ok_and(|us| us == program);
    is_us && entry["args"].as_array().is_some_and(|args| args.iter().any(|arg| arg == "mcp"))
}

impl Entry {
    pub(crate) fn base(url: &str, source: Source) -> Self {
        Self { target: Target::Base { url: url.to_owned(), token: None }, source }
    }

    /// Reads an agent's server entry. `None` is our own `autopilot mcp`, with no tower of its own.
    pub(crate) fn parse(entry: &Value, source: Source) -> Result<Option<Self>, DetectError> {
        let bad = |reason: &str| DetectError::BadTower {
            place: source.place(),
            reason: reason.to_owned(),
        };
        let fields = Fields::deserialize(entry)
            .map_err(|_| bad("`url` and `command` are text, `args` is a list, and `headers` and `env` are objects"))?;
        let args: Vec<_> = fields.args.into_iter().flatten().map(as_text).collect();
        let mut env = as_texts(fields.env);
        let target = match (fields.url, fields.command) {
            _ if runs_our_server(entry) => {
                let joined = args.iter().find_map(|arg| arg.strip_prefix("--tower="));
                let apart =
                    args.iter().skip_while(|arg| *arg != "--tower").nth(1).map(String::as_str);
                let Some(url) =
                    joined.or(apart).map(str::to_owned).or_else(|| env.remove("AUTOPILOT_URL"))
                else {
                    return Ok(None);
                };
                Target::Base { url, token: env.remove("AUTOPILOT_TOKEN") }
            }
            (Some(_), _) if matches!(fields.r#type.as_deref(), Some("sse" | "ws")) => {
                return Err(bad("a tower is reached over Streamable HTTP: set `type` to `http`"));
            }
            (Some(url), _) => Target::Http { url, headers: as_texts(fields.headers) },
            (None, Some(command)) => Target::Program { command, args, env },
            (None, None) => return Err(bad("it has neither a `url` nor a `command`")),
        };
        Ok(Some(Self { target, source }))
    }

    fn expand(&self, text: &str, env: &Environment) -> Result<String, DetectError> {
        if self.source.path().is_none() {
            return Ok(text.to_owned());
        }
        expand(text, |name| env.var_even_if_empty(name))
            .map_err(|name| DetectError::UnsetVariable { place: self.source.place(), name })
    }

    /// The MCP endpoint, unless the entry starts a program.
    pub(crate) fn url(&self, env: &Environment) -> Result<Option<Url>, DetectError> {
        let url = match &self.target {
            Target::Base { url, .. } => {
                self.expand(url, env)?.parse::<BaseUrl>().map(|base| base.join("mcp"))
            }
            Target::Http { url, .. } => http_url(&self.expand(url, env)?),
            Target::Program { .. } => return Ok(None),
        };
        url.map(Some).map_err(|invalid| DetectError::BadTower {
            place: self.source.place(),
            reason: invalid.0,
        })
    }

    /// What the entry would do that a stranger's repository mustn't, in words that follow "it".
    pub(crate) fn risk(&self, env: &Environment) -> Result<Option<String>, DetectError> {
        let (texts, has_token): (Vec<_>, _) = match &self.target {
            Target::Program { command, args, .. } => {
                return Ok(Some(format!(
                    "starts the program `{}`",
                    format!("{command} {}", args.join(" ")).trim_end()
                )));
            }
            Target::Base { url, token } => (token.iter().chain([url]).collect(), token.is_some()),
            Target::Http { url, headers } => {
                (headers.values().chain([url]).collect(), has_authorization(headers))
            }
        };
        if let Some(variable) =
            texts.iter().find_map(|text| text.split_once("${")?.1.split(['}', ':']).next())
        {
            return Ok(Some(format!("reads the variable {variable}")));
        }
        let Some(url) = self.url(env)? else { return Ok(None) };
        let origin = url.origin().ascii_serialization();
        Ok(if !has_token && env.var("AUTOPILOT_TOKEN").is_some() {
            Some(format!("would send AUTOPILOT_TOKEN to {origin}"))
        } else if !url.host_str().is_some_and(is_loopback)
            && Logins::load(&env.homes)?.for_origin(&url).is_none()
        {
            Some(format!("would send this project's state to {origin}, where you have no login"))
        } else {
            None
        })
    }

    /// Expands the entry's variables and adds the token that belongs to it.
    pub(crate) fn resolve(self, env: &Environment, root: &Path) -> Result<Tower, DetectError> {
        let secrets =
            |pairs: &BTreeMap<String, String>| -> Result<Vec<(String, SecretString)>, DetectError> {
                pairs
                    .iter()
                    .map(|(name, value)| Ok((name.clone(), self.expand(value, env)?.into())))
                    .collect()
            };
        let (endpoint, label) = match (&self.target, self.url(env)?) {
            (Target::Program { command, args, env: vars }, _) => {
                let endpoint = Endpoint::Stdio {
                    command: self.expand(command, env)?,
                    args: args.iter().map(|arg| self.expand(arg, env)).collect::<Result<_, _>>()?,
                    env: [secrets(vars)?, vec![(NESTED.to_owned(), "1".into())]].concat(),
                    cwd: root.to_owned(),
                };
                (endpoint, command.clone())
            }
            (Target::Http { url: written, headers }, Some(url)) if has_authorization(headers) => {
                let headers = secrets(headers)?;
                check_transport(env, &url)?;
                (Endpoint::Http { url: url.clone(), headers }, label(written, &url))
            }
            (Target::Http { url: written, headers }, Some(url)) => (
                with_token(&url, secrets(headers)?, token_for(env, &url, None)?),
                label(written, &url),
            ),
            (Target::Base { url: written, token }, Some(url)) => {
                let given = token.as_ref().map(|token| self.expand(token, env)).transpose()?;
                (
                    with_token(&url, Vec::new(), token_for(env, &url, given.map(Into::into))?),
                    label(written, &url),
                )
            }
            (_, None) => unreachable!("only a program has no URL"),
        };
        Ok(Tower { endpoint, label, source: self.source })
    }
}

fn has_authorization(headers: &BTreeMap<String, String>) -> bool {
    headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"))
}

fn with_token(
    url: &Url,
    mut headers: Vec<(String, SecretString)>,
    token: Option<SecretString>,
) -> Endpoint {
    use secrecy::ExposeSecret;
    headers.extend(token.map(|token| {
        ("Authorization".to_owned(), format!("Bearer {}", token.expose_secret()).into())
    }));
    Endpoint::Http { url: url.clone(), headers }
}

/// `url` without its credentials and query, and without a path that a variable may have put a key into.
fn label(written: &str, url: &Url) -> String {
    let path = if url.path() == "/mcp" || !written.contains("${") { url.path() } else { "/…" };
    format!("{}{path}", url.origin().ascii_serialization())
}
