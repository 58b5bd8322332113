//! A link to a tower that loses or alters requests and replies.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::support::tower::Tower;

/// What becomes of one request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Passes,
    RequestLost,
    /// The tower carries it out, and the client never hears.
    ReplyLost,
}

type Judge = Box<dyn FnMut(&str) -> Fate + Send>;

pub(super) struct Link {
    pub(super) url: String,
    judge: Arc<Mutex<Judge>>,
}

impl Link {
    /// A link that passes everything.
    pub(super) fn to(tower: &Tower) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let judge: Arc<Mutex<Judge>> = Arc::new(Mutex::new(Box::new(|_| Fate::Passes)));
        let (shared, address) = (judge.clone(), tower.address().to_owned());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (judge, address) = (shared.clone(), address.clone());
                std::thread::spawn(move || relay(&client, &address, &judge));
            }
        });
        Self { url, judge }
    }

    /// From now on, `judge` sees each request and decides its fate.
    pub(super) fn judge(&self, judge: impl FnMut(&str) -> Fate + Send + 'static) {
        *self.judge.lock().expect("no holder panics") = Box::new(judge);
    }
}

/// One HTTP message whose length is stated.
fn message(from: &mut impl BufRead) -> Option<String> {
    let (mut text, mut length) = (String::new(), 0);
    while !text.ends_with("\r\n\r\n") {
        let mut line = String::new();
        from.read_line(&mut line).ok().filter(|&count| count > 0)?;
        if let Some(stated) = line.to_ascii_lowercase().strip_prefix("content-length:") {
            length = stated.trim().parse().ok()?;
        }
        text += &line;
    }
    from.take(length).read_to_string(&mut text).ok()?;
    Some(text)
}

fn relay(mut client: &TcpStream, address: &str, judge: &Mutex<Judge>) -> Option<()> {
    let mut tower = &TcpStream::connect(address).ok()?;
    let (mut requests, mut replies) = (BufReader::new(client), BufReader::new(tower));
    loop {
        let request = message(&mut requests)?;
        let fate = judge.lock().ok()?(&request);
        if fate == Fate::RequestLost {
            return None;
        }
        tower.write_all(request.as_bytes()).ok()?;
        let reply = message(&mut replies).filter(|_| fate == Fate::Passes)?;
        client.write_all(reply.as_bytes()).ok()?;
    }
}
