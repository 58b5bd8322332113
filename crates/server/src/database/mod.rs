//! The tower's database: a SQLite file, or PostgreSQL. Start at [`open`].

mod backup;
#[cfg(feature = "postgres")]
mod postgres;

use std::path::Path;
use std::sync::Arc;

use autopilot_core::{Invalid, StoreError, StoreResult};
use autopilot_store_local::sql::sqlite::Shared;
use autopilot_store_local::sql::{Db, STATE_TABLES, Schema, TEAM_TABLES};

pub use self::backup::{backup, restore};

const SCHEMA: Schema = Schema {
    name: "a Control Tower's",
    application_id: i32::from_be_bytes(*b"APtw"),
    migrations: &[&[
        STATE_TABLES,
        TEAM_TABLES,
        include_str!("schema/access.sql"),
        include_str!("schema/relay.sql"),
        include_str!("schema/runs.sql"),
    ]],
};

/// Opens the database at a path or a `postgres://` URL, and creates or updates its tables.
pub async fn open(location: &str) -> StoreResult<Db> {
    match location.split_once("://") {
        None if is_path(location) => {
            // SQLite gives a meaning of its own to relative names such as `:memory:`.
            let path =
                std::path::absolute(location).map_err(StoreError::io(Path::new(location)))?;
            Ok(Db::new(Arc::new(Shared::open(&path, &SCHEMA)?)))
        }
        #[cfg(feature = "postgres")]
        Some(("postgres" | "postgresql", _)) => {
            Ok(Db::new(Arc::new(postgres::Postgres::open(location, &SCHEMA).await?)))
        }
        #[cfg(not(feature = "postgres"))]
        Some(("postgres" | "postgresql", _)) => {
            Err(Invalid("PostgreSQL needs a build with the `postgres` feature".into()).into())
        }
        _ => Err(Invalid(format!(
            "`{}` is not a database: give a file's path, or a postgres:// URL",
            describe(location)
        ))
        .into()),
    }
}

/// Whether `location` names a file. PostgreSQL's settings in another spelling must not become a file's name.
pub fn is_path(location: &str) -> bool {
    let marks = ["://", "postgres:", "postgresql:", "host=", "dbname=", "password="];
    !marks.iter().any(|mark| location.contains(mark))
}

/// `location` as it may be shown: a URL loses its credentials and its parameters.
pub fn describe(location: &str) -> String {
    let Some((scheme, rest)) = location.split_once("://") else {
        return if is_path(location) { location } else { "…" }.to_owned();
    };
    let shown = url::Url::parse(location).ok().filter(|url| {
        // An `@` anywhere else may end a password that was not percent-encoded.
        rest.matches('@').count() == usize::from(!url.username().is_empty())
    });
    shown.map_or_else(
        || format!("{scheme}://…"),
        |url| {
            let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
            format!("{scheme}://{}{port}{}", url.host_str().unwrap_or_default(), url.path())
        },
    )
}

/// A URL that [`open`] has accepted, with all that is needed to connect but the password.
pub fn without_password(location: &str) -> Option<String> {
    let given = url::Url::parse(location).ok()?;
    let mut url = given.clone();
    if url.password().is_some() {
        url.set_password(None).ok()?;
    }
    url.set_fragment(None);
    url.set_query(None);
    for (name, value) in given.query_pairs().filter(|(name, _)| name != "password") {
        url.query_pairs_mut().append_pair(&name, &value);
    }
    Some(url.into())
}
