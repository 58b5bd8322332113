//! A connection by polling: long with our own towers, and plain with others.

use std::time::Duration;

use bytes::Bytes;
use reqwest::{Method, StatusCode};
use tokio::time::{Instant, sleep_until};

use super::{CONNECT_PATIENCE, Fault, Link, Updates};
use crate::calls::Outgoing;
use crate::status::Via;
use crate::wire::{ENVELOPE_BYTES, Polled, Uplink};

/// A batch stays under the 1 MiB that reverse proxies commonly allow a request.
const BATCH_BYTES: usize = 512 * 1024;

/// The least time between an empty poll and the next. A plain tower answers at once.
const PLAIN_PAUSE: Duration = Duration::from_millis(500);

/// Runs one connection. `Ok` means that the bridge is stopping.
pub(super) async fn run(link: &Link<'_>) -> Result<(), Fault> {
    let (updates, registration) = Updates::begin(link);
    link.tower.post(&link.query(), registration, CONNECT_PATIENCE).await?;
    link.connected(if link.welcome.is_some() { Via::Poll } else { Via::Plain });
    let stopping = &link.laptop.shared.stopping;
    tokio::select! {
        biased;
        Some(Err(fault)) = stopping.run_until_cancelled(receive(link)) => Err(fault),
        ended = send(link, updates) => ended,
    }
}

async fn receive(link: &Link<'_>) -> Result<(), Fault> {
    let mut query = link.query();
    // A plain tower hands over its whole queue, whatever its size.
    let max_bytes = link.max_bytes().saturating_add(ENVELOPE_BYTES).saturating_mul(4);
    let mut received = 0;
    loop {
        query.received = link.welcome.as_ref().map(|_| received);
        let (began, request) = (Instant::now(), link.tower.request(Method::GET, &query));
        let Polled { calls, cancels, .. } =
            link.tower.json(request, max_bytes, link.patience()).await?;
        let idle = calls.is_empty() && cancels.is_empty();
        received += calls.len() as u64;
        calls.into_iter().for_each(|call| link.laptop.call(call, link.owner()));
        cancels.into_iter().for_each(|id| link.laptop.cancel(id));
        if idle {
            let pause = link.welcome.as_ref().map_or(PLAIN_PAUSE, |_| Duration::from_millis(20));
            sleep_until(began + pause).await;
        }
    }
}

/// Posts one request at a time, so that progress and results keep their order.
async fn send(link: &Link<'_>, mut updates: Updates) -> Result<(), Fault> {
    let (shared, query) = (&link.laptop.shared, link.query());
    let post = |body| link.tower.post(&query, body, link.patience());
    let mut beat = Instant::now() + link.heartbeat();
    loop {
        tokio::select! {
            biased;
            () = shared.stopping.cancelled() => break,
            // Our own towers count a poll as a heartbeat.
            () = sleep_until(beat), if link.welcome.is_none() => {
                post(Uplink::Heartbeat { seq: 0 }.encode().into()).await?;
                beat = Instant::now() + link.heartbeat();
            }
            registration = updates.next(link) => drop(post(registration).await?),
            () = shared.calls.ready() => drop(deliver(link).await?),
        }
    }
    shared.calls.abandon();
    while deliver(link).await? {}
    let goodbye = link.tower.request(Method::DELETE, &query);
    link.tower.send(goodbye, StatusCode::OK, link.patience()).await.map(drop)
}

/// Posts the next batch, and says whether there was one.
async fn deliver(link: &Link<'_>) -> Result<bool, Fault> {
    let (calls, plain) = (&link.laptop.shared.calls, link.welcome.is_none());
    let batch =
        calls.take(if plain { 0 } else { BATCH_BYTES.min(link.max_bytes()) }, link.max_bytes());
    let body = match &batch[..] {
        [] => return Ok(false),
        [Outgoing { ends: None, .. }] if plain => {
            calls.confirm(1);
            return Ok(true);
        }
        [one] => one.json.clone(),
        several => join(several),
    };
    match link.tower.post(&link.query(), body, link.patience()).await {
        Ok(_) => calls.confirm(batch.len()),
        Err(Fault::Refused {
            status: StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE,
            cause,
            ..
        }) => {
            tracing::warn!("the tower, or a proxy on the way, refused a result: {cause}");
            calls.refused(&format!("the tower, or a proxy on the way, answered {cause}"));
        }
        Err(fault) => return Err(fault),
    }
    Ok(true)
}

/// An [`Uplink::Batch`] of messages that are encoded already.
fn join(messages: &[Outgoing]) -> Bytes {
    let messages: Vec<&[u8]> = messages.iter().map(|message| &*message.json).collect();
    [br#"{"type":"batch","messages":["#.as_slice(), &messages.join(&b','), b"]}"].concat().into()
}
