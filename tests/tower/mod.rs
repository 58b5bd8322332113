//! The Control Tower.

mod accounts;
mod limits;
mod matrix;
mod rest;
mod serve;
mod sessions;
mod settings;

use serde_json::{Value, json};

use crate::support::tower::Tower;

/// Calls a tool at `/mcp`, and gives the HTTP status and the JSON-RPC reply.
fn call_tool(tower: &Tower, token: &str, name: &str, arguments: Value) -> (u16, Value) {
    let params = json!({ "name": name, "arguments": arguments });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    tower.call("POST", "/mcp", token, call)
}

/// How many connections `tower` has open, the one that asks included.
fn connections(tower: &Tower) -> usize {
    let reply = tower.request("GET", "/metrics", &tower.admin_token).send();
    let metrics = reply.and_then(|reply| reply.text()).expect("the tower answers");
    let line = metrics.lines().find_map(|line| line.strip_prefix("autopilot_http_connections "));
    line.and_then(|count| count.parse().ok()).expect("a count of connections")
}

/// One field of each item in a list.
fn column(items: &Value, field: &str) -> Value {
    items.as_array().expect("a list").iter().map(|item| item[field].clone()).collect()
}
