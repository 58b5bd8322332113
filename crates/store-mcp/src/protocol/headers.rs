//! The HTTP headers that repeat parts of a message. Proxies route by them, so they must agree with it.

use std::borrow::Cow;
use std::collections::HashMap;

use autopilot_core::text::excerpt;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName};
use serde_json::Value;
use serde_json::value::RawValue;

use super::http::{METHOD, NAME, REVISION};
use super::message::Params;
use super::{RpcError, ToolServer, dispatch};

/// Marks a property of an input schema whose value is repeated in `Mcp-Param-<name>`.
const MIRRORED: &str = "x-mcp-header";

pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Checks a request's headers against it, and says whether it is stateless.
pub(super) fn check(
    server: &dyn ToolServer,
    headers: &HeaderMap,
    method: &str,
    params: &Params,
) -> Result<bool, RpcError> {
    let agree = |name, wanted: &str| require(headers, name, wanted, |given| given == wanted);
    params.revision().map_or(Ok(()), |revision| agree(REVISION, revision))?;
    if !dispatch::is_stateless(method, params, text(headers, REVISION))? {
        return Ok(false);
    }
    agree(METHOD, method)?;
    let Some(tool) = params.name.as_ref().filter(|_| method == "tools/call") else {
        return Ok(true);
    };
    agree(NAME, tool)?;
    let definition = server.foreign_definition(tool).filter(|json| json.get().contains(MIRRORED));
    if let Some(Ok(definition)) = definition.map(|json| serde_json::from_str::<Value>(json.get())) {
        check_arguments(headers, &definition["inputSchema"], params.arguments.as_deref())?;
    }
    Ok(true)
}

fn check_arguments(
    headers: &HeaderMap,
    schema: &Value,
    arguments: Option<&RawValue>,
) -> Result<(), RpcError> {
    let Some(properties) = schema["properties"].as_object() else { return Ok(()) };
    let given: HashMap<String, &RawValue> =
        arguments.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default();
    for (property, schema) in properties {
        let value = given.get(property).copied().filter(|value| value.get() != "null");
        check_arguments(headers, schema, value)?;
        let name = schema[MIRRORED].as_str().map(|name| format!("mcp-param-{name}"));
        // A client drops a tool whose mark names no header, so there is nothing to hold it to.
        let Some(Ok(name)) = name.map(HeaderName::try_from) else { continue };
        let Some(value) = value else {
            if headers.contains_key(&name) {
                return Err(mismatch(name.as_str(), "left out, as its argument is"));
            }
            continue;
        };
        let as_text = serde_json::from_str::<String>(value.get()).ok();
        let (wanted, number) = (as_text.as_deref().unwrap_or(value.get()), value.get().parse());
        require(headers, name.as_str(), wanted, |given| {
            given == wanted || (number.is_ok() && given.parse::<f64>() == number)
        })?;
    }
    Ok(())
}

fn require(
    headers: &HeaderMap,
    name: &str,
    wanted: &str,
    agrees: impl Fn(&str) -> bool,
) -> Result<(), RpcError> {
    if text(headers, name).and_then(unwrap).is_some_and(|given| agrees(&given)) {
        return Ok(());
    }
    Err(mismatch(name, &format!("`{}`, as in the message", excerpt(wanted))))
}

fn mismatch(name: &str, rule: &str) -> RpcError {
    RpcError::new(RpcError::HEADER_MISMATCH, format!("the header `{name}` must be {rule}"))
}

/// A value that a header can't hold as it is comes as `=?base64?…?=`.
fn unwrap(given: &str) -> Option<Cow<'_, str>> {
    match given.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => {
            String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::from)
        }
        None => Some(given.into()),
    }
}
