//! A call, its progress and its outcome.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Raw;

/// Names one call. The tower makes it, and to the laptop it is opaque.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallId(pub Arc<str>);

impl CallId {
    /// An id that nobody can guess.
    pub fn generate() -> Self {
        let mut buffer = uuid::Uuid::encode_buffer();
        Self(Arc::from(&*uuid::Uuid::new_v4().simple().encode_lower(&mut buffer)))
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A tool call for the laptop to run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    /// Its id.
    pub call_id: CallId,
    /// The server, by its name in the laptop's config.
    pub server_id: String,
    /// The tool, by the server's own name for it.
    pub tool_name: String,
    /// The caller's arguments. A plain laptop needs `{}` where there were none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Raw>,
    /// When the tower took the call, in milliseconds since 1970.
    #[serde(default)]
    pub timestamp: i64,
    /// The calling user. A plain tower names none, and serves the laptop's owner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    /// The caller's `_meta` object, without its `progressToken`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta: Option<Raw>,
    /// Whether the caller asked for progress.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub progress: bool,
}

/// A step of a running call.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CallProgress {
    /// The call.
    pub call_id: CallId,
    /// The `params` of the server's notification. Its `progressToken` is the laptop's own.
    pub params: Raw,
}

/// How a call ended.
#[derive(Debug, Clone)]
pub struct CallResult {
    /// The call.
    pub call_id: CallId,
    /// The server's whole result, which may have `isError`; or why there is none.
    pub outcome: Result<Raw, CallError>,
}

/// A [`CallResult`] as it is written.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Written<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<&'static str>,
    call_id: &'a CallId,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a CallError>,
}

impl CallResult {
    /// The whole `tool_result` message, from a result that needn't be copied out of its line first.
    pub fn encode(call_id: &CallId, outcome: Result<&RawValue, &CallError>) -> Vec<u8> {
        let (result, error) = (outcome.ok(), outcome.err());
        let message = Written { r#type: Some("tool_result"), call_id, result, error };
        super::encode(&message, result.map_or(0, |result| result.get().len()))
    }
}

impl Serialize for CallResult {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (result, error) = (self.outcome.as_deref().ok(), self.outcome.as_ref().err());
        Written { r#type: None, call_id: &self.call_id, result, error }.serialize(serializer)
    }
}

/// Why a call has no result.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CallError {
    /// The kind of failure.
    #[serde(default)]
    pub code: Failure,
    /// The cause, worded for the caller. It says so if the outcome is unknown.
    #[serde(default)]
    pub message: String,
    /// The server's own JSON-RPC error object, if it answered with one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rpc: Option<Raw>,
}

impl CallError {
    /// A failure that the bridge itself reports.
    pub fn new(code: Failure, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), rpc: None }
    }
}

/// The ways in which a call can end without a result.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Failure {
    /// Not run: the laptop's owner has not granted this tool to the caller.
    NotGranted,
    /// Not run: the server is down, or has no such tool.
    Unavailable,
    /// Not run: the laptop has as many calls in flight as it allows.
    Busy,
    /// The call or its result is over the size limit.
    TooLarge,
    /// The server was silent for too long, and was told to cancel.
    Timeout,
    /// The server ended while it had the call, which may or may not have run.
    OutcomeUnknown,
    /// The server answered with an error. Any code that we don't know is read as this one.
    #[default]
    #[serde(other)]
    ExecutionFailed,
}
