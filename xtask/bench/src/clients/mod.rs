//! The clients that call both sides of each comparison. They do as little as a correct client can.

mod http;
mod stdio;

use anyhow::{Result, ensure};

pub(crate) use self::http::{HttpClient, HttpMcp};
pub(crate) use stdio::StdioMcp;

const INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}"#;
const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

/// A tool call, and what a right answer to it holds.
#[derive(Debug, Clone)]
pub(crate) struct Call {
    params: String,
    expected: String,
}

impl Call {
    pub(crate) fn new(tool: &str, arguments: serde_json::Value, expected: &str) -> Self {
        Self {
            params: serde_json::json!({ "name": tool, "arguments": arguments }).to_string(),
            expected: expected.to_owned(),
        }
    }

    fn request(&self, id: u64) -> String {
        format!(
            "{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"tools/call\",\"params\":{}}}\n",
            self.params
        )
    }

    fn check(&self, reply: &[u8]) -> Result<()> {
        let find = |needle: &[u8]| memchr::memmem::find(reply, needle);
        // Searching for a long text is slower than comparing it where its start is found.
        let expected = self.expected.as_bytes();
        let is_there = find(&expected[..expected.len().min(32)])
            .is_some_and(|start| reply[start..].starts_with(expected));
        let is_right =
            is_there && find(br#""result""#).is_some() && find(br#""isError":true"#).is_none();
        ensure!(is_right, "a wrong answer: {:.400}", String::from_utf8_lossy(reply));
        Ok(())
    }
}
