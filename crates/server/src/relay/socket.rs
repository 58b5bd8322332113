//! A laptop's connection over a WebSocket.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use autopilot_bridge::wire::{self, Close, CloseCode, Connection, Downlink, Uplink};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{Sink, SinkExt, Stream, StreamExt};
use http::request::Parts;
use http::{StatusCode, header};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_util::io::InspectReader;

use super::Relay;
use super::hub::LaptopKey;
use super::link::{Batch, Link, Transport, reconnect};
use super::registration::Refusal;
use crate::Caller;

/// Every idle laptop costs this much, and a large message takes one read for each of it.
const READ_BUFFER_BYTES: usize = 16 * 1024;

/// How long the last frames may take to leave.
const FAREWELL: Duration = Duration::from_secs(1);

trait Frames: Stream<Item = Result<Message, Error>> + Unpin {}
impl<T: Stream<Item = Result<Message, Error>> + Unpin> Frames for T {}

trait Outlet: Sink<Message, Error = Error> + Unpin {}
impl<T: Sink<Message, Error = Error> + Unpin> Outlet for T {}

/// Why a socket is over.
enum End {
    /// The laptop said goodbye.
    Goodbye,
    /// The tower says so, or the connection broke.
    Closed(Close),
}

impl From<Close> for End {
    fn from(close: Close) -> Self {
        Self::Closed(close)
    }
}

fn broken(error: impl std::fmt::Display) -> Close {
    reconnect(&format!("the connection broke: {error}"))
}

/// A request for a WebSocket. axum's own would hide the bytes, which show that a laptop is alive.
pub(super) struct Handshake {
    accept: String,
    upgrade: OnUpgrade,
}

impl Handshake {
    pub(super) fn of(head: &mut Parts) -> Option<Self> {
        head.headers
            .get(header::UPGRADE)
            .filter(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"))?;
        let accept = derive_accept_key(head.headers.get(header::SEC_WEBSOCKET_KEY)?.as_bytes());
        Some(Self { accept, upgrade: head.extensions.remove()? })
    }

    pub(super) fn accept(
        self,
        relay: Arc<Relay>,
        caller: Caller,
        connection: Connection,
    ) -> Response {
        let Self { accept, upgrade } = self;
        let laptop = LaptopKey { owner: caller.user_id(), id: connection.bridge_id };
        relay.tower.clone().spawn(async move {
            match upgrade.await {
                Ok(stream) => {
                    Socket { relay, laptop, connection, link: OnceLock::new() }
                        .run(caller, stream)
                        .await
                }
                Err(error) => tracing::debug!(%error, "a WebSocket didn't open"),
            }
        });
        let headers = [
            (header::CONNECTION, "upgrade"),
            (header::UPGRADE, "websocket"),
            (header::SEC_WEBSOCKET_ACCEPT, &accept),
        ];
        (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
    }
}

struct Socket {
    relay: Arc<Relay>,
    laptop: LaptopKey,
    connection: Connection,
    /// Set by the first registration.
    link: OnceLock<Arc<Link>>,
}

impl Socket {
    async fn run(&self, caller: Caller, stream: Upgraded) {
        // On a slow link, one large result can take longer to arrive than a laptop may be silent.
        let stream = InspectReader::new(TokioIo::new(stream), |_| {
            drop(self.link.get().map(|link| link.touch(Some(self.connection), None)));
        });
        let limit = Some(self.relay.settings().max_frame_bytes());
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .max_message_size(limit)
            .max_frame_size(limit);
        let (mut outlet, mut frames) =
            WebSocketStream::from_raw_socket(stream, Role::Server, Some(config)).await.split();
        let talk = async {
            let link = self.open(&mut frames).await?;
            // Each direction moves while the other is blocked, or two large messages would deadlock.
            tokio::select! {
                biased;
                end = self.write(link, &mut outlet) => end,
                end = self.read(link, &mut frames) => end,
            }
        };
        let end = tokio::select! {
            biased;
            Err(end) = talk => end,
            () = caller.ended() => End::Closed(Refusal::revoked().close),
        };
        Box::pin(self.settle(&end)).await;
        let farewell = async {
            if let End::Closed(close) = end {
                send(&mut outlet, Downlink::Close(close).encode().into()).await?;
            }
            outlet.close().await.map_err(broken)?;
            // Closing with bytes unread would reset the connection, and might lose the last frames.
            while let Some(Ok(_)) = frames.next().await {}
            Ok::<_, Close>(())
        };
        // The laptop may be gone, and finds out by itself if it isn't.
        drop(timeout(FAREWELL, farewell).await);
    }

    async fn settle(&self, end: &End) {
        let Some(link) = self.link.get() else { return };
        match end {
            End::Goodbye => {
                if let Err(error) = self.relay.leave(self.laptop, Some(self.connection)).await {
                    tracing::warn!(%error, "can't note that a laptop has left");
                }
            }
            End::Closed(close) => {
                tracing::debug!(laptop = %self.laptop.id, cause = close.error, "a socket ended");
                self.relay.disconnect(self.laptop, link, Some(self.connection), close.clone());
                if close.code == CloseCode::Unauthorized && !link.is_open() {
                    link.abandon();
                }
            }
        }
    }

    async fn open(&self, frames: &mut impl Frames) -> Result<&Link, End> {
        let first = timeout(self.relay.settings().silence(false), receive(frames));
        match self.relay.tower.stopping().run_until_cancelled(first).await {
            Some(Ok(first)) => self.register(first?).await,
            Some(Err(_)) => Err(reconnect("no registration came").into()),
            None => Err(reconnect("the tower is stopping").into()),
        }
    }

    async fn register(&self, message: Uplink) -> Result<&Link, End> {
        match message {
            Uplink::Register(registration) if registration.connection == Some(self.connection) => {
                // Boxed, so that an idle socket doesn't carry the room for it.
                let registered =
                    Box::pin(self.relay.register(self.laptop, *registration, Transport::Socket));
                let link = registered.await.map_err(|refusal| refusal.close)?;
                Ok(self.link.get_or_init(|| link))
            }
            _ => {
                Err(reconnect("a socket takes a registration for its own connection first").into())
            }
        }
    }

    async fn read(&self, link: &Link, frames: &mut impl Frames) -> Result<(), End> {
        loop {
            match receive(frames).await? {
                Uplink::ToolResult(result) => link.finish(result),
                Uplink::Progress(step) => link.progress(&step.call_id, &step.params),
                Uplink::Heartbeat { seq } => link.echo(self.connection, seq),
                update @ Uplink::Register(_) => self.register(update).await.map(drop)?,
                Uplink::Hello | Uplink::Batch { .. } => {
                    return Err(reconnect("`hello` and `batch` go by POST").into());
                }
            }
        }
    }

    async fn write(&self, link: &Link, outlet: &mut impl Outlet) -> Result<(), End> {
        let (connection, max_bytes) =
            (Some(self.connection), self.relay.settings().max_frame_bytes());
        loop {
            let Batch { calls, cancels, echoes } = link.next(connection, max_bytes).await?;
            let notices = (cancels.into_iter().map(|call_id| Downlink::Cancel { call_id }))
                .chain(echoes.into_iter().map(|seq| Downlink::Heartbeat { seq }))
                .map(|notice| notice.encode().into());
            let sent = async {
                for frame in calls.into_iter().chain(notices) {
                    send(outlet, frame).await?;
                }
                outlet.flush().await.map_err(broken)
            };
            tokio::select! {
                biased;
                sent = sent => sent?,
                close = link.ended(connection) => return Err(close.into()),
            }
        }
    }
}

async fn send(outlet: &mut impl Outlet, json: Bytes) -> Result<(), Close> {
    wire::feed(outlet, json).await.map_err(broken)
}

async fn receive(frames: &mut impl Frames) -> Result<Uplink, End> {
    loop {
        match frames.next().await.ok_or_else(|| broken("it closed"))?.map_err(broken)? {
            Message::Text(text) => return Ok(serde_json::from_str(&text).map_err(broken)?),
            Message::Close(_) => return Err(End::Goodbye),
            Message::Binary(_) => return Err(broken("messages go in text frames").into()),
            Message::Ping(_) | Message::Pong(_) | Message::Frame(_) => {}
        }
    }
}
