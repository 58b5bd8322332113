//! A message as WebSocket frames.

use bytes::Bytes;
use futures::{Sink, SinkExt};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

/// Both ends keep a buffer as large as their largest frame for as long as the connection lasts.
const FRAME_BYTES: usize = 128 * 1024;

/// Puts one text message into `sink`, in fragments, and doesn't flush it.
pub async fn feed<S: Sink<Message> + Unpin>(sink: &mut S, mut json: Bytes) -> Result<(), S::Error> {
    let mut kind = Data::Text;
    while !json.is_empty() {
        let piece = json.split_to(json.len().min(FRAME_BYTES));
        sink.feed(Message::Frame(Frame::message(piece, OpCode::Data(kind), json.is_empty())))
            .await?;
        kind = Data::Continue;
    }
    Ok(())
}
