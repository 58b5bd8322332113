//! JSON-RPC over a server's stdio, with payloads left raw.

use std::io::Write;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::wire::Call;

/// A message from a server.
#[derive(Debug)]
pub(super) enum Message<'a> {
    /// The answer to our request `id`: a result, or an error object.
    Response {
        id: u64,
        outcome: Result<&'a RawValue, &'a RawValue>,
    },
    Request {
        id: &'a RawValue,
        method: String,
    },
    Notification {
        method: String,
        params: Option<&'a RawValue>,
    },
}

impl<'a> Message<'a> {
    /// Reads a line. `None` means that it is no message, but noise.
    pub(super) fn read(line: &'a str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Fields<'a> {
            #[serde(rename = "jsonrpc")]
            _version: serde::de::IgnoredAny,
            #[serde(borrow)]
            id: Option<&'a RawValue>,
            method: Option<String>,
            #[serde(borrow)]
            params: Option<&'a RawValue>,
            #[serde(borrow, default, deserialize_with = "even_if_null")]
            result: Option<&'a RawValue>,
            #[serde(borrow)]
            error: Option<&'a RawValue>,
        }

        fn even_if_null<'de, D: Deserializer<'de>>(
            input: D,
        ) -> Result<Option<&'de RawValue>, D::Error> {
            Deserialize::deserialize(input).map(Some)
        }

        let Fields { id, method, params, result, error, .. } =
            serde_json::from_str(line.trim_start_matches('\u{feff}')).ok()?;
        Some(match (id, method) {
            (Some(id), Some(method)) => Self::Request { id, method },
            (None, Some(method)) => Self::Notification { method, params },
            (id, None) => {
                Self::Response { id: number(id?)?, outcome: error.map(Err).or(result.map(Ok))? }
            }
        })
    }
}

/// One of our ids or progress tokens. Some servers hand a number back as a string.
pub(super) fn number(id: &RawValue) -> Option<u64> {
    id.get().trim_matches('"').parse().ok()
}

/// The `message` of an error object.
pub(super) fn error_message(error: &RawValue) -> String {
    #[derive(Deserialize)]
    struct Fields {
        message: String,
    }
    serde_json::from_str(error.get()).map_or_else(
        |_| "the server answered with an error".to_owned(),
        |Fields { message }| message,
    )
}

/// The lines that wait to be written to a server. All that is ready goes in one write.
#[derive(Debug, Default)]
pub(super) struct Requests {
    bytes: Vec<u8>,
    written: usize,
    last_id: u64,
}

impl Requests {
    pub(super) fn unwritten(&self) -> &[u8] {
        &self.bytes[self.written..]
    }

    pub(super) fn wrote(&mut self, bytes: usize) {
        self.written += bytes;
        // Moving the rest to the front is worth it only while calls keep coming for a slow reader.
        if self.unwritten().len() <= self.written / 8 {
            self.bytes.drain(..std::mem::take(&mut self.written));
            self.bytes.shrink_to(super::PIPE_BYTES);
        }
    }

    pub(super) fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        self.put(format_args!(
            "{}\n",
            json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
        ));
        id
    }

    pub(super) fn notify(&mut self, method: &str, params: Value) {
        self.put(format_args!(
            "{}\n",
            json!({ "jsonrpc": "2.0", "method": method, "params": params })
        ));
    }

    /// Answers a server's own request. We offer no sampling, roots or elicitation.
    pub(super) fn answer(&mut self, id: &RawValue, method: &str) {
        let outcome = match method {
            "ping" => r#""result":{}"#,
            _ => r#""error":{"code":-32601,"message":"the bridge relays only tool calls"}"#,
        };
        self.put(format_args!("{{\"jsonrpc\":\"2.0\",\"id\":{id},{outcome}}}\n"));
    }

    /// Adds a `tools/call`, whose id is its progress token too.
    pub(super) fn call(&mut self, call: &Call) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        self.put(format_args!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"#
        ));
        serde_json::to_writer(&mut self.bytes, &call.tool_name).expect("a Vec takes any bytes");
        if let Some(args) = &call.args {
            self.bytes.extend_from_slice(br#","arguments":"#);
            self.put_on_one_line(args.get());
        }
        let meta = call.meta.as_ref().and_then(|meta| meta.get().strip_suffix('}'));
        if meta.is_some() || call.progress {
            let open = meta.unwrap_or("{").trim_end();
            self.bytes.extend_from_slice(br#","_meta":"#);
            self.put_on_one_line(open);
            if call.progress {
                let comma = if open == "{" { "" } else { "," };
                self.put(format_args!(r#"{comma}"progressToken":{id}"#));
            }
            self.bytes.push(b'}');
        }
        self.bytes.extend_from_slice(b"}}\n");
        id
    }

    fn put(&mut self, text: std::fmt::Arguments<'_>) {
        self.bytes.write_fmt(text).expect("a Vec takes any bytes");
    }

    /// A caller's JSON may be indented. Line breaks can only be between its tokens, so they can go.
    fn put_on_one_line(&mut self, json: &str) {
        let (json, mut start) = (json.as_bytes(), 0);
        self.bytes.reserve(json.len() + 64);
        for end in memchr::memchr2_iter(b'\n', b'\r', json).chain([json.len()]) {
            self.bytes.extend_from_slice(&json[start..end]);
            start = end + 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_one_line_with_our_progress_token() {
        let line = |fields: &str| {
            let call = format!(r#"{{"callId":"c","serverId":"s","toolName":"t"{fields}}}"#);
            let mut requests = Requests::default();
            requests.call(&serde_json::from_str(&call).unwrap());
            let line = str::from_utf8(requests.unwritten()).unwrap();
            line.split_once(r#""name":"t""#).unwrap().1.to_owned()
        };
        assert_eq!(line(""), "}}\n");
        assert_eq!(line(",\"args\":{\r\n\"a\":\"\\n\"\n}"), ",\"arguments\":{\"a\":\"\\n\"}}}\n");
        assert_eq!(line(r#","meta":{ },"progress":true"#), ",\"_meta\":{\"progressToken\":1}}}\n");
        assert_eq!(
            line(r#","meta":{"a":{}},"progress":true"#),
            ",\"_meta\":{\"a\":{},\"progressToken\":1}}}\n"
        );
    }

    #[test]
    fn a_log_line_that_looks_like_a_reply_is_noise() {
        for line in [r#"{"id":1,"result":"ok"}"#, r#"{"jsonrpc":"2.0","id":1}"#, "[]", "Ready!"] {
            assert!(Message::read(line).is_none(), "{line}");
        }
    }
}
