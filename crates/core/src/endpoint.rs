//! Where a tower's tools are served.

use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use url::Url;

/// How to reach a tower's tools.
#[derive(Debug, Clone)]
pub enum Endpoint {
    /// Over Streamable HTTP.
    Http {
        /// The MCP endpoint itself. It may hold a secret, and so is never shown.
        url: Url,
        /// Headers for every request, `Authorization` among them if there is a token.
        headers: Vec<(String, SecretString)>,
    },
    /// Through a program's stdin and stdout.
    Stdio {
        /// The program.
        command: String,
        /// Its arguments.
        args: Vec<String>,
        /// Variables to add to its environment.
        env: Vec<(String, SecretString)>,
        /// The folder to start it in.
        cwd: PathBuf,
    },
}

impl Endpoint {
    /// The values that a server might quote in an error, and that must not be shown.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let (pairs, url, args) = match self {
            Self::Http { url, headers } => (headers, Some(url), [].iter()),
            Self::Stdio { env, args, .. } => (env, None, args.iter()),
        };
        let query = url.and_then(Url::query).into_iter().flat_map(|query| query.split('&'));
        let values = args.filter_map(|arg| arg.rsplit(['=', ' ']).next());
        pairs
            .iter()
            .filter_map(|(_, value)| value.expose_secret().rsplit(' ').next())
            .chain(query.filter_map(|pair| pair.rsplit('=').next()))
            .chain(url.and_then(Url::password))
            .chain(values.filter(|value| !value.starts_with(['-', '/', '.'])))
            // Hiding a value such as `1` would garble the message and protect nothing.
            .filter(|secret| secret.len() >= 6)
    }
}
