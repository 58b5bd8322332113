//! What a form sent: in the query of a `GET`, or the body of a `POST`.

use std::fmt::Display;
use std::str::FromStr;

use autopilot_core::text::excerpt;
use autopilot_core::{Cursor, PageQuery};
use axum::extract::{Form, FromRequest, Request};
use url::form_urlencoded::Serializer;

use super::ROWS;
use crate::{ApiError, ApiResult};

/// A field that was left blank counts as absent.
#[derive(Debug, Default)]
pub(super) struct Fields(Vec<(String, String)>);

impl Fields {
    /// Every value of a field that may be repeated.
    pub(super) fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// A field's text, which is empty if it is absent.
    pub(super) fn text(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        !self.text(name).is_empty()
    }

    pub(super) fn is(&self, name: &str, value: impl Display) -> bool {
        self.text(name) == value.to_string()
    }

    pub(super) fn filled(&self, name: &str) -> Option<String> {
        self.all(name).next().map(str::to_owned)
    }

    pub(super) fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> ApiResult<Option<T>> {
        self.has(name).then(|| self.required(name)).transpose()
    }

    pub(super) fn required<T: FromStr<Err: Display>>(&self, name: &str) -> ApiResult<T> {
        let text = self.text(name);
        text.parse().map_err(|error| {
            ApiError::bad_request(format!("`{name}` can't be `{}`: {error}", excerpt(text)))
        })
    }

    /// The error for an `action` that the page has no button for.
    pub(super) fn unknown_action(&self) -> ApiError {
        ApiError::bad_request(format!("this form has no action `{}`", excerpt(self.text("action"))))
    }

    pub(super) fn page(&self) -> PageQuery {
        PageQuery { limit: ROWS, cursor: self.filled("cursor").map(Cursor) }
    }

    /// The query of this page with one field changed, or with an empty value left out.
    pub(super) fn with(&self, name: &str, value: impl Display) -> String {
        let value = value.to_string();
        let others = self.0.iter().filter(|(known, _)| known != name);
        let changed = (!value.is_empty()).then_some((name, value));
        format!(
            "?{}",
            Serializer::new(String::new()).extend_pairs(others).extend_pairs(changed).finish()
        )
    }
}

impl<S: Send + Sync> FromRequest<S> for Fields {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> ApiResult<Self> {
        let form = Form::<Vec<(String, String)>>::from_request(request, state).await;
        let Form(fields) = form.map_err(|error| ApiError::bad_request(error.body_text()))?;
        let trimmed = fields.into_iter().map(|(name, value)| (name, value.trim().to_owned()));
        Ok(Self(trimmed.filter(|(_, value)| !value.is_empty()).collect()))
    }
}
