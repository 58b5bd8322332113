//! An HTTP server that gives the answers that a test has written.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::Value;

pub(super) struct StandIn {
    pub(super) url: String,
    heads: Arc<Mutex<Vec<String>>>,
}

impl StandIn {
    /// `status` is such as `401 Unauthorized`, and may go on with more lines of headers.
    pub(super) fn start(status: &str, body: &str) -> Self {
        let answer = (status.to_owned(), body.to_owned());
        Self::answering(move |_, _| answer.clone())
    }

    /// `answer` makes the status and the body from a request's head and its JSON, which is null if it has none.
    pub(super) fn answering(
        mut answer: impl FnMut(&str, Value) -> (String, String) + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let heads = Arc::<Mutex<Vec<String>>>::default();
        let seen = heads.clone();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten().map(BufReader::new) {
                let head: Vec<_> = (&mut client)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let length = head
                    .iter()
                    .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let (head, mut sent) = (head.join("\n") + "\n", vec![0; length.unwrap_or(0)]);
                seen.lock().expect("no panic").push(head.clone());
                if client.read_exact(&mut sent).is_ok() {
                    let (status, body) =
                        answer(&head, serde_json::from_slice(&sent).unwrap_or_default());
                    let (length, client) = (body.len(), client.get_mut());
                    let head = format!(
                        "HTTP/1.1 {status}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n"
                    );
                    drop(
                        [head, body].iter().try_for_each(|part| client.write_all(part.as_bytes())),
                    );
                }
            }
        });
        Self { url, heads }
    }

    /// The first line and the headers of each request so far.
    pub(super) fn heads(&self) -> Vec<String> {
        self.heads.lock().expect("no panic").clone()
    }
}
