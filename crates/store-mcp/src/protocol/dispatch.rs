//! Answers one request, whatever carried it.

use std::sync::Arc;

use autopilot_core::text::excerpt;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::message::{self, META_CAPABILITIES, META_REVISION, META_SERVER, Params, RESERVED};
use super::peer::{Asking, Outlet, said_yes, shows_forms};
use super::{
    Call, CallKey, NEWEST_HANDSHAKE, Peer, Progress, REVISIONS, RpcError, STATELESS, ToolServer,
};
use crate::contract::SERVER_NAME;

/// Names the question in a stateless client's `inputRequests` and `inputResponses`.
const QUESTION: &str = "confirm";

/// A request that [`is_stateless`] has let in.
pub(super) struct Request {
    pub(super) id: Box<RawValue>,
    pub(super) method: String,
    pub(super) params: Params,
    pub(super) stateless: bool,
}

/// What the transport can do for a request.
#[derive(Default)]
pub(super) struct Transport {
    pub(super) outlet: Option<Outlet>,
    pub(super) key: Option<CallKey>,
    /// How to ask a client that made a handshake.
    pub(super) peer: Peer,
    /// Whether it tells clients of changes to the list.
    pub(super) notifies: bool,
}

/// Whether a request is of the stateless revision. `declared` is what an HTTP header says.
pub(super) fn is_stateless(
    method: &str,
    params: &Params,
    declared: Option<&str>,
) -> Result<bool, RpcError> {
    let named = params.revision();
    // Whatever its header says, a handshake settles the revision itself.
    if method == "initialize" && named.is_none() {
        return Ok(false);
    }
    let revision = named.or(declared);
    if let Some(unknown) = revision.filter(|revision| !REVISIONS.contains(revision)) {
        let reason = format!("protocol revision `{}` is not supported", excerpt(unknown));
        return Err(RpcError::new(RpcError::UNSUPPORTED_REVISION, reason)
            .with_data(&json!({ "supported": REVISIONS, "requested": unknown })));
    }
    let stateless = revision == Some(STATELESS) || method == "server/discover";
    if stateless && (named.is_none() || !params.meta.contains_key(META_CAPABILITIES)) {
        let reason = format!("`_meta` must hold `{META_REVISION}` and `{META_CAPABILITIES}`");
        return Err(RpcError::new(RpcError::INVALID_PARAMS, reason));
    }
    Ok(stateless)
}

/// The response to `request`, or the error that it must hold.
pub(super) async fn answer(
    server: &dyn ToolServer,
    request: Request,
    transport: Transport,
) -> Result<String, RpcError> {
    let Request { id, method, params, stateless } = request;
    let json = |result: Value| Ok(message::success(&id, &[&result.to_string()]));
    match (method.as_str(), stateless) {
        ("tools/call", _) => {
            let result = call(server, params, stateless, transport).await?;
            Ok(
                match result
                    .get()
                    .strip_prefix('{')
                    .filter(|_| stateless && !names_its_type(&result))
                {
                    Some(rest) if rest.trim_start() == "}" => {
                        message::success(&id, &[r#"{"resultType":"complete"}"#])
                    }
                    Some(rest) => message::success(&id, &[r#"{"resultType":"complete","#, rest]),
                    None => message::success(&id, &[result.get()]),
                },
            )
        }
        ("tools/list", _) if params.cursor.is_some_and(|cursor| !cursor.is_empty()) => Err(
            RpcError::new(RpcError::INVALID_PARAMS, "the list has one page, so it takes no cursor"),
        ),
        ("tools/list", _) => {
            let start = match stateless {
                true => r#"{"resultType":"complete","ttlMs":0,"cacheScope":"private","tools":"#,
                false => r#"{"tools":"#,
            };
            Ok(message::success(&id, &[start, server.list_tools().await?.get(), "}"]))
        }
        ("initialize", false) => {
            let (identity, mut result) = introduction(server, &transport);
            let wanted = params.protocol_version.as_deref();
            let spoken = wanted.filter(|wanted| *wanted != STATELESS && REVISIONS.contains(wanted));
            result["protocolVersion"] = spoken.unwrap_or(NEWEST_HANDSHAKE).into();
            result["serverInfo"] = identity;
            json(result)
        }
        ("server/discover", true) => {
            let (identity, mut result) = introduction(server, &transport);
            result["resultType"] = "complete".into();
            result["supportedVersions"] = json!(REVISIONS);
            result["ttlMs"] = 0.into();
            result["cacheScope"] = "private".into();
            result["_meta"] = json!({ META_SERVER: identity });
            json(result)
        }
        ("ping", false) => json(json!({})),
        _ => Err(RpcError::new(
            RpcError::METHOD_NOT_FOUND,
            format!("no method `{}`: this server offers only tools", excerpt(&method)),
        )),
    }
}

/// The server's name, and what both kinds of greeting say.
fn introduction(server: &dyn ToolServer, transport: &Transport) -> (Value, Value) {
    let info = server.info();
    let list_changed = transport.notifies && server.changes().is_some();
    let mut result = json!({ "capabilities": { "tools": { "listChanged": list_changed } } });
    // Another server may have our name too. This tells our client that it needs no more handshakes.
    if info.name == SERVER_NAME {
        result["capabilities"]["experimental"] = json!({ SERVER_NAME: {} });
    }
    if let Some(instructions) = info.instructions {
        result["instructions"] = instructions.into();
    }
    (json!({ "name": info.name, "version": env!("CARGO_PKG_VERSION") }), result)
}

fn names_its_type(result: &RawValue) -> bool {
    #[derive(Deserialize)]
    struct Typed {
        #[serde(rename = "resultType")]
        _kind: IgnoredAny,
    }
    result.get().contains("\"resultType\"") && serde_json::from_str::<Typed>(result.get()).is_ok()
}

async fn call(
    server: &dyn ToolServer,
    params: Params,
    stateless: bool,
    transport: Transport,
) -> Result<Box<RawValue>, RpcError> {
    let Params { name, arguments, mut meta, input_responses, .. } = params;
    let invalid = |reason| RpcError::new(RpcError::INVALID_PARAMS, reason);
    let name = name.ok_or_else(|| invalid("`tools/call` needs the tool's `name`"))?;
    if arguments.as_ref().is_some_and(|arguments| !arguments.get().starts_with('{')) {
        return Err(invalid("a tool's `arguments` must be a JSON object"));
    }
    let can_retry =
        stateless && meta.get(META_CAPABILITIES).is_some_and(|declared| shows_forms(declared));
    let progress = meta.remove("progressToken").zip(transport.outlet);
    meta.retain(|key, _| !key.starts_with(RESERVED));
    let mut call = Call {
        name,
        arguments,
        meta: (!meta.is_empty()).then(|| message::raw(&meta)),
        key: transport.key,
        progress: progress.map(|(token, outlet)| Progress { token: Arc::from(token), outlet }),
        peer: if stateless { Peer::default() } else { transport.peer },
    };
    if !can_retry {
        return server.call_tool(call).await;
    }
    let answers =
        input_responses.and_then(|answers| serde_json::from_str::<Value>(answers.get()).ok());
    let (ended, mut question) = mpsc::channel(1);
    call.peer = Peer(match answers.as_ref().and_then(|answers| answers.get(QUESTION)) {
        Some(answer) => Asking::Answered(said_yes(answer)),
        None => Asking::ByRetry(ended),
    });
    tokio::select! {
        result = server.call_tool(call) => result,
        Some(form) = question.recv() => Ok(message::raw(&json!({
            "resultType": "input_required",
            "inputRequests": { QUESTION: { "method": "elicitation/create", "params": form } },
        }))),
    }
}
