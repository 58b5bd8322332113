//! The data of server-sent events. As their standard asks, no line is an error.

use std::time::Duration;

use http::HeaderValue;

#[derive(Default)]
pub(super) struct Events {
    line: Vec<u8>,
    data: Vec<u8>,
    /// A line feed that comes next belongs to the line before.
    after_return: bool,
    /// The latest `id`, which counts once its event is complete.
    id: Option<HeaderValue>,
    /// The id of the last whole event, from which a stream that has ended can be resumed.
    pub(super) last_id: Option<HeaderValue>,
    /// How long the server wants a client to wait before it does that.
    pub(super) retry: Option<Duration>,
}

impl Events {
    /// The reader of the stream that goes on after the last whole event of this one.
    pub(super) fn resumed(self) -> Self {
        Self {
            id: self.last_id.clone(),
            last_id: self.last_id,
            retry: self.retry,
            ..Self::default()
        }
    }

    /// The data of each event that `chunk` completes.
    pub(super) fn read(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        let mut events = Vec::new();
        for &byte in chunk {
            let after_return = std::mem::replace(&mut self.after_return, byte == b'\r');
            match byte {
                b'\n' if after_return => {}
                b'\n' | b'\r' if self.line.is_empty() => {
                    self.last_id.clone_from(&self.id);
                    events.push(std::mem::take(&mut self.data));
                }
                b'\n' | b'\r' => {
                    let line = self.line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&self.line);
                    if let Some(data) = line.strip_prefix(b"data:") {
                        self.data.extend_from_slice(data);
                        self.data.push(b'\n');
                    } else if let Some(id) = line.strip_prefix(b"id:").map(<[u8]>::trim_ascii) {
                        self.id = HeaderValue::from_bytes(id).ok().filter(|id| !id.is_empty());
                    } else if let Some(digits) = line.strip_prefix(b"retry:")
                        && let Ok(millis) = String::from_utf8_lossy(digits).trim().parse()
                    {
                        self.retry = Some(Duration::from_millis(millis));
                    }
                    self.line.clear();
                }
                _ => self.line.push(byte),
            }
        }
        events
    }
}
