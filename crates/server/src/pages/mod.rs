//! The dashboard: pages rendered here, from the functions that REST calls.
//!
//! **Invariant:** users' text reaches a page only through a template, which escapes it. No page has
//! an inline script or style, and the content security policy allows none.
//!
//! **Invariant:** a page reads a bounded number of records, however many there are.

mod assets;
mod bridge;
mod chart;
mod checkpoints;
mod collections;
mod costs;
mod fields;
mod overview;
mod project;
mod runs;
mod settings;
mod sign_in;
mod view;

use std::sync::Arc;

use askama::Template;
use axum::response::{Html, IntoResponse, Redirect, Response};
use http::{StatusCode, header};

use self::fields::Fields;
use self::view::View;
use crate::relay::Relay;
use crate::{Access, ApiError, ApiResult, Route, Routes, Scope, Tower};

const CONTENT_POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

/// How many rows of a listing one page shows.
const ROWS: usize = 50;

/// What pages are made from.
#[derive(Clone)]
struct Pages {
    tower: Tower,
    relay: Arc<Relay>,
}

type Here = axum::extract::State<Pages>;
type Reply = ApiResult<Response>;

pub(crate) fn routes(tower: &Tower, relay: &Arc<Relay>) -> Routes {
    let [read, see, arrange, execute, admin] = [
        Scope::StateRead,
        Scope::CollectionRead,
        Scope::CollectionWrite,
        Scope::McpExecute,
        Scope::Admin,
    ]
    .map(Access::Scope);
    let keys = Access::AnyOf(&[Scope::TokenManage, Scope::Admin]);
    let pages = [
        Route::get("/", read, overview::show).summary("Page: every project at a glance"),
        Route::get("/projects/{id}", read, project::show).summary("Page: a project"),
        Route::get("/projects/{id}/checkpoints", read, checkpoints::show)
            .summary("Page: a project's checkpoints, and what changed between two"),
        Route::get("/costs", read, costs::show).summary("Page: costs"),
        Route::get("/costs.csv", read, costs::export).summary("That page's table, as CSV"),
        Route::get("/runs", read, runs::list).summary("Page: runs"),
        Route::get("/runs/{key}", read, runs::show).summary("Page: a run"),
        Route::get(bridge::PATH, see, bridge::show).summary("Page: laptops and the call log"),
        Route::post(bridge::PATH, arrange, bridge::forget).summary("Form: forget a laptop"),
        Route::get(collections::PATH, see, collections::list).summary("Page: collections"),
        Route::post(collections::PATH, arrange, collections::create)
            .summary("Form: make a collection"),
        Route::get("/dashboard/collections/{id}", see, collections::show)
            .summary("Page: a collection"),
        Route::post("/dashboard/collections/{id}", arrange, collections::change)
            .summary("Form: change a collection, its tools or its guests"),
        Route::post("/dashboard/collections/{id}/try", execute, collections::try_tool)
            .summary("Form: call a tool"),
        Route::get(settings::KEYS, read, settings::keys).summary("Page: one's own API keys"),
        Route::post(settings::KEYS, keys, settings::change_keys)
            .summary("Form: make or revoke a key"),
        Route::get(settings::ALERTS, see, settings::alerts).summary("Page: alerts"),
        Route::post(settings::ALERTS, arrange, settings::change_alerts)
            .summary("Form: change or test alerts"),
        Route::get(settings::USERS, admin, settings::users).summary("Page: users"),
        Route::post(settings::USERS, admin, settings::change_users)
            .summary("Form: add or change a user"),
        Route::get("/dashboard/settings/audit", admin, settings::audit)
            .summary("Page: the audit log"),
    ];
    let state = Pages { tower: tower.clone(), relay: Arc::clone(relay) };
    Routes::with_state(state, pages.map(|route| route.page(failure)))
        .and(Routes::with_state(tower.clone(), sign_in::routes()))
        .and(Routes::with_state((), [assets::route()]))
}

/// A page, with the headers that every page has.
fn render(page: &impl Template) -> Response {
    // `no-referrer` would make browsers send `Origin: null` with our own forms.
    let headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    (headers, page.render().map(Html).map_err(ApiError::internal)).into_response()
}

/// The reply to a form that did its job: reloading the page that follows repeats nothing.
fn go_to(path: &str) -> Reply {
    Ok(Redirect::to(path).into_response())
}

#[derive(Template)]
#[template(path = "failure.html")]
struct Failure<'a> {
    title: &'a str,
    message: &'a str,
    advice: &'a str,
}

/// An error as a page that says what to do.
pub(crate) fn failure(error: ApiError) -> Response {
    let (title, advice) = match error.status {
        StatusCode::NOT_FOUND => ("Not found", "Check the address, or find it from the overview."),
        StatusCode::UNAUTHORIZED => ("Not signed in", "Go to the overview to sign in."),
        StatusCode::FORBIDDEN => {
            ("Not allowed", "Sign in with a token that allows this, or ask an admin.")
        }
        StatusCode::SERVICE_UNAVAILABLE => (
            "Unavailable",
            "Try again in a moment. If it lasts, run `autopilot doctor` and read the tower's log.",
        ),
        status if status.is_client_error() => {
            ("That didn't work", "Go back, correct it and try again.")
        }
        _ => ("Something went wrong", "Try again. If it lasts, the tower's log has the cause."),
    };
    (error.status, render(&Failure { title, message: &error.message, advice })).into_response()
}
