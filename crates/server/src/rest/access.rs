//! Users, tokens, sign-in links and the audit log.

use autopilot_core::{Cursor, Page};
use axum::Json;
use axum::extract::State;
use http::{HeaderMap, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::queries::Paging;
use crate::{
    Access, ApiResult, AuditEntry, Caller, IssuedToken, JsonBody, NewToken, NewUser, PathArgs,
    QueryArgs, Role, Route, Scope, Scopes, SignInLink, Token, TokenId, Tower, User, UserChange,
    UserName,
};

const ADMIN: Access = Access::Scope(Scope::Admin);
const TOKENS: Access = Access::AnyOf(&[Scope::TokenManage, Scope::Admin]);

type Created<T> = ApiResult<(StatusCode, Json<T>)>;

pub(super) fn routes() -> Vec<Route<Tower>> {
    vec![
        Route::get("/api/me", Access::SignedIn, me)
            .summary("Whom the token stands for, and what it allows")
            .reply::<Me>(),
        Route::post("/api/sign-in-links", Access::Scope(Scope::StateRead), create_link)
            .summary("Make a one-time link that signs the caller in, with the token's scopes")
            .body::<NewLink>()
            .status(StatusCode::CREATED)
            .reply::<SignInLink>(),
        Route::get("/api/tokens", TOKENS, list_tokens)
            .summary("List tokens, oldest first")
            .query::<TokenFilter>()
            .reply::<Page<Token>>(),
        Route::post("/api/tokens", TOKENS, create_token)
            .summary("Make a token that is no wider than the caller's")
            .body::<NewToken>()
            .status(StatusCode::CREATED)
            .reply::<IssuedToken>(),
        Route::delete("/api/tokens/{id}", TOKENS, revoke_token)
            .summary("Revoke a token, and the sessions that came from it")
            .reply::<Token>(),
        Route::get("/api/users", ADMIN, list_users)
            .summary("List the users, by name")
            .query::<Paging>()
            .reply::<Page<User>>(),
        Route::post("/api/users", ADMIN, add_user)
            .summary("Add a user, with a first token")
            .body::<NewUser>()
            .status(StatusCode::CREATED)
            .reply::<IssuedToken>(),
        Route::patch("/api/users/{name}", ADMIN, change_user)
            .summary("Change a user's role, or disable or enable them")
            .body::<UserChange>()
            .reply::<User>(),
        Route::get("/api/audit", ADMIN, audit_log)
            .summary("Read the audit log, newest first")
            .query::<Paging>()
            .reply::<Page<AuditEntry>>(),
    ]
}

/// The caller, as the tower sees them.
#[derive(Serialize, JsonSchema)]
struct Me {
    user: UserName,
    role: Role,
    /// What both the token and the role allow.
    scopes: Scopes,
    token_id: TokenId,
    #[schemars(with = "Option<String>")]
    expires_at: Option<jiff::Timestamp>,
    /// For a browser session, what each change must send as `X-CSRF-Token`.
    csrf_token: Option<String>,
    /// The tower's version.
    version: &'static str,
}

async fn me(caller: Caller) -> Json<Me> {
    Json(Me {
        user: caller.name().clone(),
        role: caller.role(),
        scopes: caller.scopes(),
        token_id: caller.token_id(),
        expires_at: caller.grant().expires_at,
        csrf_token: caller.csrf_token(),
        version: env!("CARGO_PKG_VERSION"),
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewLink {
    /// The path of the page to land on. The default is `/`.
    next: Option<String>,
}

async fn create_link(
    State(tower): State<Tower>,
    caller: Caller,
    headers: HeaderMap,
    JsonBody(new): JsonBody<NewLink>,
) -> Created<SignInLink> {
    let (base_url, next) = (tower.base_url(&headers), new.next.as_deref().unwrap_or("/"));
    let link = tower.accounts().sign_in_link((&caller).into(), caller.name(), &base_url, next);
    Ok((StatusCode::CREATED, Json(link.await?)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TokenFilter {
    /// Whose. The default is everyone's with the scope `admin`, and else the caller's.
    user: Option<UserName>,
    /// The most items to give: 1 to 1000, and 100 by default.
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<Cursor>,
}

async fn list_tokens(
    State(tower): State<Tower>,
    caller: Caller,
    QueryArgs(TokenFilter { user, limit, cursor }): QueryArgs<TokenFilter>,
) -> ApiResult<Json<Page<Token>>> {
    let user = user.as_ref().or((!caller.has(Scope::Admin)).then(|| caller.name()));
    let page = Paging { limit, cursor }.page()?;
    tower.accounts().tokens((&caller).into(), user, &page).await.map(Json)
}

async fn create_token(
    State(tower): State<Tower>,
    caller: Caller,
    JsonBody(new): JsonBody<NewToken>,
) -> Created<IssuedToken> {
    Ok((StatusCode::CREATED, Json(tower.accounts().create_token((&caller).into(), new).await?)))
}

async fn revoke_token(
    State(tower): State<Tower>,
    caller: Caller,
    PathArgs(id): PathArgs<TokenId>,
) -> ApiResult<Json<Token>> {
    let token = tower.accounts().revoke_token((&caller).into(), &id.to_string()).await?;
    tower.apply_access_changes().await;
    Ok(Json(token))
}

async fn list_users(
    State(tower): State<Tower>,
    QueryArgs(paging): QueryArgs<Paging>,
) -> ApiResult<Json<Page<User>>> {
    tower.accounts().users(&paging.page()?).await.map(Json)
}

async fn add_user(
    State(tower): State<Tower>,
    caller: Caller,
    JsonBody(new): JsonBody<NewUser>,
) -> Created<IssuedToken> {
    Ok((StatusCode::CREATED, Json(tower.accounts().add_user((&caller).into(), new).await?)))
}

async fn change_user(
    State(tower): State<Tower>,
    caller: Caller,
    PathArgs(name): PathArgs<UserName>,
    JsonBody(change): JsonBody<UserChange>,
) -> ApiResult<Json<User>> {
    let user = tower.accounts().change_user((&caller).into(), &name, change).await?;
    tower.apply_access_changes().await;
    Ok(Json(user))
}

async fn audit_log(
    State(tower): State<Tower>,
    caller: Caller,
    QueryArgs(paging): QueryArgs<Paging>,
) -> ApiResult<Json<Page<AuditEntry>>> {
    tower.accounts().audit_log((&caller).into(), &paging.page()?).await.map(Json)
}
