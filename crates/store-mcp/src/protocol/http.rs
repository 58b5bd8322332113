//! Streamable HTTP, with nothing kept between requests.
//!
//! A client that makes a handshake gets a session id, but only so that its cancellations can be told
//! from those of others. Any id works on any replica, for ever.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures::future::ready;
use futures::{FutureExt, Stream, StreamExt, stream};
use http::header::{ACCEPT, ALLOW, CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Empty, Full, StreamBody};
use hyper::body::Frame;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::task::unconstrained;

use super::dispatch::{self, Request, Transport};
use super::message::{self, META_SUBSCRIPTION, Malformed, Message};
use super::peer::Outlet;
use super::{CallKey, RpcError, ToolServer, headers};

pub(crate) const SESSION: &str = "mcp-session-id";
pub(crate) const REVISION: &str = "mcp-protocol-version";
pub(crate) const METHOD: &str = "mcp-method";
pub(crate) const NAME: &str = "mcp-name";
pub(crate) const EVENT_STREAM: &str = "text/event-stream";

/// Clients and proxies give up on a response that is silent for a minute.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// How many bytes of progress may wait for a slow reader. More is dropped, since later progress replaces it.
const PROGRESS_BACKLOG: usize = 1024 * 1024;

/// A batch holds every reply until its last is ready, and takes no more once it holds this much.
const BATCH_REPLY_BYTES: usize = 32 * 1024 * 1024;

/// How many of a batch's requests run together, since each may take megabytes while it does.
const BATCH_AT_ONCE: usize = 8;

const LIST_CHANGED: &str = "notifications/tools/list_changed";

/// A response's body.
pub type Body = UnsyncBoxBody<Bytes, Infallible>;

/// Answers one HTTP request. Checking the caller, `Host`, `Origin` and the body's size comes before this.
pub async fn serve(server: Arc<dyn ToolServer>, request: http::Request<Bytes>) -> Response<Body> {
    let (head, body) = request.into_parts();
    if head.method == Method::POST {
        return post(server, &head.headers, body).await;
    }
    match server.changes() {
        Some(changes) if head.method == Method::GET => {
            events(changes.map(|()| message::notification(LIST_CHANGED, &json!({}))))
        }
        changes => {
            let mut response = empty(StatusCode::METHOD_NOT_ALLOWED);
            let allowed = if changes.is_some() { "GET, POST" } else { "POST" };
            response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
            response
        }
    }
}

async fn post(server: Arc<dyn ToolServer>, headers: &HeaderMap, body: Bytes) -> Response<Body> {
    let refuse = |malformed: Malformed| json(StatusCode::BAD_REQUEST, malformed.reply());
    if let Some(batch) = Message::parse_batch(&body) {
        return match batch {
            Ok(messages) => post_batch(&*server, headers, messages).await,
            Err(malformed) => refuse(malformed),
        };
    }
    let message = Message::parse(&body);
    drop(body);
    match message {
        Err(malformed) => refuse(malformed),
        Ok(message) => match admit(&*server, headers, message).await {
            Ok(Some(request)) => respond(server, headers, request).await,
            Ok(None) => empty(StatusCode::ACCEPTED),
            Err(Refusal { reply, retry_after: None }) => json(StatusCode::BAD_REQUEST, reply),
            Err(Refusal { reply, retry_after: Some(seconds) }) => {
                let mut response = json(StatusCode::TOO_MANY_REQUESTS, reply);
                response.headers_mut().insert(RETRY_AFTER, seconds.into());
                response
            }
        },
    }
}

async fn post_batch(
    server: &dyn ToolServer,
    headers: &HeaderMap,
    messages: Vec<Result<Message, Malformed>>,
) -> Response<Body> {
    let held = &AtomicUsize::new(0);
    let replies = stream::iter(messages).map(|message| async move {
        let request = match message {
            Ok(message) => admit(server, headers, message)
                .await
                .map_err(|refusal| refusal.reply)
                .transpose()?,
            Err(malformed) => Err(malformed.reply()),
        };
        Some(match request {
            Ok(request) => {
                let transport = transport(headers, &request, None);
                let id = request.id.clone();
                let (_, reply) = answer(server, request, transport).await;
                if held.fetch_add(reply.len(), Relaxed) <= BATCH_REPLY_BYTES {
                    return Some(reply);
                }
                let reason = format!(
                    "the request ran, but its reply is dropped, since the batch's replies are over {} MiB: batch fewer requests",
                    BATCH_REPLY_BYTES >> 20
                );
                message::failure(Some(&id), &RpcError::new(RpcError::INTERNAL, reason))
            }
            Err(refusal) => refusal,
        })
    });
    let replies: Vec<_> = replies.buffered(BATCH_AT_ONCE).filter_map(ready).collect().await;
    if replies.is_empty() {
        empty(StatusCode::ACCEPTED)
    } else {
        json(StatusCode::OK, format!("[{}]", replies.join(",")))
    }
}

struct Refusal {
    reply: String,
    /// In seconds, if the cause is the rate limit.
    retry_after: Option<u64>,
}

/// The request that a message holds, if it wants a response.
async fn admit(
    server: &dyn ToolServer,
    headers: &HeaderMap,
    message: Message,
) -> Result<Option<Request>, Refusal> {
    let Message { id, method, params, .. } = message;
    let Some(method) = method else { return Ok(None) };
    let Some(id) = id else {
        if method == "notifications/cancelled"
            && let Some(key) = params.request_id.and_then(|id| call_key(headers, &id))
        {
            server.cancel(&key).await;
        }
        return Ok(None);
    };
    let refuse =
        |error, retry_after| Refusal { reply: message::failure(Some(&id), &error), retry_after };
    let stateless =
        headers::check(server, headers, &method, &params).map_err(|error| refuse(error, None))?;
    if method == "tools/call"
        && let Err(wait) = server.admit().await
    {
        let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
        let reason =
            format!("rate limit reached, and the call was not run: try again in {seconds} s");
        return Err(refuse(RpcError::new(RpcError::RATE_LIMITED, reason), Some(seconds)));
    }
    Ok(Some(Request { id, method, params, stateless }))
}

fn call_key(headers: &HeaderMap, id: &RawValue) -> Option<CallKey> {
    headers::text(headers, SESSION).map(|session| CallKey([session, " ", id.get()].concat()))
}

fn transport(headers: &HeaderMap, request: &Request, outlet: Option<Outlet>) -> Transport {
    Transport {
        outlet,
        key: call_key(headers, &request.id),
        notifies: true,
        ..Transport::default()
    }
}

async fn answer(
    server: &dyn ToolServer,
    request: Request,
    transport: Transport,
) -> (StatusCode, String) {
    let (id, stateless) = (request.id.clone(), request.stateless);
    match dispatch::answer(server, request, transport).await {
        Ok(reply) => (StatusCode::OK, reply),
        Err(error) => {
            let status = match error.code {
                RpcError::METHOD_NOT_FOUND if stateless => StatusCode::NOT_FOUND,
                RpcError::MISSING_CAPABILITY if stateless => StatusCode::BAD_REQUEST,
                _ => StatusCode::OK,
            };
            (status, message::failure(Some(&id), &error))
        }
    }
}

async fn respond(
    server: Arc<dyn ToolServer>,
    headers: &HeaderMap,
    request: Request,
) -> Response<Body> {
    if request.stateless
        && request.method == "subscriptions/listen"
        && let Some(changes) = server.changes()
    {
        return subscribe(request, changes);
    }
    let takes_events = || {
        headers
            .get_all(ACCEPT)
            .iter()
            .any(|accepted| accepted.to_str().is_ok_and(|types| types.contains(EVENT_STREAM)))
    };
    if request.method == "tools/call" && takes_events() {
        return call(server, headers, request).await;
    }
    let starts_session = request.method == "initialize" && !request.stateless;
    let transport = transport(headers, &request, None);
    let (status, reply) = answer(&*server, request, transport).await;
    let mut response = json(status, reply);
    if starts_session && let Ok(session) = uuid::Uuid::new_v4().simple().to_string().try_into() {
        response.headers_mut().insert(SESSION, session);
    }
    response
}

/// The way from a running call to its reply.
fn progress_queue() -> (Outlet, impl Stream<Item = String> + Unpin) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let backlog = Arc::new(AtomicUsize::new(0));
    let added = Arc::clone(&backlog);
    let outlet: Outlet = Arc::new(move |notice| {
        if added.load(Relaxed) < PROGRESS_BACKLOG {
            added.fetch_add(notice.len(), Relaxed);
            drop(sender.send(notice));
        }
    });
    let notices = stream::poll_fn(move |context| receiver.poll_recv(context));
    (
        outlet,
        notices.inspect(move |notice| {
            backlog.fetch_sub(notice.len(), Relaxed);
        }),
    )
}

/// Answers in plain JSON, unless the call reports progress or takes long: then it turns to events.
async fn call(
    server: Arc<dyn ToolServer>,
    headers: &HeaderMap,
    request: Request,
) -> Response<Body> {
    let (outlet, mut progress) = if request.params.meta.contains_key("progressToken") {
        let (outlet, notices) = progress_queue();
        (Some(outlet), notices.left_stream().peekable())
    } else {
        (None, stream::empty().right_stream().peekable())
    };
    let transport = transport(headers, &request, outlet);
    let mut running = async move { answer(&*server, request, transport).await }.boxed();
    let finished = tokio::select! {
        biased;
        finished = &mut running => Some(finished),
        Some(_) = Pin::new(&mut progress).peek() => None,
        () = tokio::time::sleep(KEEP_ALIVE) => None,
    };
    if let Some((status, reply)) = finished {
        if unconstrained(Pin::new(&mut progress).peek()).now_or_never().flatten().is_none() {
            return json(status, reply);
        }
        running = ready((status, reply)).boxed();
    }
    let messages = stream::unfold(Some((progress, running)), |state| async move {
        let (mut progress, mut running) = state?;
        tokio::select! {
            biased;
            Some(notice) = progress.next() => Some((vec![notice], Some((progress, running)))),
            (_, reply) = &mut running => {
                // The call's last step may have reported progress, which must come before its result.
                let late = std::iter::from_fn(|| unconstrained(progress.next()).now_or_never().flatten());
                Some((late.chain([reply]).collect(), None))
            }
        }
    });
    events(messages.flat_map(stream::iter))
}

/// How a stateless client listens for changes.
fn subscribe(request: Request, changes: impl Stream<Item = ()> + Send + 'static) -> Response<Body> {
    let wanted =
        request.params.notifications.is_some_and(|kinds| kinds["toolsListChanged"] == true);
    let meta = json!({ META_SUBSCRIPTION: request.id });
    let granted = if wanted { json!({ "toolsListChanged": true }) } else { json!({}) };
    let first = message::notification(
        "notifications/subscriptions/acknowledged",
        &json!({ "_meta": meta, "notifications": granted }),
    );
    let notice = message::notification(LIST_CHANGED, &json!({ "_meta": meta }));
    let last = message::success(
        &request.id,
        &[&json!({ "resultType": "complete", "_meta": meta }).to_string()],
    );
    let notices = changes.filter_map(move |()| ready(wanted.then(|| notice.clone())));
    events(stream::iter([first]).chain(notices).chain(stream::iter([last])))
}

fn empty(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Empty::new().boxed_unsync());
    *response.status_mut() = status;
    response
}

fn json(status: StatusCode, body: String) -> Response<Body> {
    let mut response = Response::new(Full::from(body).boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn events(messages: impl Stream<Item = String> + Send + 'static) -> Response<Body> {
    const COMMENT: Bytes = Bytes::from_static(b":\n\n");
    let chunks = stream::unfold(messages.boxed(), |mut messages| async move {
        let chunk = match tokio::time::timeout(KEEP_ALIVE, messages.next()).await {
            Ok(message) => {
                ["event: message\ndata: ", &message::one_line(message?), "\n\n"].concat().into()
            }
            Err(_) => COMMENT,
        };
        Some((chunk, messages))
    });
    // Some proxies hold back the headers until the body starts.
    let frames = stream::iter([COMMENT]).chain(chunks).map(|chunk| Ok(Frame::data(chunk)));
    let mut response = Response::new(StreamBody::new(frames).boxed_unsync());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(EVENT_STREAM));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
