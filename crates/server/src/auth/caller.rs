//! Who is behind a request.

use std::sync::Arc;

use autopilot_core::uuid_id;
use axum::extract::FromRequestParts;
use http::request::Parts;
use jiff::Timestamp;

use super::cache::Cached;
use super::secret::{Digest, Kind};
use super::{Role, Scope, Scopes, UserId, UserName};
use crate::{ApiError, ApiResult};

uuid_id!(
    /// Names a token, and reveals nothing of it.
    TokenId,
    "a token"
);

/// What a secret stands for, as the database last told it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Grant {
    pub(crate) id: TokenId,
    /// The token that a session or link came from, and ends with.
    pub(crate) parent: Option<TokenId>,
    pub(crate) user_id: UserId,
    pub(crate) name: UserName,
    pub(crate) role: Role,
    /// Already cut down to the role's.
    pub(crate) scopes: Scopes,
    pub(crate) expires_at: Option<Timestamp>,
    /// When the bearer token behind this expires. Nothing that this makes may last longer.
    pub(crate) horizon: Option<Timestamp>,
}

/// A user, as far as one token or browser session lets them act. Handlers take it as an extractor.
#[derive(Debug, Clone)]
pub struct Caller(pub(super) Arc<Cached>);

impl Caller {
    /// The user's id.
    pub fn user_id(&self) -> UserId {
        self.grant().user_id
    }

    /// The user's name, which is the author of what they write.
    pub fn name(&self) -> &UserName {
        &self.grant().name
    }

    /// The user's role.
    pub fn role(&self) -> Role {
        self.grant().role
    }

    /// The token's id, or the session's.
    pub fn token_id(&self) -> TokenId {
        self.grant().id
    }

    /// What both the token and the role allow.
    pub fn scopes(&self) -> Scopes {
        self.grant().scopes
    }

    /// Whether both the token and the role allow `scope`.
    pub fn has(&self, scope: Scope) -> bool {
        self.scopes().has(scope)
    }

    /// Refuses a caller without `scope`, and says whether the role or the token is the cause.
    pub fn require(&self, scope: Scope) -> ApiResult<()> {
        if self.has(scope) {
            return Ok(());
        }
        Err(ApiError::forbidden(if self.role().scopes().has(scope) {
            format!("this token lacks the scope `{scope}`: use one that was created with it")
        } else {
            format!(
                "`{}` has the role {}, which doesn't allow `{scope}`: an admin can change the role",
                self.name(),
                self.role()
            )
        }))
    }

    /// Resolves within a second of the token being revoked or expiring, or its user's role changing.
    pub fn ended(&self) -> impl Future<Output = ()> + Send + 'static + use<> {
        // Holding the entry keeps it in the cache, where it is watched.
        let entry = Arc::clone(&self.0);
        async move { entry.ended.cancelled().await }
    }

    /// Whether [`Caller::ended`] has resolved.
    pub fn has_ended(&self) -> bool {
        self.0.ended.is_cancelled()
    }

    /// For a browser session: what a change must carry, in `X-CSRF-Token` or the form field `csrf`.
    pub fn csrf_token(&self) -> Option<String> {
        let (kind, digest) = self.0.key;
        (kind == Kind::Session).then(|| digest.csrf_token())
    }

    /// Whether a change that carries `offered` comes from this caller's own pages.
    pub(crate) fn passes_csrf(&self, offered: impl FnOnce() -> Option<String>) -> bool {
        // Digests are compared, so the time taken tells nothing about the token.
        self.csrf_token().is_none_or(|token| offered().map(Digest::of) == Some(Digest::of(token)))
    }

    pub(crate) fn grant(&self) -> &Grant {
        &self.0.grant
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        let caller = parts.extensions.get().cloned();
        caller.ok_or_else(|| ApiError::internal("a public route has no caller"))
    }
}

/// Who makes a change to users or tokens.
#[derive(Debug, Clone, Copy)]
pub enum Actor<'a> {
    /// Someone at the command line who can open the database, and so may do anything.
    Operator,
    /// Someone with a token or a session.
    Caller(&'a Caller),
}

impl<'a> From<&'a Caller> for Actor<'a> {
    fn from(caller: &'a Caller) -> Self {
        Self::Caller(caller)
    }
}

impl<'a> Actor<'a> {
    pub(super) fn caller(self) -> Option<&'a Caller> {
        match self {
            Self::Operator => None,
            Self::Caller(caller) => Some(caller),
        }
    }

    pub(super) fn require(self, scope: Scope) -> ApiResult<()> {
        self.caller().map_or(Ok(()), |caller| caller.require(scope))
    }

    /// One's own tokens take `token:manage`, and anyone else's `admin`.
    pub(super) fn require_tokens_of(self, user: &UserName) -> ApiResult<()> {
        match self.caller() {
            Some(caller) if caller.name() == user && !caller.has(Scope::Admin) => {
                caller.require(Scope::TokenManage)
            }
            _ => self.require(Scope::Admin),
        }
    }

    pub(super) fn scopes(self) -> Scopes {
        self.caller().map_or(Scopes::ALL, Caller::scopes)
    }

    pub(super) fn horizon(self) -> Option<Timestamp> {
        self.caller()?.grant().horizon
    }
}
