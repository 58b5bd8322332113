//! The MCP tools, and the tower client.

pub(crate) mod conformance;
mod failures;
mod limits;
mod login;
mod network;
mod other_servers;
mod reference;
mod replies;
mod sdk_clients;
mod stand_in;
mod stdio;
mod sync;
mod tower_client;
mod tower_endpoint;

use serde_json::{Value, json};

use crate::support::Sandbox;

const SAVE: [&str; 6] = ["checkpoint", "save", "--phase", "03-api", "--task", "03.2"];

fn request(id: u64, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

fn call(id: u64, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({ "name": tool, "arguments": arguments }))
}

/// What `autopilot mcp` answers to `input`. Each line of its stdout must be JSON.
#[track_caller]
fn answers(sandbox: &Sandbox, input: impl AsRef<[u8]>) -> Vec<Value> {
    let stdout = sandbox.run_with(&["mcp"], input).ok().stdout;
    stdout.lines().map(|line| serde_json::from_str(line).expect("a line of JSON")).collect()
}

/// The text of a result that must be a tool's failure of this `kind`.
#[track_caller]
fn failure<'a>(result: &'a Value, kind: &str) -> &'a str {
    assert!(result["isError"] == true && result["_meta"]["autopilot/error"] == kind, "{result}");
    result["content"][0]["text"].as_str().expect("some text")
}

/// The same machine, with `entry` as the user's `control-tower` server.
fn with_entry(sandbox: &Sandbox, entry: Value) -> Sandbox {
    sandbox
        .write("~/.claude.json", json!({ "mcpServers": { "control-tower": entry } }).to_string());
    sandbox.clone()
}

/// The same machine, waiting long enough for a server that must start first on a busy one.
fn patient(sandbox: &Sandbox) -> Sandbox {
    sandbox.with_env("AUTOPILOT_TIMEOUT", 60)
}
