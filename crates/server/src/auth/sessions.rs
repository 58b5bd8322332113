//! Browser sessions, and the one-time links that start them.

use autopilot_core::time;
use autopilot_store_local::sql;
use autopilot_store_local::sql::Statement;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use url::form_urlencoded;

use super::grants::{self, NewSecret};
use super::secret::{Kind, reveal};
use super::{Accounts, Actor, Caller, NewUser, Role, Scope, Scopes, TokenId, UserName};
use crate::{ApiError, ApiResult};

pub(crate) const SESSION_LIFE: SignedDuration = SignedDuration::from_hours(30 * 24);
const LINK_LIFE: SignedDuration = SignedDuration::from_mins(30);
const FIRST_ADMIN: &str = "admin";

/// An address that signs its first visitor in.
#[derive(Debug, Serialize, JsonSchema)]
pub struct SignInLink {
    /// The address.
    #[serde(serialize_with = "reveal")]
    #[schemars(with = "String")]
    pub url: SecretString,
    /// Whom it signs in.
    pub user: UserName,
    /// When it stops working, unless it is used first.
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

/// `next` if it is a page of this tower. Browsers read `//host` and `/\host` as another site.
pub(crate) fn landing_page(next: &str) -> Option<&str> {
    let plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    (plain && next.starts_with('/') && !next.starts_with("//")).then_some(next)
}

fn ends_at(life: SignedDuration, at_latest: Option<Timestamp>) -> Timestamp {
    (time::now() + life).min(at_latest.unwrap_or(Timestamp::MAX))
}

fn sweep() -> Statement {
    sql!("DELETE FROM tokens WHERE kind <> 'token' AND expires_at < $1", time::now())
}

impl Accounts {
    /// A link that signs `name` in and lands on `next`. A caller's link is for the caller, and has their scopes.
    pub async fn sign_in_link(
        &self,
        actor: Actor<'_>,
        name: &UserName,
        base_url: &str,
        next: &str,
    ) -> ApiResult<SignInLink> {
        actor.require(Scope::StateRead)?;
        let from = actor.caller().map(Caller::grant);
        if from.is_some_and(|grant| grant.name != *name) {
            return Err(ApiError::forbidden(
                "only `autopilot admin link` makes a link for someone else",
            ));
        }
        let next = landing_page(next).ok_or_else(|| {
            ApiError::bad_request(
                "the page to land on is a percent-encoded path of this tower, such as /projects",
            )
        })?;
        let user = self.active_user(name).await?;
        let expires_at = ends_at(LINK_LIFE, from.and_then(|grant| grant.expires_at));
        let (code, insert) = NewSecret {
            id: TokenId::generate(),
            kind: Kind::Link,
            owner: user.id,
            parent: from.map(|grant| grant.parent.unwrap_or(grant.id)),
            name: None,
            scopes: from.map_or(Scopes::ALL, |grant| grant.scopes),
            created_at: time::now(),
            expires_at: Some(expires_at),
        }
        .make();
        self.db.write(vec![sweep(), insert, actor.audit("link.create", name)]).await?;
        let mut url = format!("{base_url}/sign-in/{}", code.expose_secret());
        if next != "/" {
            url.push_str("?next=");
            url.extend(form_urlencoded::byte_serialize(next.as_bytes()));
        }
        Ok(SignInLink { url: url.into(), user: user.name, expires_at })
    }

    /// Makes the first admin if there is no admin, and gives a link for them until an admin has come in.
    pub(crate) async fn first_link(&self, base_url: &str) -> ApiResult<Option<SignInLink>> {
        let name: UserName = FIRST_ADMIN.parse()?;
        let admins = self.db.rows(sql!(
            "SELECT (SELECT COUNT(*) FROM tokens WHERE owner = u.id AND last_used_at IS NOT NULL)
             FROM users u WHERE role = 'admin' AND disabled = 0"
        ));
        let admins = admins.await?;
        if admins.iter().any(|used| used.get(0).unwrap_or(true)) {
            return Ok(None);
        }
        if admins.is_empty() {
            // If the name is taken, a replica that started with this one was first.
            let first = NewUser { name: name.clone(), role: Role::Admin };
            self.db.try_write(first.add(Actor::Operator).1).await?;
        }
        match self.user_named(&name).await? {
            Some(user) if user.role == Role::Admin && !user.disabled => {
                self.sign_in_link(Actor::Operator, &name, base_url, "/").await.map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Starts a session for the holder of a token or a link, which it uses up. Gives the cookie's value.
    pub(crate) async fn start_session(&self, holder: &Caller) -> ApiResult<SecretString> {
        holder.require(Scope::StateRead)?;
        let grant = holder.grant();
        let by_link = holder.0.key.0 == Kind::Link;
        let (secret, insert) = NewSecret {
            // A link always gives the same id, so of two visitors at once the database admits one.
            id: if by_link {
                TokenId::derive(grant.id.to_string().as_bytes())
            } else {
                TokenId::generate()
            },
            kind: Kind::Session,
            owner: grant.user_id,
            parent: if by_link { grant.parent } else { Some(grant.id) },
            name: None,
            scopes: grant.scopes,
            created_at: time::now(),
            expires_at: Some(ends_at(SESSION_LIFE, grant.horizon)),
        }
        .make();
        let mut statements =
            vec![sweep(), insert, Actor::from(holder).audit("session.start", &grant.name)];
        if by_link {
            statements.extend(grants::revoke(grant.id));
        }
        let started = self.db.try_write(statements).await?;
        started
            .map(|_| secret)
            .ok_or_else(|| ApiError::unauthorized("this sign-in link has been used"))
    }

    /// Ends the caller's session. A bearer token has none, and stays good.
    pub(crate) async fn end_session(&self, caller: &Caller) -> ApiResult<()> {
        if caller.0.key.0 == Kind::Session {
            self.db.write(grants::revoke(caller.token_id()).into()).await?;
        }
        Ok(())
    }
}
