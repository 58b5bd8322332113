//! `/api/bridge`: long polling, plain polling, and the way in for a WebSocket.

use std::sync::Arc;
use std::time::Duration;

use autopilot_bridge::wire::{
    self, BridgeId, CallError, CallId, CallResult, Connection, Failure, LinkQuery, Raw,
    Registration, Reply, Uplink, Welcome,
};
use axum::extract::{Extension, State};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::request::Parts;
use http::{Method, StatusCode, header};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Relay;
use super::hub::LaptopKey;
use super::link::{Batch, Link, Transport, reconnect};
use super::registration::Refusal;
use super::replicas::{Answer, Request};
use super::socket::Handshake;
use crate::web::Cut;
use crate::{Access, ApiError, ApiResult, Caller, QueryArgs, Route, Scope};

/// How long a plain client's poll is held. It expects a quick reply, and pauses after each.
const PLAIN_HOLD: Duration = Duration::from_secs(3);

/// One HTTP request of a polling laptop.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Visit {
    laptop: LaptopKey,
    connection: Option<Connection>,
    purpose: Purpose,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum Purpose {
    Post,
    Poll { received: Option<u64> },
    Leave,
}

impl Visit {
    fn new(caller: &Caller, connection: Option<Connection>, purpose: Purpose) -> Self {
        // A plain client has no identity but its key.
        let id = connection.map_or_else(
            || BridgeId::derive(caller.token_id().to_string().as_bytes()),
            |connection| connection.bridge_id,
        );
        Self { laptop: LaptopKey { owner: caller.user_id(), id }, connection, purpose }
    }
}

pub(super) fn routes(relay: &Relay) -> Vec<Route<Arc<Relay>>> {
    let access = Access::Scope(Scope::BridgeConnect);
    let routes = [
        Route::get(wire::PATH, access, get).summary("Poll for calls, or open a WebSocket"),
        Route::post(wire::PATH, access, post)
            .summary("Register a laptop's tools, or send results, progress and heartbeats")
            .body_limit(relay.settings().max_frame_bytes())
            .takes_cut_body(),
        Route::delete(wire::PATH, access, delete).summary("Disconnect a laptop"),
    ];
    routes.map(|route| route.errors(refuse)).into()
}

fn refuse(error: ApiError) -> Response {
    Answer::from(Refusal::from(error)).into_response()
}

impl From<Refusal> for Answer {
    fn from(refusal: Refusal) -> Self {
        Self::json(refusal.status, &refusal.close)
    }
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        (self.status, [(header::CONTENT_TYPE, "application/json")], self.body).into_response()
    }
}

type Query = ApiResult<QueryArgs<LinkQuery>>;

async fn get(
    State(relay): State<Arc<Relay>>,
    caller: Caller,
    query: Query,
    mut head: Parts,
) -> Result<Response, Answer> {
    let QueryArgs(query) = query.map_err(Refusal::from)?;
    let refusal = |status, why: &str| Refusal { status, close: reconnect(why) }.into();
    match (Handshake::of(&mut head), query.connection()) {
        (Some(handshake), Some(connection)) => Ok(handshake.accept(relay, caller, connection)),
        (Some(_), None) => Err(refusal(
            StatusCode::BAD_REQUEST,
            "a WebSocket needs `bridgeId`, `instance` and `epoch`",
        )),
        (None, _) if query.upgrade == Some(true) => Err(refusal(
            StatusCode::UPGRADE_REQUIRED,
            "the WebSocket upgrade didn't reach the tower",
        )),
        // Its reply has no body, so the calls in it would be lost.
        (None, _) if head.method == Method::HEAD => Ok(().into_response()),
        (None, connection) => {
            let visit = Visit::new(&caller, connection, Purpose::Poll { received: query.received });
            tokio::select! {
                biased;
                () = caller.ended() => Err(Refusal::revoked().into()),
                answer = relay.visit(visit, Bytes::new(), None) => Ok(answer.into_response()),
            }
        }
    }
}

async fn post(
    State(relay): State<Arc<Relay>>,
    caller: Caller,
    query: Query,
    cut: Option<Extension<Cut>>,
    body: Bytes,
) -> Result<Answer, Answer> {
    let QueryArgs(query) = query.map_err(Refusal::from)?;
    if let Some(Extension(cut)) = cut {
        // Our own bridge tells the caller itself. A plain one ignores the refusal.
        if let (None, Some(call_id)) = (query.connection(), call_id_in(&body)) {
            let error = CallError::new(Failure::TooLarge, relay.result_too_large());
            let message = Uplink::ToolResult(CallResult { call_id, outcome: Err(error) });
            let visit = Visit::new(&caller, None, Purpose::Post);
            relay.visit(visit, message.encode().into(), Some(message)).await;
        }
        return Err(Refusal::from(ApiError::from(cut)).into());
    }
    let message = parse(&body)?;
    let connection = match &message {
        Uplink::Hello => return Ok(relay.welcome(&caller)),
        Uplink::Register(registration) => registration.connection,
        _ => query.connection(),
    };
    Ok(relay.visit(Visit::new(&caller, connection, Purpose::Post), body, Some(message)).await)
}

async fn delete(
    State(relay): State<Arc<Relay>>,
    caller: Caller,
    query: Query,
) -> Result<Answer, Answer> {
    let QueryArgs(query) = query.map_err(Refusal::from)?;
    let visit = Visit::new(&caller, query.connection(), Purpose::Leave);
    Ok(relay.visit(visit, Bytes::new(), None).await)
}

fn parse(body: &[u8]) -> Result<Uplink, Refusal> {
    serde_json::from_slice(body).map_err(|error| {
        let text = error.to_string();
        // The plain protocol fixes this one text, to which serde adds a position.
        let text = if text.starts_with("Invalid type") { "Invalid type" } else { &text };
        ApiError::bad_request(autopilot_core::text::shorten(text, 300)).into()
    })
}

/// The call that a result answers, read from the start of its message.
fn call_id_in(start: &[u8]) -> Option<CallId> {
    const KEY: &[u8] = br#""callId""#;
    let after_key = &start[memchr::memmem::find(start, KEY)? + KEY.len()..];
    let value = after_key.trim_ascii_start().strip_prefix(b":")?;
    serde_json::Deserializer::from_slice(value).into_iter().next()?.ok()
}

fn done(message: Option<String>) -> Answer {
    Answer::json(StatusCode::OK, &Reply { success: true, message, welcome: None })
}

impl Relay {
    fn welcome(&self, caller: &Caller) -> Answer {
        let welcome = Welcome {
            protocol: wire::PROTOCOL,
            user: caller.name().to_string(),
            heartbeat_ms: self.settings().heartbeat_ms.get().into(),
            max_message_bytes: self.settings().max_message_bytes.get(),
        };
        Answer::json(
            StatusCode::OK,
            &Reply { success: true, message: None, welcome: Some(welcome) },
        )
    }

    /// Has the laptop's home answer. If it has none that can, this replica does.
    async fn visit(&self, visit: Visit, body: Bytes, message: Option<Uplink>) -> Answer {
        if self.links.open(visit.laptop).is_none()
            && let Some(replicas) = &self.replicas
            && let Ok(answer) = replicas.ask(visit.laptop, Request::Visit(visit), body, None).await
            && answer.status != StatusCode::MISDIRECTED_REQUEST
        {
            return answer;
        }
        self.visit_here(visit, message).await.unwrap_or_else(Answer::from)
    }

    pub(super) async fn visit_from_replica(&self, visit: Visit, body: &[u8]) -> Answer {
        let message = parse(body).ok();
        let is_home = self.links.get(visit.laptop).is_some_and(|link| {
            let is_newcomer = !link.is_open() || link.connection() != visit.connection;
            !(self.is_stopping() && is_newcomer)
        });
        if !is_home {
            return Answer { status: StatusCode::MISDIRECTED_REQUEST, body: Bytes::new() };
        }
        self.visit_here(visit, message).await.unwrap_or_else(Answer::from)
    }

    async fn visit_here(&self, visit: Visit, message: Option<Uplink>) -> Result<Answer, Refusal> {
        let messages = match (visit.purpose, message) {
            (Purpose::Poll { received }, _) => return self.poll(visit, received).await,
            (Purpose::Leave, _) => {
                self.leave(visit.laptop, visit.connection).await?;
                Vec::new()
            }
            (Purpose::Post, Some(Uplink::Batch { messages })) => messages,
            (Purpose::Post, message) => Vec::from_iter(message),
        };
        let mut registered = None;
        for message in messages {
            if let Uplink::Register(registration) = message {
                if registration.connection != visit.connection {
                    return Err(reconnect("the registration is for another connection").into());
                }
                registered = Some(format!("Registered {} tools", registration.tools.len()));
                self.register(visit.laptop, *registration, Transport::Polling).await?;
                continue;
            }
            let Some(link) = self.link_of(visit, None).await? else { continue };
            match message {
                Uplink::ToolResult(result) if visit.connection.is_none() => {
                    link.finish(CallResult { outcome: result.outcome.map(with_content), ..result });
                }
                Uplink::ToolResult(result) => link.finish(result),
                Uplink::Progress(step) => link.progress(&step.call_id, &step.params),
                _ => {}
            }
        }
        Ok(done(registered))
    }

    /// The link that a request belongs to. A plain laptop that has said goodbye has none.
    async fn link_of(
        &self,
        visit: Visit,
        received: Option<u64>,
    ) -> Result<Option<Arc<Link>>, Refusal> {
        let link = match (visit.connection, self.links.get(visit.laptop)) {
            (None, Some(link)) if link.is_open() => link,
            // It registers once in its life, so the database must do for it after a restart or a sleep.
            (None, _) => match self.has_left(visit.laptop).await? {
                Some(false) if self.is_stopping() => return Ok(None),
                Some(false) => {
                    self.connect(visit.laptop, &Registration::default(), Transport::Polling)?
                }
                Some(true) => return Ok(None),
                None => return Err(reconnect("this key has no bridge yet: register first").into()),
            },
            (Some(_), Some(link)) => link,
            (Some(_), None) => {
                return Err(reconnect("the tower doesn't know this connection").into());
            }
        };
        // A bridge that stops cuts its poll first, and its last results still count.
        let is_last_word =
            matches!(visit.purpose, Purpose::Post) && link.connection() == visit.connection;
        match link.touch(visit.connection, received) {
            Err(close) if !is_last_word => Err(close.into()),
            _ => Ok(Some(link)),
        }
    }

    async fn poll(&self, visit: Visit, received: Option<u64>) -> Result<Answer, Refusal> {
        let Some(link) = self.link_of(visit, received).await? else {
            return Ok(polled(Batch::default()));
        };
        let (settings, is_plain) = (self.settings(), visit.connection.is_none());
        let hold =
            if is_plain { PLAIN_HOLD.min(settings.heartbeat()) } else { settings.heartbeat() };
        let mut held = HeldPoll { relay: self, link: &link, visit, is_watched: !is_plain };
        let next = link.next(visit.connection, settings.max_message_bytes.get());
        let batch = tokio::time::timeout(hold, next).await;
        held.is_watched = false;
        match batch {
            Ok(Ok(batch)) => Ok(polled(batch)),
            Ok(Err(close)) if !is_plain => Err(close.into()),
            _ => Ok(polled(Batch::default())),
        }
    }
}

/// A poll whose laptop hangs up is a lost connection, as a socket that closes is.
struct HeldPoll<'a> {
    relay: &'a Relay,
    link: &'a Link,
    visit: Visit,
    is_watched: bool,
}

impl Drop for HeldPoll<'_> {
    fn drop(&mut self) {
        if self.is_watched {
            let close = reconnect("a poll was cut");
            self.relay.disconnect(self.visit.laptop, self.link, self.visit.connection, close);
        }
    }
}

/// A [`wire::Polled`], put together from calls that are encoded already.
fn polled(Batch { calls, cancels, .. }: Batch) -> Answer {
    let mut body = Vec::with_capacity(calls.iter().map(|call| call.len() + 1).sum::<usize>() + 64);
    body.extend_from_slice(br#"{"success":true,"calls":["#);
    for (index, call) in calls.iter().enumerate() {
        body.extend((index > 0).then_some(b','));
        body.extend_from_slice(call);
    }
    body.push(b']');
    if !cancels.is_empty() {
        body.extend(format!(r#","cancels":{}"#, json!(cancels)).bytes());
    }
    body.push(b'}');
    Answer { status: StatusCode::OK, body: body.into() }
}

/// A plain laptop may answer with any JSON, which then becomes one text block.
fn with_content(result: Raw) -> Raw {
    #[derive(Deserialize)]
    struct Shape {
        content: Option<serde::de::IgnoredAny>,
    }

    let has_content = result.get().starts_with('{')
        && serde_json::from_str(result.get()).is_ok_and(|shape: Shape| shape.content.is_some());
    if has_content {
        return result;
    }
    let wrapped = json!({ "content": [{ "type": "text", "text": result.get() }] });
    serde_json::value::to_raw_value(&wrapped).expect("a value is JSON")
}
