//! A tool's failure, in a form that keeps its kind on the way to the client.

use autopilot_core::{Invalid, StoreError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// The result of a tool.
pub type ToolResult<T> = Result<T, ToolError>;

/// What kind of failure it is. Each but `Failed` stands for the [`StoreError`] of its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "`StoreError` describes them")]
pub enum ErrorKind {
    Invalid,
    NotFound,
    Unreachable,
    TokenRefused,
    Forbidden,
    Database,
    MissingTool,
    #[serde(other)]
    Failed,
}

/// Why a tool failed, in words for the model.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct ToolError {
    /// Its kind.
    pub kind: ErrorKind,
    /// The cause and the next step.
    pub message: String,
    pub(super) result: Option<Box<RawValue>>,
}

impl ToolError {
    /// A failure that is told in plain text.
    pub fn new(kind: ErrorKind, message: impl std::fmt::Display) -> Self {
        Self { kind, message: message.to_string(), result: None }
    }

    /// Tells the failure as `result` instead, which must fit the tool's output schema.
    #[must_use]
    pub fn with_result(self, result: &impl Serialize) -> Self {
        Self { result: Some(crate::protocol::message::raw(result)), ..self }
    }
}

impl From<Invalid> for ToolError {
    fn from(invalid: Invalid) -> Self {
        Self::new(ErrorKind::Invalid, invalid)
    }
}

impl From<StoreError> for ToolError {
    fn from(error: StoreError) -> Self {
        let kind = match error {
            StoreError::Invalid(_) => ErrorKind::Invalid,
            StoreError::NotFound(_) => ErrorKind::NotFound,
            StoreError::Unreachable(_) => ErrorKind::Unreachable,
            StoreError::TokenRefused(_) => ErrorKind::TokenRefused,
            StoreError::Forbidden(_) => ErrorKind::Forbidden,
            StoreError::Database(_) => ErrorKind::Database,
            StoreError::MissingTool(_) => ErrorKind::MissingTool,
            StoreError::Io { .. } | StoreError::Damaged { .. } | StoreError::Protocol(_) => {
                ErrorKind::Failed
            }
        };
        Self::new(kind, error)
    }
}

impl From<ToolError> for StoreError {
    fn from(ToolError { kind, message, .. }: ToolError) -> Self {
        match kind {
            ErrorKind::Invalid => Invalid(message).into(),
            ErrorKind::NotFound => Self::NotFound(message),
            ErrorKind::Unreachable => Self::Unreachable(message),
            ErrorKind::TokenRefused => Self::TokenRefused(message),
            ErrorKind::Forbidden => Self::Forbidden(message),
            ErrorKind::Database => Self::Database(message),
            ErrorKind::MissingTool | ErrorKind::Failed => Self::Protocol(message),
        }
    }
}
