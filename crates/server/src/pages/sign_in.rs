//! Signing in, by a one-time link or a token, and out again.

use askama::Template;
use axum::Extension;
use axum::extract::rejection::FormRejection;
use axum::extract::{Form, State};
use axum::response::{IntoResponse, Redirect, Response};
use http::{HeaderMap, Method, StatusCode, header};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{assets, failure, render, view};
use crate::auth::{Kind, landing_page};
use crate::web::{Peer, cookies};
use crate::{Access, ApiError, ApiResult, Caller, PathArgs, QueryArgs, Route, Tower};

const FORM_LIMIT: usize = 16 * 1024;

pub(super) fn routes() -> Vec<Route<Tower>> {
    vec![
        Route::get("/sign-in", Access::Public, form)
            .body_limit(0)
            .summary("The page that asks for a token")
            .query::<Landing>(),
        Route::post("/sign-in", Access::Public, by_token)
            .body_limit(FORM_LIMIT)
            .errors(|error| SignIn::failed("/", error))
            .summary("Exchange the form field `token` for a session cookie, and go to `next`")
            .status(StatusCode::SEE_OTHER),
        Route::get("/sign-in/{code}", Access::Public, by_link)
            .body_limit(0)
            .summary("Use up a one-time link for a session cookie")
            .query::<Landing>()
            .status(StatusCode::SEE_OTHER),
        Route::post("/sign-out", Access::SignedIn, sign_out)
            .page(failure)
            .summary("End the session")
            .status(StatusCode::SEE_OTHER),
    ]
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    next: &'a str,
    error: Option<&'a str>,
}

impl SignIn<'_> {
    fn failed(next: &str, error: ApiError) -> Response {
        (error.status, render(&SignIn { next, error: Some(&error.message) })).into_response()
    }
}

#[derive(Deserialize, JsonSchema)]
struct Landing {
    /// The path of the page to land on.
    next: Option<String>,
}

impl Landing {
    fn path(&self) -> &str {
        self.next.as_deref().and_then(landing_page).unwrap_or("/")
    }
}

#[derive(Deserialize)]
struct Credentials {
    token: SecretString,
    #[serde(flatten)]
    landing: Landing,
}

async fn form(QueryArgs(landing): QueryArgs<Landing>) -> Response {
    render(&SignIn { next: landing.path(), error: None })
}

async fn by_token(
    State(tower): State<Tower>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    form: Result<Form<Credentials>, FormRejection>,
) -> Response {
    let Ok(Form(Credentials { token, landing })) = form else {
        return SignIn::failed("/", ApiError::bad_request("the form has no token"));
    };
    enter(&tower, (Kind::Token, token.expose_secret().trim()), peer, &headers, landing.path()).await
}

async fn by_link(
    State(tower): State<Tower>,
    Extension(peer): Extension<Peer>,
    method: Method,
    headers: HeaderMap,
    PathArgs(code): PathArgs<SecretString>,
    QueryArgs(landing): QueryArgs<Landing>,
) -> Response {
    // A link checker's look, or a browser's guess at what will be typed, must not use the link up.
    if method == Method::HEAD || headers.contains_key("sec-purpose") {
        return StatusCode::NO_CONTENT.into_response();
    }
    enter(&tower, (Kind::Link, code.expose_secret()), peer, &headers, landing.path()).await
}

async fn enter(
    tower: &Tower,
    (kind, secret): (Kind, &str),
    Peer(address): Peer,
    headers: &HeaderMap,
    next: &str,
) -> Response {
    let session = async {
        let holder = tower.authenticator().identify(kind, secret, address).await?;
        tower.accounts().start_session(&holder).await
    };
    match session.await {
        Ok(session) => go_to(next, Some(&session), tower, headers),
        Err(error) => error.reply_with(|error| SignIn::failed(next, error)),
    }
}

async fn sign_out(
    State(tower): State<Tower>,
    caller: Caller,
    headers: HeaderMap,
) -> ApiResult<Response> {
    tower.accounts().end_session(&caller).await?;
    tower.apply_access_changes().await;
    Ok(go_to("/sign-in", None, &tower, &headers))
}

fn go_to(
    page: &str,
    session: Option<&SecretString>,
    tower: &Tower,
    headers: &HeaderMap,
) -> Response {
    // A proxy's word is enough here: all that a false one can do is keep the cookie from its sender.
    let https = tower.base_url(headers).starts_with("https")
        || headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    let cookie = [(header::SET_COOKIE, cookies::session(session, https))];
    (cookie, Redirect::to(page)).into_response()
}
