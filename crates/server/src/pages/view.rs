//! Who is looking at a page, and how things are shown to them.

use std::fmt::Display;

use autopilot_core::text::{shorten, thousands};
use autopilot_core::time;
use axum::extract::FromRequestParts;
use http::request::Parts;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::{Pages, bridge, collections, settings};
use crate::web::cookies;
use crate::{Actor, ApiError, ApiResult, Caller, Scope};

/// The script sets this to the browser's time zone.
const ZONE_COOKIE: &str = "autopilot_zone";

pub(super) struct View {
    pub(super) caller: Caller,
    pub(super) zone: TimeZone,
    pub(super) base_url: String,
    pub(super) banner: Option<String>,
    /// Whether loading the page again would repeat a form's work.
    pub(super) is_result: bool,
    path: String,
    now: Timestamp,
}

impl FromRequestParts<Pages> for View {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, pages: &Pages) -> ApiResult<Self> {
        let zone =
            cookies::read(&parts.headers, ZONE_COOKIE).and_then(|name| time::parse_zone(name).ok());
        Ok(Self {
            caller: Caller::from_request_parts(parts, pages).await?,
            zone: zone.unwrap_or(TimeZone::UTC),
            base_url: pages.tower.base_url(&parts.headers),
            banner: pages.tower.settings().banner.clone(),
            is_result: !parts.method.is_safe(),
            path: parts.uri.path().to_owned(),
            now: time::now(),
        })
    }
}

impl View {
    pub(super) fn actor(&self) -> Actor<'_> {
        Actor::Caller(&self.caller)
    }

    /// Whether to offer what needs the scope of this name. The route decides whether it is allowed.
    pub(super) fn may(&self, scope: &str) -> bool {
        self.caller.scopes().iter().any(|held: Scope| held.to_string() == scope)
    }

    /// Whether this page is under the side bar's link to `section`.
    pub(super) fn is_in(&self, section: &str) -> bool {
        let sections = [bridge::PATH, collections::PATH, settings::KEYS, "/costs", "/runs", "/"];
        sections.into_iter().find(|start| self.path.starts_with(start)) == Some(section)
    }

    pub(super) fn zone_name(&self) -> String {
        time::zone_name(&self.zone)
    }

    pub(super) fn today(&self) -> Date {
        self.zone.to_datetime(self.now).date()
    }

    pub(super) fn exact(&self, at: &Timestamp) -> String {
        time::display(*at, &self.zone)
    }

    /// A recent time by its age, and any other by its date.
    pub(super) fn ago(&self, at: &Timestamp) -> String {
        let local = self.zone.to_datetime(*at);
        match self.now.as_second() - at.as_second() {
            -60..60 => "just now".to_owned(),
            seconds @ 60..3600 => format!("{} min ago", seconds / 60),
            seconds @ 3600..86_400 => format!("{} h ago", seconds / 3600),
            _ if local.year() == self.today().year() => local.strftime("%b %-d, %H:%M").to_string(),
            _ => local.strftime("%b %-d, %Y").to_string(),
        }
    }
}

/// At most `max` characters of `text`.
pub(super) fn clip(text: impl Display, max: usize) -> String {
    shorten(&text.to_string(), max).into_owned()
}

pub(super) fn is_long(text: impl Display, max: usize) -> bool {
    text.to_string().chars().nth(max).is_some()
}

pub(super) fn count(number: &u64) -> String {
    thousands(*number)
}

/// `1 tool`, `2 tools`.
pub(super) fn counted(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// A status as people write it.
pub(super) fn words(status: impl Display) -> String {
    clip(status, 40).replace('_', " ")
}

/// The colour of a status, as a class.
pub(super) fn tone(status: impl Display) -> &'static str {
    match status.to_string().as_str() {
        "completed" | "approved" | "connected" | "running" | "ok" | "active" => "good",
        "failed" | "error" | "timeout" | "down" | "high" | "blocked" => "bad",
        "stale"
        | "waiting"
        | "needs_manual_review"
        | "unpriced"
        | "on_hold"
        | "medium"
        | "unknown"
        | "offline"
        | "refused" => "warn",
        "in_progress" => "busy",
        _ => "idle",
    }
}

pub(super) fn duration(micros: &i64) -> String {
    match *micros {
        ..10_000 => format!("{:.1} ms", *micros as f64 / 1e3),
        10_000..1_000_000 => format!("{} ms", micros / 1000),
        1_000_000..60_000_000 => format!("{:.1} s", *micros as f64 / 1e6),
        _ => format!("{} min", micros / 60_000_000),
    }
}

/// A message's parts, each with whether it stood between backticks.
pub(super) fn code_spans(message: &str) -> Vec<(bool, &str)> {
    message.split('`').enumerate().map(|(index, part)| (index % 2 == 1, part)).collect()
}
