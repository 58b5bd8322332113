//! Cookies, and the one that holds a browser's session.

use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use http::{HeaderMap, header};
use secrecy::{ExposeSecret, SecretString};

use crate::auth::SESSION_LIFE;

pub(super) const SESSION: &str = "autopilot_session";

pub(crate) fn read<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    (headers.get_all(header::COOKIE).iter())
        .filter_map(|line| line.to_str().ok())
        .flat_map(Cookie::split_parse)
        .find_map(|cookie| cookie.ok().filter(|cookie| cookie.name() == name)?.value_raw())
}

/// The `Set-Cookie` value that stores `secret`, or without one removes the cookie.
pub(crate) fn session(secret: Option<&SecretString>, https: bool) -> String {
    // Lax, since people come by links in terminals and chats, which Strict would show signed out.
    Cookie::build((SESSION, secret.map_or("", ExposeSecret::expose_secret)))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(https)
        .max_age(Duration::seconds(secret.map_or(0, |_| SESSION_LIFE.as_secs())))
        .to_string()
}
