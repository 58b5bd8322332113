//! A stand-in for a company's proxy. It wants a password, and alone knows where `tower.test` is.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::Sandbox;

/// `dev:` and [`Proxy::PASSWORD`], as a client sends them.
const CREDENTIALS: &str = "Basic ZGV2OmNhbmFyeS04Mw==";

/// It tunnels `CONNECT` and forwards plain HTTP, to `tower.test` and nowhere else.
pub(crate) struct Proxy {
    pub(crate) address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    tower: String,
    refuses_upgrades: AtomicBool,
    requests: Mutex<Vec<String>>,
}

impl Proxy {
    pub(crate) const PASSWORD: &str = "canary-83";

    /// A proxy for which `tower.test`, on any port, is at the loopback address `tower`.
    pub(crate) fn start(tower: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
        let address = listener.local_addr().expect("an address");
        let shared = Arc::new(Shared {
            tower: tower.to_owned(),
            refuses_upgrades: false.into(),
            requests: Mutex::default(),
        });
        let serving = shared.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let shared = serving.clone();
                std::thread::spawn(move || shared.serve(client));
            }
        });
        Self { address, shared }
    }

    /// Answers 403 to WebSocket upgrades. It can see them only in plain HTTP.
    pub(crate) fn refuse_upgrades(&self) {
        self.shared.refuses_upgrades.store(true, Ordering::Relaxed);
    }

    /// The same machine, with this proxy and its password for HTTP and HTTPS.
    pub(crate) fn used_by(&self, sandbox: &Sandbox) -> Sandbox {
        let url = format!("http://dev:{}@{}", Self::PASSWORD, self.address);
        sandbox.with_env("HTTPS_PROXY", &url).with_env("HTTP_PROXY", &url)
    }

    /// The first line of each request so far, refused ones included.
    pub(crate) fn requests(&self) -> Vec<String> {
        self.shared.requests.lock().expect("no panic").clone()
    }
}

impl Shared {
    fn serve(&self, mut client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut from_client = BufReader::new(client.try_clone()?);
        let head: Vec<_> = (&mut from_client)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let Some((first, headers)) = head.split_first() else { return Ok(()) };
        self.requests.lock().expect("no panic").push(first.clone());
        let named = |line: &str, name: &str| {
            line.split_once(':').is_some_and(|(own, _)| own.eq_ignore_ascii_case(name))
        };
        let upgrades = headers.iter().any(|line| named(line, "upgrade"));
        let (method, target) = first.split_once(' ').unwrap_or_default();
        let target = target.strip_prefix("http://").unwrap_or(target);

        let refusal = if !headers
            .iter()
            .any(|line| named(line, "proxy-authorization") && line.ends_with(CREDENTIALS))
        {
            Some("407 Proxy Authentication Required")
        } else if upgrades && self.refuses_upgrades.load(Ordering::Relaxed) {
            Some("403 Forbidden")
        } else {
            None
        };
        let known = target.split([':', '/']).next() == Some("tower.test");
        let tower =
            (refusal.is_none() && known).then(|| TcpStream::connect(&self.tower).ok()).flatten();
        let Some(mut tower) = tower else {
            let status = refusal.unwrap_or("502 Bad Gateway");
            write!(client, "HTTP/1.1 {status}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")?;
            client.shutdown(Shutdown::Write)?;
            // Closing with a body unread would reset the connection, and might lose the answer.
            return io::copy(&mut from_client, &mut io::sink()).map(drop);
        };
        tower.set_nodelay(true)?;

        if method == "CONNECT" {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        } else {
            // One request to a connection, so that each one's head is seen here.
            let path = target.split_once('/').unwrap_or_default().1;
            let connection = if upgrades { "upgrade" } else { "close" };
            let kept = headers
                .iter()
                .filter(|line| !named(line, "proxy-authorization") && !named(line, "connection"));
            let kept: String = kept.flat_map(|line| [line, "\r\n"]).collect();
            tower.write_all(
                format!("{method} /{path}\r\n{kept}connection: {connection}\r\n\r\n").as_bytes(),
            )?;
        }
        let mut to_tower = tower.try_clone()?;
        std::thread::spawn(move || {
            drop(io::copy(&mut from_client, &mut to_tower));
            to_tower.shutdown(Shutdown::Write)
        });
        drop(io::copy(&mut tower, &mut client));
        client.shutdown(Shutdown::Both)
    }
}
