//! MCP for a server that offers only tools, on raw JSON, in every revision of the protocol.
//!
//! Implement [`ToolServer`], then hand it to [`http::serve`] or [`stdio::serve`]. Schemas, arguments
//! and results are never parsed here, so they pass through whole.

mod dispatch;
mod headers;
pub mod http;
pub(crate) mod message;
mod peer;
pub mod stdio;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use autopilot_core::revision::HANDSHAKES;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

pub use peer::{Peer, Progress};

/// The revision that has no handshake: each request says what its sender speaks.
pub const STATELESS: &str = "2026-07-28";

/// The newest revision that starts with `initialize`.
pub const NEWEST_HANDSHAKE: &str = HANDSHAKES[0];

/// Every revision that is spoken, newest first.
pub const REVISIONS: [&str; 5] =
    [STATELESS, HANDSHAKES[0], HANDSHAKES[1], HANDSHAKES[2], HANDSHAKES[3]];

/// The largest message that `autopilot mcp` and the tower's `/mcp` read.
pub const MAX_MESSAGE_BYTES: usize = 8 * 1024 * 1024;

/// A set of tools, as one caller sees it.
#[async_trait]
pub trait ToolServer: Send + Sync + 'static {
    /// How the server introduces itself.
    fn info(&self) -> Info;

    /// Every tool's definition, as a JSON array.
    async fn list_tools(&self) -> Result<Arc<RawValue>, RpcError>;

    /// The definition of a tool that another program wrote, and that may ask for `Mcp-Param-*` headers.
    fn foreign_definition(&self, _tool: &str) -> Option<Cow<'_, RawValue>> {
        None
    }

    /// Counts an HTTP caller's call against its rate limit. The error says how long it must wait.
    async fn admit(&self) -> Result<(), Duration> {
        Ok(())
    }

    /// Runs a tool and gives its whole result. The future is dropped if the caller hangs up.
    async fn call_tool(&self, call: Call) -> Result<Box<RawValue>, RpcError>;

    /// An item for each change to the list, if it can change. HTTP clients listen until the stream ends.
    fn changes(&self) -> Option<BoxStream<'static, ()>> {
        None
    }

    /// An HTTP caller has cancelled a call, which may be running on another replica.
    async fn cancel(&self, _key: &CallKey) {}
}

/// How a server introduces itself.
#[derive(Debug, Clone)]
pub struct Info {
    /// Its name.
    pub name: String,
    /// What a model should know about its tools.
    pub instructions: Option<String>,
}

/// One call of a tool.
#[derive(Debug)]
pub struct Call {
    /// The tool's name.
    pub name: String,
    /// Its arguments, as they were sent.
    pub arguments: Option<Box<RawValue>>,
    /// The caller's `_meta`, without the progress token and the protocol's own keys.
    pub meta: Option<Box<RawValue>>,
    /// What a cancellation would name. A caller with no session cancels by hanging up.
    pub key: Option<CallKey>,
    /// Where progress goes, if the caller wants it.
    pub progress: Option<Progress>,
    /// The caller, for a question to its user.
    pub peer: Peer,
}

/// A session's id with a request's id. Callers choose both, so keep each user's keys apart.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallKey(pub String);

/// A JSON-RPC error.
#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct RpcError {
    /// Its code.
    pub code: i64,
    /// What went wrong.
    pub message: String,
    /// More about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<RawValue>>,
}

impl RpcError {
    /// The message isn't JSON.
    pub const PARSE: i64 = -32700;
    /// The message isn't a JSON-RPC request.
    pub const INVALID_REQUEST: i64 = -32600;
    /// The server has no such method.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The parameters are wrong, or name no tool.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The server failed.
    pub const INTERNAL: i64 = -32603;
    /// The caller is over its rate limit.
    pub const RATE_LIMITED: i64 = -32000;
    /// An HTTP header contradicts the message.
    pub const HEADER_MISMATCH: i64 = -32020;
    /// The call needs a capability that the client didn't declare.
    pub const MISSING_CAPABILITY: i64 = -32021;
    /// The server doesn't speak the client's revision.
    pub const UNSUPPORTED_REVISION: i64 = -32022;

    /// An error with no data.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub(crate) fn with_data(self, data: &impl Serialize) -> Self {
        Self { data: Some(message::raw(data)), ..self }
    }
}

/// A tool's result that tells the model of a failure.
pub fn tool_error(text: impl std::fmt::Display) -> Box<RawValue> {
    message::raw(
        &json!({ "content": [{ "type": "text", "text": text.to_string() }], "isError": true }),
    )
}
