//! The files that pages load, embedded in the binary.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use axum::response::IntoResponse;
use http::header;

use crate::{Access, ApiError, ApiResult, PathArgs, Route};

const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &str); 5] = [
    ("app.css", "text/css; charset=utf-8", include_str!("../../assets/app.css")),
    ("app.js", SCRIPT, include_str!("../../assets/app.js")),
    ("idiomorph.js", SCRIPT, include_str!("../../assets/vendor/idiomorph-0.8.0.min.js")),
    ("icons.svg", "image/svg+xml", include_str!("../../assets/icons.svg")),
    ("logo.svg", "image/svg+xml", include_str!("../../assets/logo.svg")),
];

/// Changes with any file, so that browsers may keep each for good.
static VERSION: LazyLock<u64> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    FILES.hash(&mut hasher);
    hasher.finish()
});

pub(super) fn url(name: &str) -> String {
    format!("/static/{:x}/{name}", *VERSION)
}

pub(super) fn route() -> Route<()> {
    Route::get("/static/{version}/{file}", Access::Public, file)
        .body_limit(0)
        .summary("A file that pages load")
}

async fn file(
    PathArgs((version, name)): PathArgs<(String, String)>,
) -> ApiResult<impl IntoResponse> {
    let found = FILES.into_iter().find(|(known, ..)| *known == name);
    let (_, kind, content) = found.ok_or_else(|| ApiError::not_found("no such file"))?;
    // During an upgrade another replica's page may ask, and must not keep our file as its own.
    let is_ours = u64::from_str_radix(&version, 16) == Ok(*VERSION);
    let keep = if is_ours { "public, max-age=31536000, immutable" } else { "no-store" };
    Ok(([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, keep)], content))
}
