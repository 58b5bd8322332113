//! Users and their roles.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use autopilot_core::text::excerpt;
use autopilot_core::{Invalid, Page, PageQuery, StoreResult, time, uuid_id};
use autopilot_store_local::sql;
use autopilot_store_local::sql::{Row, Statement};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tokens::{IssuedToken, NewToken, issue};
use super::{Accounts, Actor, Role, Scope, cursor, page};
use crate::{ApiError, ApiResult};

const SELECT: &str = "SELECT id, name, role, disabled, created_at FROM users";

uuid_id!(
    /// Names a user.
    UserId,
    "a user"
);

/// A user's name, in lower case. It is safe in a URL's path.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String", description = "")]
pub struct UserName(Arc<str>);

impl UserName {
    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::ops::Deref for UserName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl FromStr for UserName {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
        let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
        if starts_well && name.len() <= 64 && name.chars().all(allowed) {
            return Ok(Self(name.to_ascii_lowercase().into()));
        }
        Err(Invalid(format!(
            "`{}` is not a user's name: use up to 64 of a-z, 0-9 and `._-@`, starting with a letter or digit",
            excerpt(name)
        )))
    }
}

impl TryFrom<String> for UserName {
    type Error = Invalid;

    fn try_from(name: String) -> Result<Self, Invalid> {
        name.parse()
    }
}

impl fmt::Display for UserName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Someone on the team.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct User {
    /// Their id.
    pub id: UserId,
    /// Their name, which never changes.
    pub name: UserName,
    /// Their role.
    pub role: Role,
    /// Whether they are shut out. Their records stay.
    pub disabled: bool,
    /// When they were added.
    #[schemars(with = "String")]
    pub created_at: Timestamp,
}

/// A user to add.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    /// Up to 64 of a-z, 0-9 and `._-@`.
    pub name: UserName,
    /// Their role.
    #[serde(default)]
    pub role: Role,
}

/// What to change about a user. What is left out stays.
#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UserChange {
    /// The new role. It narrows their tokens at once, and never widens one.
    pub role: Option<Role>,
    /// True shuts them out, and revokes all their tokens and sessions for good.
    pub disabled: Option<bool>,
}

impl NewUser {
    /// The user, and the statements that add them.
    pub(super) fn add(self, actor: Actor<'_>) -> (User, Vec<Statement>) {
        let Self { name, role } = self;
        let user =
            User { id: UserId::generate(), name, role, disabled: false, created_at: time::now() };
        let insert = sql!(
            "INSERT INTO users (id, name, role, disabled, created_at, access_revision) VALUES ($1, $2, $3, 0, $4, 0)",
            user.id.to_string(),
            user.name.as_str(),
            role.to_string(),
            user.created_at,
        );
        let audit = actor.audit("user.add", format_args!("{} as {role}", user.name));
        (user, vec![insert, audit])
    }
}

impl Accounts {
    /// Adds a user, with a token that has all of the role's scopes, as far as `actor` has them.
    pub async fn add_user(&self, actor: Actor<'_>, new: NewUser) -> ApiResult<IssuedToken> {
        actor.require(Scope::Admin)?;
        let (user, mut statements) = new.add(actor);
        let scopes = Some(user.role.scopes().within(actor.scopes()));
        let (token, more) = issue(actor, &user, NewToken { scopes, ..NewToken::default() })?;
        statements.extend(more);
        self.db.try_write(statements).await?.map(|_| token).ok_or_else(|| {
            let name = user.name;
            ApiError::conflict(format!(
                "there is a user `{name}` already: for another token, run `autopilot admin token create {name} --scope all`"
            ))
        })
    }

    /// Changes a user's role, or shuts them out or lets them back in. The last admin stays one.
    pub async fn change_user(
        &self,
        actor: Actor<'_>,
        name: &UserName,
        change: UserChange,
    ) -> ApiResult<User> {
        actor.require(Scope::Admin)?;
        let user = self.user(name).await?;
        let id = user.id.to_string();
        let mut statements = vec![sql!(
            "UPDATE users SET role = COALESCE($2, role), disabled = COALESCE($3, disabled), access_revision = access_revision + 1
             WHERE id = $1",
            &id,
            change.role.map(|role| role.to_string()),
            change.disabled,
        )];
        if let Some(role) = change.role {
            statements.push(
                actor.audit("user.role", format_args!("{name} from {} to {role}", user.role)),
            );
        }
        match change.disabled {
            Some(true) => statements.extend([
                sql!(
                    "UPDATE tokens SET revoked_at = $2 WHERE owner = $1 AND revoked_at IS NULL",
                    &id,
                    time::now()
                ),
                actor.audit("user.disable", name),
            ]),
            Some(false) => statements.push(actor.audit("user.enable", name)),
            None => {}
        }
        if user.role == Role::Admin {
            // Breaks a constraint, and so undoes it all, if no admin is left. Two admins who demote
            // each other at once would both pass a check that was made beforehand.
            statements.push(sql!(
                "UPDATE users SET role = NULL WHERE id = $1
                 AND NOT EXISTS (SELECT 1 FROM users WHERE role = 'admin' AND disabled = 0)",
                &id,
            ));
        }
        if self.db.try_write(statements).await?.is_none() {
            let message = format!("`{name}` is the last admin: make another user an admin first");
            return Err(ApiError::conflict(message));
        }
        self.user(name).await
    }

    /// A page of the users, ordered by name.
    pub async fn users(&self, query: &PageQuery) -> ApiResult<Page<User>> {
        let select = sql!(
            format!("{SELECT} WHERE name > $1 ORDER BY name LIMIT $2"),
            cursor::<String>(query)?.unwrap_or_default(),
            query.limit.saturating_add(1),
        );
        Ok(page(&self.db.rows(select).await?, query, read, |user| user.name.to_string())?)
    }

    /// The user with this name, in any letter case.
    pub async fn user_named(&self, name: &str) -> StoreResult<Option<User>> {
        let select = sql!(format!("{SELECT} WHERE name = $1"), name.to_ascii_lowercase());
        self.db.row(select).await?.as_ref().map(read).transpose()
    }

    /// The user with this name, who must exist.
    pub async fn user(&self, name: &UserName) -> ApiResult<User> {
        let missing = || {
            ApiError::not_found(format!(
                "no user `{name}`: `autopilot admin user list` shows them all"
            ))
        };
        self.user_named(name).await?.ok_or_else(missing)
    }

    /// The user with this name, who must be one that may come in.
    pub(super) async fn active_user(&self, name: &UserName) -> ApiResult<User> {
        Some(self.user(name).await?).filter(|user| !user.disabled).ok_or_else(|| {
            ApiError::conflict(format!(
                "`{name}` is disabled: run `autopilot admin user enable {name}` first"
            ))
        })
    }
}

fn read(row: &Row) -> StoreResult<User> {
    Ok(User {
        id: row.parse(0)?,
        name: row.parse(1)?,
        role: row.parse(2)?,
        disabled: row.get(3)?,
        created_at: row.get(4)?,
    })
}
