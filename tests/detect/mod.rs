//! Choosing the back end.

mod order;
mod trust;
mod unreadable;

use serde_json::{Value, json};

/// An agent's config with one entry.
fn servers(name: &str, entry: Value) -> Value {
    json!({ "mcpServers": { name: entry } })
}

/// An agent's config that names a tower on this loopback port.
fn tower_on(port: u16) -> Value {
    servers(
        "control-tower",
        json!({ "type": "http", "url": format!("http://127.0.0.1:{port}/mcp") }),
    )
}
