//! Reads a request's body, within limits of size and time.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use bytes::Bytes;
use futures::StreamExt;
use http::{Extensions, StatusCode};
use tokio::time::{Instant, timeout, timeout_at};

use super::route::Declaration;
use crate::{ApiError, ApiResult};

/// Each of these earns a body one more second, so a slow link can send a large one and a trickle can't.
const BYTES_PER_SECOND: usize = 16 * 1024;

/// How long the rest of a refused body is still taken.
const LINGER: Duration = Duration::from_secs(5);

/// Marks a request whose body is over its route's limit, and of which the handler gets only the start.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cut {
    limit: usize,
}

impl From<Cut> for ApiError {
    fn from(Cut { limit }: Cut) -> Self {
        let message = format!("the request's body is over this route's limit of {limit} bytes");
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "PAYLOAD_TOO_LARGE", message)
    }
}

pub(super) async fn read(
    body: Body,
    route: &Declaration,
    patience: Duration,
    extensions: &mut Extensions,
) -> ApiResult<Bytes> {
    let limit = route.body_limit;
    let too_slow = |_| {
        let message = "the request's body came too slowly: check the connection and send it again";
        ApiError::new(StatusCode::REQUEST_TIMEOUT, "REQUEST_TIMEOUT", message)
    };
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let (mut chunks, mut whole) = (body.into_data_stream(), Vec::new());
    if declared > limit && !route.takes_cut_body {
        discard(chunks);
        return Err(Cut { limit }.into());
    }
    let started = Instant::now();
    loop {
        let earned = Duration::from_secs((whole.len() / BYTES_PER_SECOND) as u64);
        let next = timeout_at(started + patience + earned, chunks.next()).await;
        let Some(chunk) = next.map_err(too_slow)? else { return Ok(whole.into()) };
        let chunk = chunk.map_err(|_| ApiError::bad_request("the request's body was cut short"))?;
        if declared.max(whole.len() + chunk.len()) > limit {
            discard(chunks);
            if !route.takes_cut_body {
                return Err(Cut { limit }.into());
            }
            extensions.insert(Cut { limit });
            return Ok(if whole.is_empty() { chunk } else { whole.into() });
        }
        // Most bodies arrive in one piece, and need no copy.
        if whole.is_empty() && chunk.len() == declared {
            return Ok(chunk);
        }
        whole.reserve(declared.saturating_sub(whole.len()));
        whole.extend_from_slice(&chunk);
    }
}

/// Many clients read no reply until they have sent it all, and would see only a broken pipe.
fn discard(rest: BodyDataStream) {
    tokio::spawn(timeout(LINGER, rest.all(async |chunk| chunk.is_ok())));
}
