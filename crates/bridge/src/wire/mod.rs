//! What a laptop and a tower say to each other, over WebSocket and long polling alike.
//!
//! The laptop sends [`Uplink`] messages. The tower sends [`Downlink`] frames, or [`Polled`] and
//! [`Reply`] bodies. `docs/bridge-protocol.md` tells the order of events.
//!
//! **Invariant:** these types are a superset of the plain polling protocol. Every addition is an
//! optional field, or a message that is sent only to a peer that has announced [`PROTOCOL`].
//!
//! **Invariant:** schemas, arguments and results stay [`Raw`]: scanned once, and never rebuilt.

mod call;
mod frames;
mod message;
mod nesting;
mod registration;

use serde::Serialize;

pub use call::{Call, CallError, CallId, CallProgress, CallResult, Failure};
pub use frames::feed;
pub use message::{Close, CloseCode, Downlink, Polled, Reply, Uplink, Welcome};
pub use nesting::check_nesting;
pub use registration::{
    BridgeId, Connection, Grant, InstanceId, LinkQuery, Registration, ServerHealth, ServerState,
    Tool,
};

/// A JSON value, as its sender wrote it.
pub type Raw = Box<serde_json::value::RawValue>;

/// The version of the additions to plain polling.
pub const PROTOCOL: u32 = 1;

/// The route, below the tower's base address.
pub const PATH: &str = "/api/bridge";

/// The default limit on one message from a caller or a server.
pub const MAX_MESSAGE_BYTES: usize = 32 * 1024 * 1024;

/// What a frame or a body may hold beyond the limit on the message inside it.
pub const ENVELOPE_BYTES: usize = 64 * 1024;

/// A link that is silent for this many heartbeat intervals is dead.
pub const MISSED_HEARTBEATS: u32 = 3;

/// `message` as JSON, in a buffer made once for a payload of `payload_bytes`.
fn encode(message: &impl Serialize, payload_bytes: usize) -> Vec<u8> {
    let mut json = Vec::with_capacity(payload_bytes + 256);
    serde_json::to_writer(&mut json, message).expect("a message has only text for keys");
    json
}
