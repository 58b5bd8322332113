//! Bearer tokens: making, listing and revoking them.

use autopilot_core::text::{check_name, excerpt};
use autopilot_core::{Invalid, Page, PageQuery, StoreResult, time};
use autopilot_store_local::sql;
use autopilot_store_local::sql::{Row, Statement};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::grants::{self, NewSecret};
use super::secret::{Digest, Kind, reveal};
use super::{Accounts, Actor, Role, Scope, Scopes, TokenId, User, UserName, cursor, page};
use crate::{ApiError, ApiResult};

const SELECT: &str = "
    SELECT t.id, u.name, u.role, t.name, t.prefix, t.scopes, t.created_at, t.expires_at, t.last_used_at, t.revoked_at
    FROM tokens t JOIN users u ON u.id = t.owner WHERE t.kind = 'token'";

/// Whether a token works.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum TokenStatus {
    Active,
    Expired,
    Revoked,
}

/// All about a token but its secret.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Token {
    /// Its id.
    pub id: TokenId,
    /// Whose it is.
    pub user: UserName,
    /// Their role, which caps the scopes.
    pub role: Role,
    /// What it is for.
    pub name: Option<String>,
    /// Its first characters.
    pub prefix: String,
    /// What it was given.
    pub scopes: Scopes,
    /// Whether it works.
    pub status: TokenStatus,
    /// When it was made.
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// When it stops working, if ever.
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
    /// When it was last used, to within a minute.
    #[schemars(with = "Option<String>")]
    pub last_used_at: Option<Timestamp>,
}

/// A token that was just made. Its secret is never shown again.
#[derive(Debug, Serialize, JsonSchema)]
pub struct IssuedToken {
    /// The secret.
    #[serde(serialize_with = "reveal")]
    #[schemars(with = "String")]
    pub token: SecretString,
    /// All else about it.
    #[serde(flatten)]
    pub details: Token,
}

/// A token to make.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// Whose it is to be. The default is the caller's.
    pub user: Option<UserName>,
    /// What it is for.
    pub name: Option<String>,
    /// What it may do. The default is flight state.
    pub scopes: Option<Scopes>,
    /// A span such as `30d`, or a date or time in UTC. The default is when the caller's own token expires.
    pub expires: Option<String>,
}

fn parse_expiry(text: &str, now: Timestamp) -> Result<Timestamp, Invalid> {
    let after = |span: Span| now.to_zoned_datetime(TimeZone::UTC).checked_add(span).ok();
    time::parse_time(text, &TimeZone::UTC)
        .or_else(|| Some(after(text.parse().ok()?)?.timestamp()))
        .filter(|at| *at > now)
        .map(time::to_micros)
        .ok_or_else(|| {
            let text = excerpt(text);
            Invalid(format!("`{text}` is not a time to come: give a span (12h, 30d, 1y) or a date"))
        })
}

/// A token for `user` that is no wider than the role or than `actor`, and the statements that store it.
pub(super) fn issue(
    actor: Actor<'_>,
    user: &User,
    new: NewToken,
) -> ApiResult<(IssuedToken, [Statement; 2])> {
    new.name.as_deref().map_or(Ok(()), |name| check_name("a token's name", name))?;
    let (role, now) = (user.role, time::now());
    let scopes = new.scopes.unwrap_or(Scopes::STATE.within(role.scopes()));
    if scopes == Scopes::default() {
        return Err(ApiError::bad_request(format!("a token needs a scope: use {}", role.scopes())));
    }
    for scope in scopes.iter() {
        actor.require(scope)?;
        if !role.scopes().has(scope) {
            return Err(ApiError::bad_request(format!(
                "`{}` has the role {role}, which doesn't allow `{scope}`: use {}",
                user.name,
                role.scopes()
            )));
        }
    }
    let asked = new.expires.map(|text| parse_expiry(&text, now)).transpose()?;
    if let Some((_, horizon)) = asked.zip(actor.horizon()).filter(|(at, horizon)| at > horizon) {
        let message =
            format!("a token can't outlast the one that makes it, which expires at {horizon:.0}");
        return Err(ApiError::forbidden(message));
    }
    let (id, expires_at) = (TokenId::generate(), asked.or(actor.horizon()));
    let (token, insert) = NewSecret {
        id,
        kind: Kind::Token,
        owner: user.id,
        parent: None,
        name: new.name.as_deref(),
        scopes,
        created_at: now,
        expires_at,
    }
    .make();
    let audit = actor.audit("token.create", format_args!("{id} of {} with {scopes}", user.name));
    let details = Token {
        id,
        user: user.name.clone(),
        role,
        name: new.name,
        prefix: grants::prefix(&token),
        scopes,
        status: TokenStatus::Active,
        created_at: now,
        expires_at,
        last_used_at: None,
    };
    Ok((IssuedToken { token, details }, [insert, audit]))
}

impl Accounts {
    /// Makes a token. It has no scope that `actor` lacks, and doesn't outlast the actor's own.
    pub async fn create_token(&self, actor: Actor<'_>, new: NewToken) -> ApiResult<IssuedToken> {
        let name = new.user.as_ref().or(actor.caller().map(|caller| caller.name()));
        let name =
            name.ok_or_else(|| ApiError::bad_request("name the user whose token it is to be"))?;
        actor.require_tokens_of(name)?;
        let (token, statements) = issue(actor, &self.active_user(name).await?, new)?;
        self.db.write(statements.into()).await?;
        Ok(token)
    }

    /// A page of one user's tokens, or of everyone's, oldest first.
    pub async fn tokens(
        &self,
        actor: Actor<'_>,
        user: Option<&UserName>,
        query: &PageQuery,
    ) -> ApiResult<Page<Token>> {
        user.map_or_else(|| actor.require(Scope::Admin), |user| actor.require_tokens_of(user))?;
        let after = cursor::<TokenId>(query)?.map(|id| id.to_string()).unwrap_or_default();
        let limit = query.limit.saturating_add(1);
        let select = match user {
            None => sql!(format!("{SELECT} AND t.id > $1 ORDER BY t.id LIMIT $2"), after, limit),
            Some(user) => sql!(
                format!("{SELECT} AND t.id > $1 AND t.owner = $3 ORDER BY t.id LIMIT $2"),
                after,
                limit,
                self.user(user).await?.id.to_string(),
            ),
        };
        Ok(page(&self.db.rows(select).await?, query, read, |token| token.id.to_string())?)
    }

    /// Revokes a token, with the sessions that came from it. `which` is its id, or the token itself.
    pub async fn revoke_token(&self, actor: Actor<'_>, which: &str) -> ApiResult<Token> {
        let select = sql!(
            format!("{SELECT} AND (t.id = $1 OR t.digest = $2)"),
            which.parse::<TokenId>().ok().map(|id| id.to_string()),
            Digest::of(which.trim()).to_hex(),
        );
        let token = self.db.row(select).await?.as_ref().map(read).transpose()?;
        // To someone who may not see it, a token isn't there.
        let token = token.filter(|token| actor.require_tokens_of(&token.user).is_ok());
        let token = token.ok_or_else(|| {
            ApiError::not_found("no such token: check the id against the list of tokens")
        })?;
        if token.status != TokenStatus::Revoked {
            let audit = actor.audit("token.revoke", format_args!("{} of {}", token.id, token.user));
            self.db.write(grants::revoke(token.id).into_iter().chain([audit]).collect()).await?;
        }
        Ok(Token { status: TokenStatus::Revoked, ..token })
    }
}

fn read(row: &Row) -> StoreResult<Token> {
    let expires_at: Option<Timestamp> = row.get(7)?;
    let status = match row.get::<Option<Timestamp>>(9)? {
        Some(_) => TokenStatus::Revoked,
        None if expires_at.is_some_and(|at| at <= time::now()) => TokenStatus::Expired,
        None => TokenStatus::Active,
    };
    Ok(Token {
        id: row.parse(0)?,
        user: row.parse(1)?,
        role: row.parse(2)?,
        name: row.get(3)?,
        prefix: row.get(4)?,
        scopes: row.parse(5)?,
        status,
        created_at: row.get(6)?,
        expires_at,
        last_used_at: row.get(8)?,
    })
}
