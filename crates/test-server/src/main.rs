//! A small stdio MCP server for trying the bridge.
//!
//! **Invariant:** its tools touch ordinary files directly inside one folder, and nothing else.

mod tools;

use std::io::{BufRead, Write};
use std::path::PathBuf;

use clap::Parser;
use serde_json::{Value, json};

use crate::tools::Folder;

const REVISIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// A small stdio MCP server whose tools read and write files in one folder
#[derive(Debug, Parser)]
#[command(
    version,
    after_help = "Example:\n  autopilot bridge add demo -- autopilot-test-server ~/demo-files"
)]
struct Args {
    /// The folder, which is made if need be
    #[arg(default_value = "test-files")]
    folder: PathBuf,
}

fn main() -> std::io::Result<()> {
    let folder = Folder::open(&Args::parse().folder)?;
    let mut stdout = std::io::stdout().lock();
    for line in std::io::stdin().lock().split(b'\n') {
        let line = line?;
        let (id, outcome) = match serde_json::from_slice::<Value>(&line) {
            _ if line.trim_ascii().is_empty() => continue,
            Ok(message) => match (message.get("id"), message["method"].as_str()) {
                (Some(id), Some(method)) => {
                    (id.clone(), answer(&folder, method, &message["params"]))
                }
                _ => continue,
            },
            Err(error) => (Value::Null, Err((-32700, error.to_string()))),
        };
        let reply = match outcome {
            Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            Err((code, message)) => {
                json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
            }
        };
        stdout.write_all(format!("{reply}\n").as_bytes())?;
    }
    Ok(())
}

fn answer(folder: &Folder, method: &str, params: &Value) -> Result<Value, (i32, String)> {
    match method {
        "initialize" => {
            let asked =
                REVISIONS.into_iter().find(|revision| params["protocolVersion"] == *revision);
            Ok(json!({
                "protocolVersion": asked.unwrap_or(REVISIONS[0]),
                "capabilities": { "tools": {} },
                "serverInfo": { "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") },
            }))
        }
        "ping" => Ok(json!({})),
        "tools/list" => Ok(json!({ "tools": tools::definitions() })),
        "tools/call" => {
            let name = params["name"].as_str().unwrap_or_default();
            let outcome = folder.call(name, &params["arguments"]);
            let (text, failed) =
                match outcome.ok_or((-32602, format!("there is no tool `{name}`")))? {
                    Ok(text) => (text, false),
                    Err(error) => (format!("Error: {error}"), true),
                };
            Ok(json!({ "content": [{ "type": "text", "text": text }], "isError": failed }))
        }
        _ => Err((-32601, format!("there is no method `{method}`"))),
    }
}
