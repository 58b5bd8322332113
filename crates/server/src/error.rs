//! Why a request was refused, and why a tower didn't start.

use std::fmt::Display;

use autopilot_core::{Invalid, StoreError};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::{HeaderValue, StatusCode, header};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

/// The result of a request.
pub type ApiResult<T> = Result<T, ApiError>;

/// A refused or failed request. Its text holds no secret.
#[derive(Debug, Clone, Serialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status.
    #[serde(skip)]
    pub status: StatusCode,
    /// The kind of error, for programs, such as `NOT_FOUND`.
    pub code: &'static str,
    /// The cause and the next step, for people.
    pub message: String,
    /// More about the cause. Its shape depends on `code`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<Value>>,
    /// Seconds for the `Retry-After` header.
    #[serde(skip)]
    pub retry_after: Option<u64>,
}

/// The body of a reply that reports an error.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Failure {
    /// Always false.
    success: bool,
    error: ApiError,
}

impl ApiError {
    /// An error of any kind.
    pub fn new(status: StatusCode, code: &'static str, message: impl Display) -> Self {
        Self { status, code, message: message.to_string(), details: None, retry_after: None }
    }

    /// The input is wrong.
    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "VALIDATION_ERROR", message)
    }

    /// The cursor is not one that this listing gave.
    pub fn bad_cursor() -> Self {
        Self::bad_request(
            "this is not a cursor of this listing: pass the `next_cursor` of the page before, or none",
        )
    }

    /// The token is missing, or no longer good.
    pub fn unauthorized(message: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "UNAUTHORIZED", message)
    }

    /// The caller is known, and may not do this.
    pub fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, "FORBIDDEN", message)
    }

    /// The request names nothing.
    pub fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NOT_FOUND", message)
    }

    /// The request is at odds with what is stored.
    pub fn conflict(message: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, "CONFLICT", message)
    }

    /// A fault of the tower's own.
    pub fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL_ERROR", message)
    }

    /// Adds more about the cause.
    #[must_use]
    pub fn details(self, details: Value) -> Self {
        Self { details: Some(Box::new(details)), ..self }
    }

    /// Says when trying again may help.
    #[must_use]
    pub fn retry_after(self, seconds: u64) -> Self {
        Self { retry_after: Some(seconds), ..self }
    }

    /// The reply that `envelope` makes of this error, with the headers that its status calls for.
    pub fn reply_with(self, envelope: impl FnOnce(Self) -> Response) -> Response {
        let retry_after = self.retry_after;
        if self.status.is_server_error() {
            tracing::error!(code = self.code, error = self.message, "a request failed");
        }
        let mut response = envelope(self);
        if let Some(seconds) = retry_after {
            response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
        }
        if response.status() == StatusCode::UNAUTHORIZED {
            let challenge = HeaderValue::from_static("Bearer realm=\"autopilot\"");
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }

    /// The usual envelope.
    pub(crate) fn json(self) -> Response {
        (self.status, Json(Failure { success: false, error: self })).into_response()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        // The error goes along, for a page's gate to show as a page.
        (Extension(self.clone()), self.reply_with(Self::json)).into_response()
    }
}

impl From<Invalid> for ApiError {
    fn from(invalid: Invalid) -> Self {
        Self::bad_request(invalid)
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Invalid(_) => Self::bad_request(error),
            StoreError::NotFound(_) => Self::not_found(error),
            StoreError::TokenRefused(_) => Self::unauthorized(error),
            StoreError::Forbidden(_) => Self::forbidden(error),
            StoreError::Database(_) | StoreError::Io { .. } => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "DATABASE_ERROR", error).retry_after(1)
            }
            StoreError::Damaged { .. }
            | StoreError::Unreachable(_)
            | StoreError::MissingTool(_)
            | StoreError::Protocol(_) => Self::internal(error),
        }
    }
}

/// Why a tower didn't start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// A setting is wrong. The text says which, and where it came from.
    #[error("{0}")]
    Settings(String),
    /// The address can't be listened on.
    #[error("can't listen on {address}: {source}")]
    Listen {
        /// The address, as it was given.
        address: String,
        /// What the system said.
        source: std::io::Error,
    },
    /// The database can't be used.
    #[error(transparent)]
    Database(#[from] StoreError),
    /// Another service that the tower was told to use can't be reached.
    #[error("{0}")]
    Service(String),
}
