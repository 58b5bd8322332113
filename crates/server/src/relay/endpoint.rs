//! Each collection's MCP endpoint.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use autopilot_core::text::excerpt;
use autopilot_store_mcp::protocol::{self, Call, CallKey, Info, RpcError, ToolServer};
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use http::request::Parts;
use http::{Method, StatusCode, header};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use super::Relay;
use super::account::Collection;
use super::calls::ToolCall;
use super::collections::Found;
use super::link::ProgressSink;
use super::replicas::Request;
use super::unread::Counting;
use crate::{Access, ApiError, ApiResult, Caller, PathArgs, Route, Scope};

const PATH: &str = "/api/mcp/{user}/{slug}/http";

/// Changes that come closer together than this make one notice.
const SETTLE: Duration = Duration::from_millis(50);

pub(super) fn routes(relay: &Relay) -> Vec<Route<Arc<Relay>>> {
    let access = Access::Scope(Scope::McpExecute);
    let routes = [
        Route::post(PATH, access, serve)
            .summary("A collection's MCP endpoint (Streamable HTTP)")
            .body_limit(relay.settings().max_message_bytes.get()),
        Route::get(PATH, access, serve).summary("Listen for changes to a collection's tools"),
    ];
    routes.map(|route| route.errors(refuse)).into()
}

/// An HTTP failure as MCP clients read it.
fn refuse(error: ApiError) -> Response {
    let code = match error.status {
        StatusCode::NOT_FOUND => -32001,
        status if status.is_server_error() => RpcError::INTERNAL,
        _ => -32000,
    };
    let failure =
        json!({ "jsonrpc": "2.0", "id": null, "error": RpcError::new(code, error.message) });
    (error.status, Json(failure)).into_response()
}

async fn serve(
    State(relay): State<Arc<Relay>>,
    caller: Caller,
    path: ApiResult<PathArgs<(String, String)>>,
    head: Parts,
    body: Bytes,
) -> Response {
    let endpoint = match Endpoint::open(relay, caller, path).await {
        Ok(endpoint) => endpoint,
        Err(error) => return error.reply_with(refuse),
    };
    let accepts_events = |accepted: &http::HeaderValue| {
        accepted.to_str().is_ok_and(|types| types.contains("text/event-stream"))
    };
    if head.method != Method::POST
        && !head.headers.get_all(header::ACCEPT).iter().any(accepts_events)
    {
        let Collection { name, description, .. } = &*endpoint.found.1;
        let about = json!({ "name": name, "description": description, "protocol": "mcp", "transport": "http", "endpoint": head.uri.path() });
        return Json(about).into_response();
    }
    let (unread, key) = (endpoint.relay.unread.clone(), endpoint.caller.token_id());
    let response =
        protocol::http::serve(Arc::new(endpoint), http::Request::from_parts(head, body)).await;
    response.map(|body| Body::new(Counting { body, unread, key }))
}

/// One collection, as one caller sees it.
#[derive(Clone)]
struct Endpoint {
    relay: Arc<Relay>,
    caller: Caller,
    found: Found,
}

impl Endpoint {
    async fn open(
        relay: Arc<Relay>,
        caller: Caller,
        path: ApiResult<PathArgs<(String, String)>>,
    ) -> ApiResult<Self> {
        let PathArgs((mut user, mut slug)) = path?;
        user.make_ascii_lowercase();
        slug.make_ascii_lowercase();
        // One answer whatever is wrong, so that nobody learns of another's private collections.
        let unknown = || {
            ApiError::not_found(format!(
                "there is no collection `{}/{}`, or it isn't shared with you: see `autopilot collection list`",
                excerpt(&user),
                excerpt(&slug)
            ))
        };
        let owner = match user == caller.name().as_str() {
            true => caller.user_id(),
            false => relay.user_id(&user).await?.ok_or_else(unknown)?,
        };
        let account = relay.account(owner).await?;
        let collection =
            account.collection(&slug).filter(|collection| account.admits(&caller, collection));
        let collection = collection.cloned().ok_or_else(unknown)?;
        Ok(Self { relay, caller, found: (account, collection) })
    }

    fn listing(&self) -> impl Iterator<Item = &RawValue> {
        let collection = &self.found.1;
        let listed = collection.items.iter().filter(|item| {
            item.tool.is_open_to(&self.caller)
                && (collection.list_offline || self.relay.is_connected(item.tool.laptop.key))
        });
        listed.filter_map(|item| item.definition())
    }

    fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.listing().for_each(|definition| definition.get().hash(&mut hasher));
        hasher.finish()
    }

    /// Takes up the collection as it is now, and says whether the caller may still see it.
    async fn renew(&mut self) -> bool {
        let Ok(account) = self.relay.account(self.found.0.owner).await else { return false };
        let collection = account.collection_by_id(self.found.1.id);
        let Some(collection) = collection.filter(|now| account.admits(&self.caller, now)).cloned()
        else {
            return false;
        };
        self.found = (account, collection);
        true
    }
}

#[async_trait]
impl ToolServer for Endpoint {
    fn info(&self) -> Info {
        let Collection { name, description, .. } = &*self.found.1;
        Info { name: format!("Autopilot: {name}"), instructions: description.clone() }
    }

    async fn list_tools(&self) -> Result<Arc<RawValue>, RpcError> {
        let tools = to_raw_value(&self.listing().collect::<Vec<_>>());
        tools.map(Arc::from).map_err(|error| RpcError::new(RpcError::INTERNAL, error.to_string()))
    }

    fn foreign_definition(&self, tool: &str) -> Option<Cow<'_, RawValue>> {
        let tool = self.found.1.tool(tool).filter(|tool| tool.is_open_to(&self.caller))?;
        Some(tool.offered.as_ref()?.whole())
    }

    async fn admit(&self) -> Result<(), Duration> {
        self.relay.admit(&self.caller).await
    }

    async fn call_tool(&self, call: Call) -> Result<Box<RawValue>, RpcError> {
        let Call { name, arguments, meta, key, progress, .. } = call;
        let progress = progress.map(|progress| {
            Arc::new(move |params: &RawValue| progress.send(params)) as ProgressSink
        });
        let call = ToolCall { name, arguments, meta, key: key.map(|key| key.0), progress };
        self.relay.call(&self.caller, &self.found, call).await
    }

    fn changes(&self) -> Option<BoxStream<'static, ()>> {
        let mut stirred = self.relay.directory.watch(self.found.0.owner);
        // The account may have changed since this request read it.
        stirred.mark_changed();
        let watching = Some((self.clone(), stirred, self.digest()));
        let changes = stream::unfold(watching, async |watching| {
            let (mut endpoint, mut stirred, told) = watching?;
            loop {
                stirred.changed().await.ok()?;
                tokio::time::sleep(SETTLE).await;
                if !endpoint.renew().await {
                    // A last notice, so that the client lists again and finds out.
                    return Some(((), None));
                }
                let digest = endpoint.digest();
                if digest != told {
                    return Some(((), Some((endpoint, stirred, digest))));
                }
            }
        });
        let stopping = self.relay.tower.stopping().clone().cancelled_owned();
        Some(changes.take_until(stopping).take_until(self.caller.ended()).boxed())
    }

    async fn cancel(&self, CallKey(key): &CallKey) {
        let user = self.caller.user_id();
        if !self.relay.cancellers.cancel(user, key.clone()) {
            self.relay.tell_replicas(Request::Cancel(user, key.clone())).await;
        }
    }
}
