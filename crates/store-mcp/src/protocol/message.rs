//! JSON-RPC messages, read in one pass and written without parsing what they carry.

use std::collections::BTreeMap;

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::RpcError;

/// What the protocol's own `_meta` keys start with.
pub(crate) const RESERVED: &str = "io.modelcontextprotocol/";
pub(crate) const META_REVISION: &str = "io.modelcontextprotocol/protocolVersion";
pub(crate) const META_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub(crate) const META_SERVER: &str = "io.modelcontextprotocol/serverInfo";
pub(crate) const META_SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

/// The most messages in one batch.
const MAX_BATCH: usize = 100;

/// A request, a notification or a response.
#[derive(Debug, Deserialize)]
pub(crate) struct Message {
    jsonrpc: String,
    pub(crate) id: Option<Box<RawValue>>,
    pub(crate) method: Option<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) params: Params,
    pub(crate) result: Option<Box<RawValue>>,
    pub(crate) error: Option<RpcError>,
}

/// The parameters of every method that is served.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object of parameters")]
pub(crate) struct Params {
    #[serde(rename = "_meta", default, deserialize_with = "null_as_default")]
    pub(crate) meta: BTreeMap<String, Box<RawValue>>,
    pub(crate) name: Option<String>,
    pub(crate) arguments: Option<Box<RawValue>>,
    pub(crate) cursor: Option<String>,
    pub(crate) input_responses: Option<Box<RawValue>>,
    pub(crate) protocol_version: Option<String>,
    pub(crate) capabilities: Option<Box<RawValue>>,
    pub(crate) notifications: Option<serde_json::Value>,
    pub(crate) request_id: Option<Box<RawValue>>,
}

fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

impl Params {
    /// The revision that a stateless request names.
    pub(crate) fn revision(&self) -> Option<&str> {
        serde_json::from_str(self.meta.get(META_REVISION)?.get()).ok()
    }
}

/// Something that isn't a message, with its id if one could be made out.
#[derive(Debug)]
pub(crate) struct Malformed {
    id: Option<Box<RawValue>>,
    error: RpcError,
}

impl Malformed {
    pub(crate) fn new(code: i64, reason: impl Into<String>) -> Self {
        Self { id: None, error: RpcError::new(code, reason) }
    }

    /// A message of which only the two ends were kept. Its sender waits for a response with its id.
    pub(crate) fn cut(start: &[u8], end: &[u8], reason: String) -> Self {
        struct FindId<'a>(&'a mut Option<Box<RawValue>>);

        impl<'de> Visitor<'de> for FindId<'_> {
            type Value = ();

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
                while map.next_key::<String>()?.is_some_and(|key| key != "id") {
                    map.next_value::<IgnoredAny>()?;
                }
                *self.0 = Some(map.next_value()?);
                Ok(())
            }
        }

        let mut id = None;
        // This always fails, since the message has no end.
        drop(serde_json::Deserializer::from_slice(start).deserialize_map(FindId(&mut id)));
        // The TypeScript SDK puts the id after the parameters.
        let id = id.or_else(|| {
            let key = end.windows(4).rposition(|bytes| bytes == br#""id""#)?;
            id_of(&[b"{", &end[key..]].concat())
        });
        Self {
            id: id.filter(|id| is_id(id)),
            error: RpcError::new(RpcError::INVALID_REQUEST, reason),
        }
    }

    pub(crate) fn reply(&self) -> String {
        failure(self.id.as_deref(), &self.error)
    }
}

impl Message {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let reason = match serde_json::from_slice::<Self>(bytes) {
            Ok(message) => match message.fault() {
                None => return Ok(message),
                Some(fault) => fault.to_owned(),
            },
            Err(error) if error.is_data() => error.to_string(),
            Err(error) => {
                return Err(Malformed::new(
                    RpcError::PARSE,
                    format!("the message is not JSON: {error}"),
                ));
            }
        };
        let reason = autopilot_core::text::shorten(&reason, 200);
        let error =
            RpcError::new(RpcError::INVALID_REQUEST, format!("not a JSON-RPC message: {reason}"));
        Err(Malformed { id: id_of(bytes).filter(|id| is_id(id)), error })
    }

    /// Whether this is the response to our request with this `id`.
    pub(crate) fn answers(&self, id: u64) -> bool {
        // A server that couldn't read a request answers it without an id.
        self.method.is_none() && self.id.as_ref().is_none_or(|own| own.get().parse() == Ok(id))
    }

    fn fault(&self) -> Option<&'static str> {
        if self.jsonrpc != "2.0" {
            Some("`jsonrpc` must be \"2.0\"")
        } else if self.id.as_deref().is_some_and(|id| !is_id(id)) {
            Some("`id` must be a string or a number")
        } else if self.method.is_none() && self.result.is_none() && self.error.is_none() {
            Some("it has no `method`")
        } else {
            None
        }
    }

    /// The messages of a batch, which revision 2025-03-26 allows, or `None` if this isn't one.
    pub(crate) fn parse_batch(
        bytes: &[u8],
    ) -> Option<Result<Vec<Result<Self, Malformed>>, Malformed>> {
        bytes.trim_ascii_start().starts_with(b"[").then(|| {
            // Counting first keeps a huge batch from taking memory.
            let count = serde_json::from_slice::<Vec<IgnoredAny>>(bytes).map_or(0, |all| all.len());
            let items: Vec<&RawValue> = (1..=MAX_BATCH)
                .contains(&count)
                .then(|| serde_json::from_slice(bytes).ok())
                .flatten()
                .ok_or_else(|| {
                    Malformed::new(
                        RpcError::INVALID_REQUEST,
                        format!("a batch is a JSON array of 1 to {MAX_BATCH} messages"),
                    )
                })?;
            Ok(items.into_iter().map(|item| Self::parse(item.get().as_bytes())).collect())
        })
    }
}

fn id_of(object: &[u8]) -> Option<Box<RawValue>> {
    #[derive(Deserialize)]
    struct Addressed {
        id: Box<RawValue>,
    }
    serde_json::from_slice::<Addressed>(object).ok().map(|message| message.id)
}

fn is_id(id: &RawValue) -> bool {
    id.get().starts_with(|first: char| first == '"' || first == '-' || first.is_ascii_digit())
}

/// `value` as JSON.
pub(crate) fn raw(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value)
        .expect("our own types have text for keys, and so are JSON")
}

/// A response whose result is `parts`, joined.
pub(crate) fn success(id: &RawValue, parts: &[&str]) -> String {
    [&[r#"{"jsonrpc":"2.0","id":"#, id.get(), r#","result":"#], parts, &["}"]].concat().concat()
}

pub(crate) fn failure(id: Option<&RawValue>, error: &RpcError) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{},"error":{}}}"#, id.unwrap_or(RawValue::NULL), raw(error))
}

/// `method` is one of our own literals, and so needs no escaping.
pub(crate) fn request(id: u64, method: &'static str, params: &impl Serialize) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{}}}"#, raw(params))
}

pub(crate) fn notification(method: &'static str, params: &impl Serialize) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{}}}"#, raw(params))
}

/// What a client with no capabilities answers, if `message` is a request from its server.
pub(crate) fn reply_as_client(message: &Message) -> Option<String> {
    let id = message.id.as_deref()?;
    Some(match message.method.as_deref()? {
        "ping" => success(id, &["{}"]),
        _ => failure(
            Some(id),
            &RpcError::new(RpcError::METHOD_NOT_FOUND, "this client only calls tools"),
        ),
    })
}

/// `json` on one line. A line break in JSON can only be space between values.
pub(crate) fn one_line(json: String) -> String {
    let bytes = json.as_bytes();
    if bytes.contains(&b'\n') || bytes.contains(&b'\r') {
        json.replace(['\n', '\r'], " ")
    } else {
        json
    }
}
