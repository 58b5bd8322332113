//! A laptop's connection over a WebSocket.

use std::sync::Arc;

use autopilot_bridge::wire::{Close, CloseCode, Connection, Downlink, Uplink};
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use bytes::Bytes;
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use tokio::time::timeout;

use super::Relay;
use super::hub::LaptopKey;
use super::link::{Batch, Link, Transport, reconnect};
use super::registration::Refusal;
use crate::Caller;

/// Every idle laptop costs this much, and a large message takes one read for each of it.
const READ_BUFFER_BYTES: usize = 16 * 1024;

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

struct Socket {
    relay: Arc<Relay>,
    laptop: LaptopKey,
    connection: Connection,
}

pub(super) fn accept(
    relay: Arc<Relay>,
    caller: Caller,
    connection: Connection,
    upgrade: WebSocketUpgrade,
) -> Response {
    let limit = relay.settings().max_frame_bytes();
    let laptop = LaptopKey { owner: caller.user_id(), id: connection.bridge_id };
    let upgrade =
        upgrade.read_buffer_size(READ_BUFFER_BYTES).max_message_size(limit).max_frame_size(limit);
    upgrade.on_upgrade(async move |socket| {
        let tower = relay.tower.clone();
        tower.spawn(Socket { relay, laptop, connection }.run(caller, socket));
    })
}

impl Socket {
    async fn run(self, caller: Caller, socket: WebSocket) {
        let (mut sink, mut frames) = socket.split();
        let mut link = None;
        let talk = async {
            let link = &**link.insert(self.open(&mut frames).await?);
            // Each direction moves while the other is blocked, or two large messages would deadlock.
            tokio::select! {
                biased;
                end = self.write(link, &mut sink) => end,
                end = self.read(link, &mut frames) => end,
            }
        };
        let end = tokio::select! {
            biased;
            Err(end) = talk => end,
            () = caller.ended() => End::Closed(Refusal::revoked().close),
        };
        let farewell = async {
            if let End::Closed(close) = &end {
                send(&mut sink, Downlink::Close(close.clone()).encode().into()).await?;
            }
            sink.close().await.map_err(broken)
        };
        match (&end, link) {
            (_, None) => {}
            (End::Goodbye, Some(_)) => {
                if let Err(error) = self.relay.leave(self.laptop, Some(self.connection)).await {
                    tracing::warn!(%error, "can't note that a laptop has left");
                }
            }
            (End::Closed(close), Some(link)) => {
                tracing::debug!(laptop = %self.laptop.id, cause = close.error, "a socket ended");
                self.relay.disconnect(self.laptop, &link, Some(self.connection), close.clone());
                if close.code == CloseCode::Unauthorized && !link.is_open() {
                    link.abandon();
                }
            }
        }
        // The laptop may be gone, and finds out by itself if it isn't.
        drop(timeout(std::time::Duration::from_secs(1), farewell).await);
    }

    async fn open(&self, frames: &mut SplitStream<WebSocket>) -> Result<Arc<Link>, End> {
        let first = timeout(self.relay.settings().silence(false), receive(frames));
        match self.relay.tower.stopping().run_until_cancelled(first).await {
            Some(Ok(first)) => self.register(first?).await,
            Some(Err(_)) => Err(reconnect("no registration came").into()),
            None => Err(reconnect("the tower is stopping").into()),
        }
    }

    async fn register(&self, message: Uplink) -> Result<Arc<Link>, End> {
        match message {
            Uplink::Register(registration) if registration.connection == Some(self.connection) => {
                // Boxed, so that an idle socket doesn't carry the room for it.
                let registered =
                    Box::pin(self.relay.register(self.laptop, *registration, Transport::Socket));
                Ok(registered.await.map_err(|refusal| refusal.close)?)
            }
            _ => {
                Err(reconnect("a socket takes a registration for its own connection first").into())
            }
        }
    }

    async fn read(&self, link: &Link, frames: &mut SplitStream<WebSocket>) -> Result<(), End> {
        loop {
            let message = receive(frames).await?;
            link.touch(Some(self.connection), None)?;
            match message {
                Uplink::ToolResult(result) => link.finish(result),
                Uplink::Progress(step) => link.progress(&step.call_id, &step.params),
                Uplink::Heartbeat { seq } => link.echo(seq),
                Uplink::Register(_) => drop(self.register(message).await?),
                Uplink::Hello | Uplink::Batch { .. } => {
                    return Err(reconnect("`hello` and `batch` go by POST").into());
                }
            }
        }
    }

    async fn write(
        &self,
        link: &Link,
        sink: &mut SplitSink<WebSocket, Message>,
    ) -> Result<(), End> {
        let settings = self.relay.settings();
        loop {
            let Batch { calls, cancels, echo } =
                link.next(Some(self.connection), settings.max_frame_bytes()).await?;
            let notices = (cancels.into_iter().map(|call_id| Downlink::Cancel { call_id }))
                .chain(echo.map(|seq| Downlink::Heartbeat { seq }))
                .map(|notice| notice.encode().into());
            let sent = async {
                for frame in calls.into_iter().chain(notices) {
                    send(sink, frame).await?;
                }
                sink.flush().await.map_err(broken)
            };
            timeout(settings.silence(false), sent).await.map_err(broken)??;
        }
    }
}

async fn send(sink: &mut SplitSink<WebSocket, Message>, frame: Bytes) -> Result<(), Close> {
    sink.feed(Message::Text(frame.try_into().map_err(broken)?)).await.map_err(broken)
}

async fn receive(frames: &mut SplitStream<WebSocket>) -> Result<Uplink, End> {
    loop {
        match frames.next().await.ok_or_else(|| broken("it closed"))?.map_err(broken)? {
            Message::Text(text) => return Ok(serde_json::from_str(&text).map_err(broken)?),
            Message::Close(_) => return Err(End::Goodbye),
            Message::Binary(_) => return Err(broken("messages go in text frames").into()),
            Message::Ping(_) | Message::Pong(_) => {}
        }
    }
}
