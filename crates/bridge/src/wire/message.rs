//! The messages in each direction.
//!
//! Serde reads a tagged enum through a buffer that can't hold raw JSON, so each direction is read
//! in one pass into a struct that has every message's fields.

use serde::{Deserialize, Serialize};

use super::{
    Call, CallError, CallId, CallProgress, CallResult, Connection, Grant, Raw, Registration,
    ServerHealth, Tool, encode,
};

/// From the laptop: the body of a POST, or one WebSocket text message.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", try_from = "UplinkFields")]
pub enum Uplink {
    /// Asks by POST for the [`Welcome`], and changes nothing. A plain tower answers 400.
    Hello,
    /// Opens a connection, or replaces what an open one offers.
    Register(Box<Registration>),
    /// Ends a call. It may be repeated on a later connection: only the first counts.
    ToolResult(CallResult),
    /// A step of a call. It is never repeated.
    Progress(CallProgress),
    /// A sign of life. On a WebSocket the tower echoes it, which confirms all that came before it.
    Heartbeat {
        /// The number to echo.
        seq: u64,
    },
    /// Several messages in one POST, in order. None of them is a batch.
    Batch {
        /// The messages.
        messages: Vec<Uplink>,
    },
}

impl Uplink {
    /// The message as JSON.
    pub fn encode(&self) -> Vec<u8> {
        encode(self, 0)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum UplinkKind {
    Hello,
    Register,
    #[serde(alias = "result")]
    ToolResult,
    Progress,
    Heartbeat,
    Batch,
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a message: an object with a `type`")]
struct UplinkFields {
    r#type: UplinkKind,
    call_id: Option<CallId>,
    result: Option<Raw>,
    error: Option<CallError>,
    params: Option<Raw>,
    seq: Option<u64>,
    messages: Option<Vec<Uplink>>,
    client_version: Option<String>,
    #[serde(rename = "clientOS")]
    client_os: Option<String>,
    tools: Option<Vec<Tool>>,
    connection: Option<Connection>,
    name: Option<String>,
    servers: Option<Vec<ServerHealth>>,
    grants: Option<Vec<Grant>>,
    held: Option<Vec<CallId>>,
    max_calls: Option<usize>,
}

const NO_CALL_ID: &str = "missing field `callId`";

impl TryFrom<UplinkFields> for Uplink {
    type Error = &'static str;

    fn try_from(fields: UplinkFields) -> Result<Self, Self::Error> {
        Ok(match fields.r#type {
            UplinkKind::Hello => Self::Hello,
            UplinkKind::Register => Self::Register(Box::new(Registration {
                client_version: fields.client_version,
                client_os: fields.client_os,
                tools: fields.tools.unwrap_or_default(),
                connection: fields.connection,
                name: fields.name,
                servers: fields.servers.unwrap_or_default(),
                grants: fields.grants.unwrap_or_default(),
                held: fields.held.unwrap_or_default(),
                max_calls: fields.max_calls,
            })),
            UplinkKind::ToolResult => Self::ToolResult(CallResult {
                call_id: fields.call_id.ok_or(NO_CALL_ID)?,
                outcome: match fields.error {
                    Some(error) => Err(error),
                    None => Ok(fields.result.ok_or("missing field `result` or `error`")?),
                },
            }),
            UplinkKind::Progress => Self::Progress(CallProgress {
                call_id: fields.call_id.ok_or(NO_CALL_ID)?,
                params: fields.params.ok_or("missing field `params`")?,
            }),
            UplinkKind::Heartbeat => Self::Heartbeat { seq: fields.seq.unwrap_or_default() },
            UplinkKind::Batch => {
                let messages = fields.messages.ok_or("missing field `messages`")?;
                if messages.iter().any(|message| matches!(message, Self::Batch { .. })) {
                    return Err("a batch can't hold a batch");
                }
                Self::Batch { messages }
            }
            UplinkKind::Unknown => return Err("Invalid type"),
        })
    }
}

/// From the tower: one WebSocket text message.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[serde(try_from = "DownlinkFields")]
pub enum Downlink {
    /// A call to run.
    Call(Call),
    /// Nobody waits for this call any more. The laptop sends no result for it.
    Cancel {
        /// The call.
        call_id: CallId,
    },
    /// The echo of a heartbeat, sent once everything before that heartbeat has been handled.
    Heartbeat {
        /// The laptop's number.
        seq: u64,
    },
    /// The tower ends the connection.
    Close(Close),
    /// A message from a later version, to be ignored.
    Unknown,
}

impl Downlink {
    /// The message as JSON.
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Call(call) => encode(self, call.args.as_ref().map_or(0, |args| args.get().len())),
            _ => encode(self, 0),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum DownlinkKind {
    Call,
    Cancel,
    Heartbeat,
    Close,
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DownlinkFields {
    r#type: DownlinkKind,
    call_id: Option<CallId>,
    server_id: Option<String>,
    tool_name: Option<String>,
    args: Option<Raw>,
    timestamp: Option<i64>,
    caller: Option<String>,
    meta: Option<Raw>,
    progress: Option<bool>,
    seq: Option<u64>,
    code: Option<CloseCode>,
    error: Option<String>,
}

impl TryFrom<DownlinkFields> for Downlink {
    type Error = &'static str;

    fn try_from(fields: DownlinkFields) -> Result<Self, Self::Error> {
        Ok(match fields.r#type {
            DownlinkKind::Call => Self::Call(Call {
                call_id: fields.call_id.ok_or(NO_CALL_ID)?,
                server_id: fields.server_id.ok_or("missing field `serverId`")?,
                tool_name: fields.tool_name.ok_or("missing field `toolName`")?,
                args: fields.args,
                timestamp: fields.timestamp.unwrap_or_default(),
                caller: fields.caller,
                meta: fields.meta,
                progress: fields.progress.unwrap_or_default(),
            }),
            DownlinkKind::Cancel => Self::Cancel { call_id: fields.call_id.ok_or(NO_CALL_ID)? },
            DownlinkKind::Heartbeat => Self::Heartbeat { seq: fields.seq.unwrap_or_default() },
            DownlinkKind::Close => Self::Close(Close {
                code: fields.code.unwrap_or_default(),
                error: fields.error.unwrap_or_default(),
            }),
            DownlinkKind::Unknown => Self::Unknown,
        })
    }
}

/// Why the tower ends a connection: a last frame, or the body of a 4xx reply.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Close {
    /// What the laptop should do.
    #[serde(default)]
    pub code: CloseCode,
    /// The cause, for the laptop's owner.
    pub error: String,
}

/// What a laptop does when the tower ends its connection.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum CloseCode {
    /// Stop: the token no longer works.
    Unauthorized,
    /// Stop: another run with this laptop's id has connected, and the two would take turns for ever.
    Replaced,
    /// Connect again: the tower is stopping, doesn't know the connection, or a poll's reply was lost.
    #[default]
    #[serde(other)]
    Reconnect,
}

/// The tower's terms.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Welcome {
    /// The tower's [`PROTOCOL`](super::PROTOCOL).
    pub protocol: u32,
    /// The token's user. Any other caller needs a [`Grant`].
    pub user: String,
    /// How often the laptop sends a heartbeat, and the longest that the tower holds a poll.
    pub heartbeat_ms: u64,
    /// The tower's limit on a message, [`ENVELOPE_BYTES`](super::ENVELOPE_BYTES) aside.
    pub max_message_bytes: usize,
}

/// The 200 reply to a POST or a DELETE. It confirms every message in the request.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// Always true.
    pub success: bool,
    /// `Registered N tools`, after a registration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The answer to [`Uplink::Hello`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub welcome: Option<Welcome>,
}

/// The 200 reply to a poll.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Polled {
    /// Always true.
    #[serde(default)]
    pub success: bool,
    /// Calls to run, oldest first. Together they fit the limit on one message.
    pub calls: Vec<Call>,
    /// Calls that nobody waits for any more. They are handled after `calls`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cancels: Vec<CallId>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn payloads_cross_unchanged() {
        let up = r#"{"type":"batch","messages":[{"type":"tool_result","callId":"1","result":{"n": 9007199254740993.0}},{"type":"tool_result","callId":"2","error":{"code":"BUSY","message":"no"}}]}"#;
        assert_eq!(serde_json::from_str::<Uplink>(up).unwrap().encode(), up.as_bytes());
        let down = r#"{"type":"call","callId":"1","serverId":"a","toolName":"b","args":{"n": 1e400},"timestamp":5}"#;
        assert_eq!(serde_json::from_str::<Downlink>(down).unwrap().encode(), down.as_bytes());
    }

    #[test]
    fn plain_messages_are_read() {
        let read = |text| serde_json::from_str::<Uplink>(text).map_err(|error| error.to_string());
        let Ok(Uplink::Register(registration)) =
            read(r#"{"type":"register","tools":[{"serverId":"a","serverName":"A","name":"b"}]}"#)
        else {
            panic!("not a registration")
        };
        assert_eq!(
            registration.tools[0].whole().get(),
            r#"{"name":"b","inputSchema":{"type":"object","properties":{}}}"#
        );
        assert!(matches!(
            read(r#"{"type":"result","callId":"1","error":{"code":"NEW","message":"no"}}"#),
            Ok(Uplink::ToolResult(CallResult { outcome: Err(_), .. }))
        ));
        assert!(read(r#"{"type":"other"}"#).unwrap_err().starts_with("Invalid type"));
    }
}
