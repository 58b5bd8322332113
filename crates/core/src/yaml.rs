//! YAML that people write, read within limits: a few lines of aliases can stand for gigabytes.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::Invalid;

/// The longest text.
pub const MAX_BYTES: u64 = 1024 * 1024;

/// The most keys and values, with each alias counted as all that it stands for.
const MAX_NODES: usize = 100_000;

/// The most text in them.
const MAX_EXPANDED_BYTES: usize = 4 * 1024 * 1024;

const MAX_DEPTH: usize = 64;

/// Text that is not the YAML that was expected.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct YamlError {
    /// The line, counted from 1.
    pub line: usize,
    /// What is wrong there.
    pub reason: String,
}

impl From<serde_saphyr::Error> for YamlError {
    fn from(error: serde_saphyr::Error) -> Self {
        let reason = match error.budget_breach() {
            // The parser calls its limits a budget, which is something else here.
            Some(_) => "this is past the limits on size, nesting and aliases".to_owned(),
            None => error.without_snippet().to_string(),
        };
        Self {
            line: error.location().and_then(|at| usize::try_from(at.line()).ok()).unwrap_or(1),
            reason,
        }
    }
}

fn limits() -> serde_saphyr::Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: MAX_NODES,
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: MAX_EXPANDED_BYTES,
            max_recorded_anchor_events: 2 * MAX_NODES,
            max_recorded_anchor_bytes: MAX_EXPANDED_BYTES,
        },
    }
}

/// Reads a document. One with nothing but comments is the default.
pub fn parse<T: DeserializeOwned + Default>(text: &str) -> Result<T, YamlError> {
    if text.len() as u64 > MAX_BYTES {
        return Err(YamlError { line: 1, reason: "YAML may be at most 1 MiB".into() });
    }
    Ok(serde_saphyr::from_str_with_options::<Option<T>>(text, limits())?.unwrap_or_default())
}

/// For `deserialize_with`: an amount that is written as a number, or as text such as `$2.50` or `500K`.
pub(crate) fn spelled<'de, D: Deserializer<'de>, T: FromStr<Err = Invalid>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let value = Option::<Value>::deserialize(deserializer)?;
    let text = value.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    text.map(|text| text.parse().map_err(serde::de::Error::custom)).transpose()
}

/// Each key with its value, or its items, as spelled: as a number, the task `1.10` would be `1.1`.
pub fn spellings(text: &str) -> Result<Vec<(String, Vec<String>)>, YamlError> {
    // Only a first reading can tell which values are lists.
    let shapes: BTreeMap<String, Value> = parse(text)?;
    if shapes.is_empty() {
        return Ok(Vec::new());
    }
    Ok(serde_saphyr::with_deserializer_from_str_with_options(text, limits(), |yaml| {
        yaml.deserialize_map(Spellings(shapes))
    })?)
}

struct Spellings(BTreeMap<String, Value>);

impl<'de> Visitor<'de> for Spellings {
    type Value = Vec<(String, Vec<String>)>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("keys with values")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let is_scalar = |value: &Value| !value.is_array() && !value.is_object();
        let mut fields = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            let texts: Vec<Option<String>> = match self.0.get(&key).unwrap_or(&Value::Null) {
                Value::Array(items) if items.iter().all(is_scalar) => map.next_value()?,
                value if is_scalar(value) => vec![map.next_value()?],
                nested => map.next_value().map(|IgnoredAny| vec![Some(nested.to_string())])?,
            };
            fields.push((key, texts.into_iter().flatten().collect()));
        }
        Ok(fields)
    }
}
