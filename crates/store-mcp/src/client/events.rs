//! The data of server-sent events. As their standard asks, no line is an error.

#[derive(Default)]
pub(super) struct Events {
    line: Vec<u8>,
    data: Vec<u8>,
    /// A line feed that comes next belongs to the line before.
    after_return: bool,
}

impl Events {
    /// The data of each event that `chunk` completes.
    pub(super) fn read(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        let mut events = Vec::new();
        for &byte in chunk {
            let after_return = std::mem::replace(&mut self.after_return, byte == b'\r');
            match byte {
                b'\n' if after_return => {}
                b'\n' | b'\r' if self.line.is_empty() => {
                    events.push(std::mem::take(&mut self.data))
                }
                b'\n' | b'\r' => {
                    let line = self.line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&self.line);
                    if let Some(data) = line.strip_prefix(b"data:") {
                        self.data.extend_from_slice(data);
                        self.data.push(b'\n');
                    }
                    self.line.clear();
                }
                _ => self.line.push(byte),
            }
        }
        events
    }
}
