//! Who may do what: users, tokens, browser sessions and the audit log.
//!
//! **Invariant:** the database holds digests of secrets, never secrets.
//!
//! **Invariant:** each function of [`Accounts`] that takes an [`Actor`] checks that actor itself,
//! and commits its audit entry with its change. Commands, REST and pages all go through them.

mod audit;
mod cache;
mod caller;
mod grants;
mod scope;
mod secret;
mod sessions;
mod throttle;
mod tokens;
mod users;

use std::str::FromStr;

use autopilot_core::{Cursor, Page, PageQuery, StoreResult};
use autopilot_store_local::sql::{Db, Row};

use crate::{ApiError, ApiResult};

pub use audit::AuditEntry;
pub(crate) use cache::Authenticator;
pub use caller::{Actor, Caller, TokenId};
pub use scope::{Role, Scope, Scopes};
pub(crate) use secret::Kind;
pub use sessions::SignInLink;
pub(crate) use sessions::{SESSION_LIFE, landing_page};
pub use tokens::{IssuedToken, NewToken, Token, TokenStatus};
pub use users::{NewUser, User, UserChange, UserId, UserName};

/// The users and tokens in a tower's database.
#[derive(Debug, Clone)]
pub struct Accounts {
    db: Db,
}

impl Accounts {
    /// The accounts in `db`.
    pub fn new(db: Db) -> Self {
        Self { db }
    }
}

/// The page in `rows`, which were asked for with a limit of one more than the page's.
fn page<T>(
    rows: &[Row],
    query: &PageQuery,
    read: impl Fn(&Row) -> StoreResult<T>,
    cursor: impl Fn(&T) -> String,
) -> StoreResult<Page<T>> {
    let items: Vec<_> = rows.iter().take(query.limit).map(read).collect::<Result<_, _>>()?;
    let last = items.last().filter(|_| rows.len() > query.limit);
    Ok(Page { next_cursor: last.map(|last| Cursor(cursor(last))), items })
}

/// The cursor of `query`, as the value that [`page`] made it of.
fn cursor<T: FromStr>(query: &PageQuery) -> ApiResult<Option<T>> {
    query
        .cursor
        .as_ref()
        .map(|cursor| cursor.0.parse().map_err(|_| ApiError::bad_cursor()))
        .transpose()
}
