//! A `postgres://` URL, read as strictly as PostgreSQL's own client reads it.

use autopilot_core::Invalid;
use autopilot_core::host::is_loopback;
use autopilot_core::text::excerpt;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use crate::database::describe;

/// What sqlx acts on. It would pass over any other, a mistyped `sslmode` too, and log its value.
const PARAMETERS: [&str; 12] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];

pub(super) fn options(text: &str) -> Result<PgConnectOptions, Invalid> {
    let shown = describe(text);
    let malformed = || {
        Invalid(format!(
            "`{shown}` is not a PostgreSQL URL: write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded"
        ))
    };
    // A `/`, `?` or `#` in a password would make the rest of it a name, which errors quote.
    let is_cut = text.splitn(4, ['/', '?', '#']).nth(3).is_some_and(|rest| rest.contains('@'));
    let url = Url::parse(text).ok().filter(|_| !is_cut).ok_or_else(malformed)?;
    for (name, value) in url.query_pairs() {
        check(&name, &value).map_err(|reason| Invalid(format!("in `{shown}`, {reason}")))?;
    }
    let options = PgConnectOptions::from_url(&url).map_err(|_| malformed())?;
    let options = options.disable_statement_logging();
    let has = |parameter| url.query_pairs().any(|(name, _)| name == parameter);
    // Whoever names a CA expects it to be checked, and sqlx would not.
    let names_ca = has("sslrootcert");
    let host = options.get_host();
    let is_near = options.get_socket().is_some() || host.starts_with('/') || is_loopback(host);
    Ok(match options.get_ssl_mode() {
        PgSslMode::Prefer if names_ca || !(is_near || has("sslmode")) => {
            options.ssl_mode(PgSslMode::VerifyFull)
        }
        PgSslMode::Require if names_ca || std::env::var_os("PGSSLROOTCERT").is_some() => {
            options.ssl_mode(PgSslMode::VerifyFull)
        }
        // sqlx trusts the system's CAs beside `sslrootcert`, so only the name tells our server from any other.
        PgSslMode::VerifyCa => {
            return Err(Invalid(format!(
                "for `{shown}`, `verify-ca` would accept any public CA's certificate for any name: use `sslmode=verify-full`"
            )));
        }
        _ => options,
    })
}

fn check(name: &str, value: &str) -> Result<(), String> {
    match name {
        "sslmode" if value.parse::<PgSslMode>().is_err() => Err(format!(
            "`sslmode` can't be `{}`: use disable, prefer, require or verify-full",
            excerpt(value)
        )),
        "sslrootcert" | "sslcert" | "sslkey" => std::fs::File::open(value)
            .map(drop)
            .map_err(|error| format!("`{name}` must name a PEM file that can be read: {error}")),
        _ if PARAMETERS.contains(&name) => Ok(()),
        _ => Err(format!(
            "the parameter `{}` isn't supported: remove it, or use {}",
            excerpt(name),
            PARAMETERS.join(", ")
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_host_must_prove_who_it_is_unless_the_url_says_otherwise() {
        for (url, mode) in [
            ("postgres://db.example/app", "VerifyFull"),
            ("postgres://localhost/app?host=db.example", "VerifyFull"),
            ("postgres://db.example/app?sslmode=require&sslrootcert=Cargo.toml", "VerifyFull"),
            ("postgres://db.example/app?sslmode=prefer", "Prefer"),
            ("postgres://db.example/app?sslmode=disable", "Disable"),
            ("postgres://[::1]/app", "Prefer"),
            ("postgres:///app?host=/run/postgresql", "Prefer"),
        ] {
            assert_eq!(format!("{:?}", options(url).unwrap().get_ssl_mode()), mode, "{url}");
        }
    }
}
