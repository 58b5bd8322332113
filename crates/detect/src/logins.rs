//! Tokens stored by `autopilot login`, and the rules for where a token may go.

use std::path::PathBuf;

use autopilot_core::host::is_loopback;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use url::Url;

use crate::files::{read_own, update_own};
use crate::{BaseUrl, DetectError, Environment, Homes, Settings};

/// A token for one tower.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Login {
    /// The tower. The token goes only to this address's origin.
    pub url: BaseUrl,
    /// The token.
    #[serde(serialize_with = "expose")]
    pub token: SecretString,
    /// Whether the user lets the token travel to this host unencrypted.
    #[serde(default)]
    pub allow_http: bool,
}

fn expose<S: Serializer>(token: &SecretString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(token.expose_secret())
}

/// The user's logins, oldest first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Logins {
    logins: Vec<Login>,
}

impl Logins {
    /// The file that holds them.
    pub fn path(homes: &Homes) -> PathBuf {
        homes.config.join("logins.json")
    }

    /// Reads them.
    pub fn load(homes: &Homes) -> Result<Self, DetectError> {
        read_own(&Self::path(homes))
    }

    /// The newest login, which is the default for `bridge` and `collection`.
    pub fn latest(&self) -> Option<&Login> {
        self.logins.last()
    }

    /// The login for the origin of `url`.
    pub fn for_origin(&self, url: &Url) -> Option<&Login> {
        self.logins.iter().find(|login| login.url.url().origin() == url.origin())
    }

    /// Stores a login in place of any for the same origin.
    pub fn add(homes: &Homes, login: Login) -> Result<(), DetectError> {
        update_own(&Self::path(homes), |stored: &mut Self| {
            stored.logins.retain(|old| old.url.url().origin() != login.url.url().origin());
            stored.logins.push(login);
        })
    }

    /// Removes the login for `url`, or all of them, and says which towers they were for.
    pub fn remove(homes: &Homes, url: Option<&BaseUrl>) -> Result<Vec<BaseUrl>, DetectError> {
        update_own(&Self::path(homes), |stored: &mut Self| {
            let goes = |login: &mut Login| {
                url.is_none_or(|url| url.url().origin() == login.url.url().origin())
            };
            stored.logins.extract_if(.., goes).map(|login| login.url).collect()
        })
    }
}

/// The token for `url`: `given`, else `AUTOPILOT_TOKEN`, else the login for its origin.
///
/// It fails rather than give a token that would cross the network unencrypted.
pub fn token_for(
    env: &Environment,
    url: &Url,
    given: Option<SecretString>,
) -> Result<Option<SecretString>, DetectError> {
    let token = match given.or_else(|| env.var("AUTOPILOT_TOKEN").map(|token| token.trim().into()))
    {
        Some(token) => Some(token),
        None => Logins::load(&env.homes)?.for_origin(url).map(|login| login.token.clone()),
    };
    token.map(|token| check_transport(env, url).map(|()| token)).transpose()
}

/// Fails unless a token may be sent to `url`: over HTTPS, on loopback, or to a host that the user has allowed.
pub fn check_transport(env: &Environment, url: &Url) -> Result<(), DetectError> {
    let host = url.host_str().unwrap_or_default();
    let names_host = |allowed: &str| allowed.trim().eq_ignore_ascii_case(host);
    if url.scheme() == "https"
        || url.host_str().is_some_and(is_loopback)
        || env.var("AUTOPILOT_ALLOW_HTTP").is_some_and(|hosts| hosts.split(',').any(names_host))
        || Logins::load(&env.homes)?.for_origin(url).is_some_and(|login| login.allow_http)
        || Settings::of_user(&env.homes)?.allow_http.iter().any(|allowed| names_host(allowed))
    {
        return Ok(());
    }
    Err(DetectError::PlainHttp { host: host.to_owned() })
}
