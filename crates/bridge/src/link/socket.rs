//! A connection over WebSocket.

use std::collections::VecDeque;
use std::time::Duration;

use autopilot_core::text::{printable, shorten};
use futures::{Sink, SinkExt, Stream, StreamExt};
use parking_lot::Mutex;
use reqwest::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use reqwest::{Method, StatusCode, Upgraded, Version};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_util::io::InspectReader;

use super::{CONNECT_PATIENCE, Fault, Link, Updates, time_to_send};
use crate::status::Via;
use crate::wire::{Close, CloseCode, Downlink, ENVELOPE_BYTES, Uplink, feed};

/// After this many messages or bytes, a heartbeat asks the tower to confirm them.
const CONFIRM_AFTER: (usize, usize) = (256, 512 * 1024);

/// The library zeroes this much before every read, so its default of 128 KiB slows small calls.
const READ_BYTES: usize = 32 * 1024;

/// For each heartbeat that awaits its echo, how many messages were sent since the one before.
type Unechoed = Mutex<VecDeque<usize>>;

/// Runs one connection. `Ok` means that the bridge is stopping.
pub(super) async fn run(link: &Link<'_>) -> Result<(), Fault> {
    let stream = upgrade(link).await?;
    // Bytes count as life, since one large call can take longer to arrive than a heartbeat may.
    let heard = Mutex::new(Instant::now());
    let stream = InspectReader::new(stream, |_| *heard.lock() = Instant::now());
    let limit = Some(link.max_bytes().saturating_add(ENVELOPE_BYTES));
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BYTES)
        .max_message_size(limit)
        .max_frame_size(limit);
    let (sink, frames) =
        WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await.split();
    let unechoed = Unechoed::default();
    let ended = tokio::select! {
        biased;
        ended = receive(link, frames, &unechoed) => ended,
        Err(fault) = send(link, sink, &unechoed) => fault,
        fault = silence(link, &heard) => fault,
    };
    if link.laptop.shared.stopping.is_cancelled() { Ok(()) } else { Err(ended) }
}

async fn upgrade(link: &Link<'_>) -> Result<Upgraded, Fault> {
    let (key, mut query) = (generate_key(), link.query());
    query.upgrade = Some(true);
    let request = (link.tower.request(Method::GET, &query).version(Version::HTTP_11))
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_VERSION, "13")
        .header(SEC_WEBSOCKET_KEY, &key);
    let response =
        link.tower.send(request, StatusCode::SWITCHING_PROTOCOLS, CONNECT_PATIENCE).await?;
    let accept = response.headers().get(SEC_WEBSOCKET_ACCEPT);
    if accept.is_none_or(|accept| *accept != derive_accept_key(key.as_bytes())) {
        return Err(Fault::Lost("the answer to the upgrade is not a WebSocket's".into()));
    }
    link.tower.within(CONNECT_PATIENCE, response.upgrade()).await
}

async fn receive(
    link: &Link<'_>,
    mut frames: impl Stream<Item = Result<Message, Error>> + Unpin,
    unechoed: &Unechoed,
) -> Fault {
    loop {
        let text = match frames.next().await {
            Some(Ok(Message::Text(text))) => text,
            Some(Ok(Message::Close(_))) | None => {
                return Fault::Lost("the tower closed the connection".into());
            }
            Some(Ok(_)) => continue,
            Some(Err(error)) => return error.into(),
        };
        match super::parse(&text) {
            Ok(Downlink::Call(call)) => link.laptop.call(call, link.owner()),
            Ok(Downlink::Cancel { call_id }) => link.laptop.cancel(call_id),
            Ok(Downlink::Heartbeat { .. }) => {
                let confirmed = unechoed.lock().pop_front().unwrap_or_default();
                link.laptop.shared.calls.confirm(confirmed);
                // The first echo confirms the registration.
                if !link.is_connected() {
                    link.connected(Via::Ws);
                }
            }
            Ok(Downlink::Close(Close { code, error })) => {
                let cause = printable(&shorten(&error, 300)).into_owned();
                return match code {
                    CloseCode::Unauthorized => Fault::TokenRefused(cause),
                    CloseCode::Replaced => Fault::Replaced,
                    CloseCode::Reconnect => Fault::Lost(cause),
                };
            }
            Ok(Downlink::Unknown) => {}
            Err(fault) => return fault,
        }
    }
}

/// Writes all that is ready, then flushes once. When the bridge stops it says goodbye and returns.
async fn send(
    link: &Link<'_>,
    mut sink: impl Sink<Message, Error = Error> + Unpin,
    unechoed: &Unechoed,
) -> Result<(), Fault> {
    let shared = &link.laptop.shared;
    let (mut updates, registration) = Updates::begin(link);
    feed(&mut sink, registration).await?;
    let mut stopping = std::pin::pin!(shared.stopping.cancelled());
    let mut clock = interval(link.heartbeat());
    clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut seq, mut messages, mut bytes) = (0, 0, 0);
    loop {
        let (mut beat, mut leaving) = (false, false);
        tokio::select! {
            biased;
            () = &mut stopping => {
                shared.calls.abandon();
                leaving = true;
            }
            _ = clock.tick() => beat = true,
            registration = updates.next(link) => feed(&mut sink, registration).await?,
            () = shared.calls.ready() => {}
        }
        for message in shared.calls.take(usize::MAX, link.max_bytes()) {
            (messages, bytes) = (messages + 1, bytes + message.json.len());
            feed(&mut sink, message.json).await?;
        }
        if leaving {
            return Ok(sink.send(Message::Close(None)).await?);
        }
        if beat || messages >= CONFIRM_AFTER.0 || bytes >= CONFIRM_AFTER.1 {
            unechoed.lock().push_back(messages);
            (seq, messages, bytes) = (seq + 1, 0, 0);
            feed(&mut sink, Uplink::Heartbeat { seq }.encode().into()).await?;
        }
        sink.flush().await?;
    }
}

/// Resolves when the tower has been silent for longer than heartbeats and uploads can explain.
async fn silence(link: &Link<'_>, heard: &Mutex<Instant>) -> Fault {
    loop {
        sleep(link.heartbeat().min(Duration::from_secs(2))).await;
        let patience = match link.is_connected() {
            true => link.patience(),
            false => CONNECT_PATIENCE,
        };
        let patience = patience + time_to_send(link.laptop.shared.calls.unconfirmed_bytes());
        if heard.lock().elapsed() > patience {
            return Fault::silent(patience);
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Lost(format!("the connection broke: {error}"))
    }
}
