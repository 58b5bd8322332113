//! An HTTP server that gives every request the same answer.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

pub(super) struct StandIn {
    pub(super) url: String,
    heads: Arc<Mutex<Vec<String>>>,
}

impl StandIn {
    /// `status` is such as `401 Unauthorized`, and may go on with more lines of headers.
    pub(super) fn start(status: &str, body: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let response = format!(
            "HTTP/1.1 {status}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
            body.len()
        );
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
                seen.lock().expect("no panic").push(head.join("\n") + "\n");
                let read = client.read_exact(&mut vec![0; length.unwrap_or(0)]);
                drop(read.and_then(|()| client.get_mut().write_all(response.as_bytes())));
            }
        });
        Self { url, heads }
    }

    /// The first line and the headers of each request so far.
    pub(super) fn heads(&self) -> Vec<String> {
        self.heads.lock().expect("no panic").clone()
    }
}
