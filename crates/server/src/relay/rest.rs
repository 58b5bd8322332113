//! The routes for laptops, collections and the call log.

use std::sync::Arc;

use autopilot_bridge::api::{
    BridgeStatus, CallQuery, Collection, CollectionChange, CollectionId, Entries, Entry,
    EntryChange, EntryId, Laptop, LoggedCall, NewCollection, NewEntry, Preferences,
    PreferencesChange, Server,
};
use autopilot_bridge::wire::BridgeId;
use autopilot_core::{Page, time};
use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::Relay;
use super::fields::Fields;
use crate::{Access, ApiError, ApiResult, Caller, JsonBody, PathArgs, QueryArgs, Route, Scope};

pub(super) fn routes() -> Vec<Route<Arc<Relay>>> {
    let (read, write) =
        (Access::Scope(Scope::CollectionRead), Access::Scope(Scope::CollectionWrite));
    let (collection, tools) = ("/api/collections/{id}", "/api/collections/{id}/bridge-tools");
    let (tool, share) =
        ("/api/collections/{id}/bridge-tools/{toolId}", "/api/collections/{id}/shares/{user}");
    let preferences = "/api/user/bridge/preferences";
    let routes = [
        Route::get("/api/user/bridge", read, status)
            .summary("Your laptops")
            .reply::<Data<Overview>>(),
        Route::delete("/api/user/bridge/laptops/{id}", write, forget)
            .summary("Forget a laptop that is away"),
        Route::get("/api/user/bridge/calls", read, own_calls)
            .summary("The calls of your tools, newest first")
            .query::<CallQuery>()
            .reply::<Data<Page<LoggedCall>>>(),
        Route::get(preferences, read, get_preferences)
            .summary("Your webhook and logging")
            .reply::<Data<Preferences>>(),
        Route::patch(preferences, write, change_preferences)
            .summary("Change your webhook or logging")
            .body::<PreferencesChange>()
            .reply::<Data<Preferences>>(),
        Route::post("/api/user/bridge/test-alert", write, test_alert)
            .summary("Send a test alert to your webhook"),
        Route::get("/api/collections", read, list)
            .summary("Your collections, and those shared with you")
            .reply::<Data<Vec<Collection>>>(),
        Route::post("/api/collections", write, create)
            .summary("Create a collection")
            .body::<NewCollection>()
            .status(StatusCode::CREATED)
            .reply::<Data<Collection>>(),
        Route::get(collection, read, show).summary("One collection").reply::<Data<Collection>>(),
        Route::patch(collection, write, change)
            .summary("Change a collection")
            .body::<CollectionChange>()
            .reply::<Data<Collection>>(),
        Route::delete(collection, write, delete).summary("Delete a collection"),
        Route::put(share, write, set_share::<true>)
            .summary("Share a collection with a user")
            .reply::<Data<Collection>>(),
        Route::delete(share, write, set_share::<false>)
            .summary("Stop sharing a collection with a user")
            .reply::<Data<Collection>>(),
        Route::get("/api/collections/{id}/calls", read, collection_calls)
            .summary("The calls through a collection, newest first")
            .query::<CallQuery>()
            .reply::<Data<Page<LoggedCall>>>(),
        Route::get(tools, read, entries)
            .summary("A collection's tools, and those that could be added")
            .reply::<Data<Entries>>(),
        Route::post(tools, write, add_entry)
            .summary("Add a tool to a collection")
            .body::<NewEntry>()
            .status(StatusCode::CREATED)
            .reply::<Data<Entry>>(),
        Route::patch(tool, write, change_entry)
            .summary("Change a tool's display name or note")
            .body::<EntryChange>()
            .reply::<Data<Entry>>(),
        Route::delete(tool, write, remove_entry).summary("Take a tool out of a collection"),
    ];
    routes.map(|route| route.errors(refuse)).into()
}

/// What each of these replies says of itself.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Meta {
    version: &'static str,
    #[schemars(with = "String")]
    timestamp: Timestamp,
    request_id: String,
}

impl Meta {
    fn new() -> Self {
        Self {
            version: "1.0.0",
            timestamp: time::now(),
            request_id: uuid::Uuid::new_v4().to_string(),
        }
    }
}

/// A successful reply.
#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Data<T> {
    success: bool,
    data: T,
    meta: Meta,
}

fn refuse(error: ApiError) -> Response {
    (error.status, Json(json!({ "success": false, "error": error, "meta": Meta::new() })))
        .into_response()
}

struct Refused(ApiError);

impl From<ApiError> for Refused {
    fn from(error: ApiError) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        self.0.reply_with(refuse)
    }
}

type Reply = Result<Response, Refused>;
type Here = State<Arc<Relay>>;
type Body<T> = ApiResult<JsonBody<T>>;
type Query = ApiResult<QueryArgs<CallQuery>>;
type Path<T> = ApiResult<PathArgs<T>>;

fn reply(status: StatusCode, data: impl Serialize) -> Reply {
    Ok((status, Json(Data { success: true, data, meta: Meta::new() })).into_response())
}

fn ok(data: impl Serialize) -> Reply {
    reply(StatusCode::OK, data)
}

/// An id that is no UUID names nothing.
fn ids<T>(path: Path<T>) -> ApiResult<T> {
    path.map(|path| path.0).map_err(|error| ApiError::not_found(error.message))
}

/// Reads a body of text fields, and reports each that has another type under its own name.
fn texts<T: DeserializeOwned>(
    body: Body<Map<String, Value>>,
    names: &[&'static str],
    nullable: bool,
) -> ApiResult<T> {
    let (JsonBody(body), mut fields) = (body?, Fields::default());
    for name in names {
        if body
            .get(*name)
            .is_some_and(|value| !(value.is_string() || (nullable && value.is_null())))
        {
            fields.fault(name, "must be a string");
        }
    }
    fields.finish()?;
    serde_json::from_value(body.into()).map_err(ApiError::bad_request)
}

/// A user's laptops taken together, and then one by one.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Overview<'a> {
    /// The best of the laptops'.
    status: BridgeStatus,
    #[schemars(with = "Option<String>")]
    last_seen: Timestamp,
    client_version: Option<&'a str>,
    #[serde(rename = "clientOS")]
    client_os: Option<&'a str>,
    /// Counts the laptops that have that status, as `servers` does.
    tool_count: usize,
    servers: Vec<&'a Server>,
    laptops: &'a [Laptop],
}

async fn status(State(relay): Here, caller: Caller) -> Reply {
    let laptops = relay.laptops(&caller).await?;
    let best =
        laptops.iter().min_by_key(|laptop| (laptop.status, std::cmp::Reverse(laptop.last_seen)));
    let Some(best) = best else {
        return ok(
            json!({ "status": BridgeStatus::NeverConnected, "tools": [], "lastSeen": null }),
        );
    };
    let alike = laptops.iter().filter(|laptop| laptop.status == best.status);
    ok(Overview {
        status: best.status,
        last_seen: best.last_seen,
        client_version: best.client_version.as_deref(),
        client_os: best.client_os.as_deref(),
        tool_count: alike.clone().map(|laptop| laptop.tool_count).sum(),
        servers: alike.flat_map(|laptop| &laptop.servers).collect(),
        laptops: &laptops,
    })
}

async fn forget(State(relay): Here, caller: Caller, path: Path<BridgeId>) -> Reply {
    relay.forget_laptop(&caller, ids(path)?).await?;
    ok(json!({ "deleted": true }))
}

async fn own_calls(State(relay): Here, caller: Caller, query: Query) -> Reply {
    ok(relay.calls(&caller, None, query?.0).await?)
}

async fn collection_calls(
    State(relay): Here,
    caller: Caller,
    path: Path<CollectionId>,
    query: Query,
) -> Reply {
    ok(relay.calls(&caller, Some(ids(path)?), query?.0).await?)
}

async fn get_preferences(State(relay): Here, caller: Caller) -> Reply {
    ok(relay.preferences(&caller).await?)
}

async fn change_preferences(
    State(relay): Here,
    caller: Caller,
    body: Body<PreferencesChange>,
) -> Reply {
    ok(relay.change_preferences(&caller, body?.0).await?)
}

async fn test_alert(State(relay): Here, caller: Caller) -> Reply {
    relay.test_alert(&caller).await?;
    ok(json!({ "delivered": true }))
}

async fn list(State(relay): Here, caller: Caller) -> Reply {
    ok(relay.collections(&caller).await?)
}

async fn create(State(relay): Here, caller: Caller, body: Body<NewCollection>) -> Reply {
    reply(StatusCode::CREATED, relay.create_collection(&caller, body?.0).await?)
}

async fn show(State(relay): Here, caller: Caller, path: Path<CollectionId>) -> Reply {
    ok(relay.collection(&caller, ids(path)?).await?)
}

async fn change(
    State(relay): Here,
    caller: Caller,
    path: Path<CollectionId>,
    body: Body<CollectionChange>,
) -> Reply {
    ok(relay.change_collection(&caller, ids(path)?, body?.0).await?)
}

async fn delete(State(relay): Here, caller: Caller, path: Path<CollectionId>) -> Reply {
    relay.delete_collection(&caller, ids(path)?).await?;
    ok(json!({ "deleted": true }))
}

async fn set_share<const SHARED: bool>(
    State(relay): Here,
    caller: Caller,
    path: Path<(CollectionId, String)>,
) -> Reply {
    let (id, user) = ids(path)?;
    ok(relay.share(&caller, id, &user, SHARED).await?)
}

async fn entries(State(relay): Here, caller: Caller, path: Path<CollectionId>) -> Reply {
    ok(relay.entries(&caller, ids(path)?).await?)
}

async fn add_entry(
    State(relay): Here,
    caller: Caller,
    path: Path<CollectionId>,
    body: Body<Map<String, Value>>,
) -> Reply {
    let id = ids(path)?;
    // Whose collection it is comes before what the body holds.
    relay.changeable(&caller, id).await?;
    let new = texts(body, &["serverId", "toolName", "bridgeId", "displayName", "note"], false)?;
    reply(StatusCode::CREATED, relay.add_entry(&caller, id, new).await?)
}

async fn change_entry(
    State(relay): Here,
    caller: Caller,
    path: Path<(CollectionId, EntryId)>,
    body: Body<Map<String, Value>>,
) -> Reply {
    let (id, entry) = ids(path)?;
    relay.changeable_entry(&caller, id, entry).await?;
    ok(relay.change_entry(&caller, id, entry, texts(body, &["displayName", "note"], true)?).await?)
}

async fn remove_entry(
    State(relay): Here,
    caller: Caller,
    path: Path<(CollectionId, EntryId)>,
) -> Reply {
    let (id, entry) = ids(path)?;
    let Entry { server_id, tool_name, .. } = relay.remove_entry(&caller, id, entry).await?;
    ok(json!({ "deleted": true, "serverId": server_id, "toolName": tool_name }))
}
