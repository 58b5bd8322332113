//! MCP's revisions, as the tower client and the bridge both negotiate them.

use serde_json::Value;

/// The revisions that start with `initialize`, newest first.
pub const HANDSHAKES: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// The revision to offer a server that refused `offered` with this error `data`, if it names an older one.
pub fn next_offer(offered: &str, data: &Value) -> Option<&'static str> {
    let supported = data["supported"].as_array()?;
    HANDSHAKES.into_iter().find(|ours| *ours < offered && supported.iter().any(|it| it == ours))
}
