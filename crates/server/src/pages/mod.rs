//! Pages for browsers.

mod sign_in;

use askama::Template;
use axum::response::{Html, IntoResponse, Response};
use http::header;

use crate::{ApiError, Routes, Tower};

const CONTENT_POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

pub(crate) fn routes(tower: &Tower) -> Routes {
    Routes::with_state(tower.clone(), sign_in::routes())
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
