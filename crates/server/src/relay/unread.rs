//! The replies that wait in memory for slow callers.
//!
//! A call leaves its laptop's count as soon as it is answered, so that count doesn't bound these.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use autopilot_core::Invalid;
use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use parking_lot::Mutex;

use crate::TokenId;

/// A smaller piece fits the socket's own buffer, and doesn't wait here.
const COUNTED_FROM: usize = 64 * 1024;

/// How many bytes each key has yet to read.
#[derive(Debug, Clone, Default)]
pub(super) struct Unread(Arc<Mutex<HashMap<TokenId, usize>>>);

impl Unread {
    /// Fails while `key` is more than `limit` bytes behind.
    pub(super) fn check(&self, key: TokenId, limit: usize) -> Result<(), Invalid> {
        if self.0.lock().get(&key).is_some_and(|bytes| *bytes > limit) {
            return Err(Invalid(format!(
                "over {limit} bytes of earlier results wait for this key's callers to read them"
            )));
        }
        Ok(())
    }

    /// The same piece of a reply, counted until it is sent or its connection ends.
    fn count(&self, key: TokenId, piece: Bytes) -> Bytes {
        if piece.len() < COUNTED_FROM {
            return piece;
        }
        *self.0.lock().entry(key).or_default() += piece.len();
        Bytes::from_owner(Counted { unread: self.clone(), key, piece })
    }
}

/// A reply's body whose pieces count against `key`. Unlike `map_frame`, it keeps the body's length.
pub(super) struct Counting<B> {
    pub(super) body: B,
    pub(super) unread: Unread,
    pub(super) key: TokenId,
}

impl<B: Body<Data = Bytes> + Unpin> Body for Counting<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let next = Pin::new(&mut self.body).poll_frame(context);
        next.map_ok(|frame| frame.map_data(|piece| self.unread.count(self.key, piece)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

struct Counted {
    unread: Unread,
    key: TokenId,
    piece: Bytes,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.piece
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        let mut keys = self.unread.0.lock();
        let left = keys.remove(&self.key).unwrap_or_default() - self.piece.len();
        keys.extend((left > 0).then_some((self.key, left)));
    }
}
