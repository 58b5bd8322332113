//! The tower's settings: flags, over the environment, over a file, over the defaults.

use std::fmt;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::Duration;

use autopilot_core::{Invalid, Prices, text};
use figment::providers::{Env, Serialized};
use figment::value::{Dict, Map};
use figment::{Figment, Metadata, Profile, Provider};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::StartError;
use crate::relay::RelaySettings;

const VARIABLE_PREFIX: &str = "AUTOPILOT_TOWER_";

/// All that can be set. `config/tower.toml` explains each key.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The host and port to listen on.
    pub listen: String,
    /// A SQLite file or a PostgreSQL URL. [`Settings::load`] fills in the default.
    pub database: SecretString,
    /// The Redis that replicas share.
    pub redis: Option<SecretString>,
    /// Where users find the tower.
    pub public_url: Option<PublicUrl>,
    /// More host names that the tower goes by.
    pub allowed_hosts: Vec<String>,
    /// Other origins whose requests are accepted.
    pub allowed_origins: Vec<String>,
    /// The certificate and key, if the tower speaks TLS itself.
    pub tls: Option<TlsFiles>,
    /// Bridged calls a second for each token. 0 is no limit.
    pub rate_limit: u32,
    /// How long a client may idle, or take over a handshake, headers or a small body.
    pub client_timeout_seconds: NonZeroU16,
    /// How long requests under way may take once the tower is told to stop.
    pub drain_seconds: u16,
    /// The form of the log's lines.
    pub log_format: LogFormat,
    /// A line of text at the top of every page.
    pub banner: Option<String>,
    /// Prices that replace or add to the built-in ones.
    pub prices: Prices,
    /// The relay's own section.
    pub relay: RelaySettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:3000".into(),
            database: SecretString::default(),
            redis: None,
            public_url: None,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            tls: None,
            rate_limit: 100_000,
            client_timeout_seconds: const { NonZeroU16::new(30).expect("30 is not zero") },
            drain_seconds: 20,
            log_format: LogFormat::Text,
            banner: None,
            prices: Prices::default(),
            relay: RelaySettings::default(),
        }
    }
}

/// The files that TLS needs, both in PEM form.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsFiles {
    /// The tower's certificate, followed by any intermediate ones.
    pub cert: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

/// The form of the log's lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    /// For people.
    Text,
    /// One JSON object to a line.
    Json,
}

/// A scheme, a host and perhaps a port.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct PublicUrl(Url);

impl PublicUrl {
    pub(crate) fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }
}

impl TryFrom<String> for PublicUrl {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        let bare = |url: &Url| url.as_str() == url.origin().ascii_serialization() + "/";
        let url =
            Url::parse(&text).ok().filter(|url| url.scheme().starts_with("http") && bare(url));
        url.map(Self).ok_or_else(|| {
            Invalid("expected a scheme and a host with no path, as in https://tower.example".into())
        })
    }
}

impl fmt::Display for PublicUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

/// Where settings come from.
#[derive(Debug)]
pub struct Sources<'a, F> {
    /// The file that the user named, which must exist.
    pub file: Option<&'a Path>,
    /// The folder whose `tower.toml` is read otherwise, if it is there.
    pub config_folder: &'a Path,
    /// The folder for the database, unless one is named.
    pub data_folder: &'a Path,
    /// The flags that were given, under the keys that they set.
    pub flags: F,
}

impl Settings {
    /// Reads and merges every source. An unknown key is an error: a typo must not leave a default in force.
    pub fn load(sources: Sources<'_, impl Serialize>) -> Result<Self, StartError> {
        let database = sources.data_folder.join("tower.db");
        let mut figment = Figment::from(Serialized::default("database", database));
        let usual = sources.config_folder.join("tower.toml");
        if let Some(path) = sources.file.or(usual.exists().then_some(&usual)) {
            figment = figment.merge(Named(path.display().to_string(), read_file(path)?));
        }
        // An empty variable counts as unset, as it does everywhere else.
        let is_set = |key: &str| {
            let name = format!("{VARIABLE_PREFIX}{}", key.to_ascii_uppercase());
            Env::var(&name).is_some_and(|value| !value.is_empty())
        };
        let variables = Env::prefixed(VARIABLE_PREFIX).filter(move |key| is_set(key.as_str()));
        figment
            .merge(Named(format!("the {VARIABLE_PREFIX}* variables"), variables.split("__")))
            .merge(Named("the flags".into(), Serialized::defaults(sources.flags)))
            .extract()
            .map_err(|error| {
                let source = error.metadata.as_ref().map_or("the settings", |from| &from.name);
                StartError::Settings(format!(
                    "`{}` in {source}: {}",
                    error.path.join("."),
                    error.kind
                ))
            })
    }

    /// Where users find the tower, as far as can be told without asking it.
    pub fn base_url(&self) -> String {
        self.public_url.as_ref().map_or_else(
            || {
                let scheme = if self.tls.is_some() { "https" } else { "http" };
                let address =
                    self.listen.replace("0.0.0.0", "localhost").replace("[::]", "localhost");
                format!("{scheme}://{address}")
            },
            ToString::to_string,
        )
    }

    pub(crate) fn client_timeout(&self) -> Duration {
        Duration::from_secs(self.client_timeout_seconds.get().into())
    }
}

/// A source under the name that errors give it.
struct Named<P>(String, P);

impl<P: Provider> Provider for Named<P> {
    fn metadata(&self) -> Metadata {
        Metadata::named(self.0.clone())
    }

    fn data(&self) -> Result<Map<Profile, Dict>, figment::Error> {
        self.1.data()
    }
}

pub(crate) fn read_text(path: &Path) -> Result<String, StartError> {
    let bytes = std::fs::read(path)
        .map_err(|error| StartError::Settings(format!("can't read {}: {error}", path.display())))?;
    Ok(text::decode(&bytes).into_owned())
}

fn read_file(path: &Path) -> Result<Serialized<toml::Value>, StartError> {
    let text = read_text(path)?;
    // The parser's own message quotes the line, which may hold a password.
    let mut file =
        toml::Value::Table(toml::from_str(&text).map_err(|error: toml::de::Error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = before.filter(|byte| *byte == b'\n').count() + 1;
            StartError::Settings(format!("{}:{line}: {}", path.display(), error.message()))
        })?);
    // A path in the file means the same wherever the tower or `admin` is started.
    let folder = path.parent().unwrap_or(path);
    for keys in [&["database"][..], &["tls", "cert"], &["tls", "key"]] {
        if let Some(toml::Value::String(value)) =
            keys.iter().try_fold(&mut file, |table, key| table.get_mut(key))
            && crate::database::is_path(value)
        {
            let in_home = value.strip_prefix("~/").zip(std::env::home_dir());
            let path = in_home.map_or_else(|| folder.join(&*value), |(rest, home)| home.join(rest));
            *value = path.display().to_string();
        }
    }
    Ok(Serialized::defaults(file))
}
