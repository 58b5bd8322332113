//! A tool's result, as the client reads it.

use autopilot_core::text::{excerpt, shorten};
use autopilot_core::{StoreError, StoreResult};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Identity;
use crate::tools::{ErrorKind, ToolError};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Reply {
    #[serde(default)]
    content: Vec<Content>,
    structured_content: Option<Box<RawValue>>,
    is_error: Option<bool>,
    result_type: Option<String>,
    #[serde(rename = "_meta")]
    meta: Option<Meta>,
}

#[derive(Debug, Deserialize)]
struct Content {
    text: Option<String>,
}

#[derive(Debug, Deserialize)]
struct Meta {
    #[serde(rename = "autopilot/identity")]
    identity: Option<Identity>,
    #[serde(rename = "autopilot/error")]
    error: Option<ErrorKind>,
}

impl Reply {
    pub(super) fn parse(tool: &str, result: &RawValue) -> StoreResult<Self> {
        serde_json::from_str(result.get()).map_err(|_| {
            StoreError::Protocol(format!("the answer to `{tool}` is not a tool's result"))
        })
    }

    /// What the server says of itself, if it is ours.
    pub(super) fn take_identity(&mut self) -> Option<Identity> {
        self.meta.as_mut()?.identity.take()
    }

    /// The JSON object that the tool gave, or its failure.
    pub(super) fn into_result(self, tool: &str) -> StoreResult<Box<RawValue>> {
        // Such a result has no content, and must not pass for one that found nothing.
        if let Some(kind) = self.result_type.filter(|kind| kind != "complete") {
            let kind = excerpt(&kind);
            return Err(StoreError::Protocol(format!("`{tool}` gave no result, but `{kind}`")));
        }
        // A lookup may give a bare null, which some SDKs send as no content at all.
        let nothing_found =
            self.content.iter().all(|content| content.text.as_deref() == Some("null"));
        let texts = self.content.into_iter().filter_map(|content| content.text);
        if self.is_error == Some(true) {
            let text = texts.collect::<Vec<_>>().join("\n");
            return Err(match self.meta.and_then(|meta| meta.error) {
                Some(kind) => ToolError::new(kind, text).into(),
                None => StoreError::Protocol(format!("`{tool}` failed: {}", shorten(&text, 500))),
            });
        }
        // Text comes first: old revisions have nothing else, and some SDKs wrap the structured result.
        let in_text = texts
            .rev()
            .filter_map(|text| RawValue::from_string(text).ok())
            .find(|json| json.get().starts_with('{'));
        let null = || nothing_found.then(|| RawValue::NULL.to_owned());
        in_text
            .or(self.structured_content)
            .or_else(null)
            .ok_or_else(|| StoreError::Protocol(format!("`{tool}` gave no JSON result")))
    }
}
