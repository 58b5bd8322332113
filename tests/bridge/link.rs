//! A stand-in for the network between a laptop and its tower.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

pub(super) struct Link {
    pub(super) url: String,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// Whether new connections are dead from the start.
    down: AtomicBool,
    connections: Mutex<Vec<Arc<Connection>>>,
    sent: Mutex<Vec<u8>>,
}

struct Connection {
    ends: [TcpStream; 2],
    /// It swallows bytes, and passes on no close.
    dead: AtomicBool,
}

impl Link {
    /// A link to the loopback address `tower`.
    pub(super) fn start(tower: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let (shared, tower) = (Arc::<Shared>::default(), tower.to_owned());
        let serving = shared.clone();
        std::thread::spawn(move || {
            for laptop in listener.incoming().flatten() {
                let Ok(tower) = TcpStream::connect(&tower) else { continue };
                let mut connections = serving.connections.lock().expect("no panic");
                let dead = serving.down.load(SeqCst).into();
                let connection = Arc::new(Connection { ends: [laptop, tower], dead });
                connections.push(connection.clone());
                for from in [0, 1] {
                    let (shared, connection) = (serving.clone(), connection.clone());
                    std::thread::spawn(move || shared.pass(&connection, from));
                }
            }
        });
        Self { url, shared }
    }

    /// Stops passing bytes, and closes nothing.
    pub(super) fn go_dark(&self) {
        let connections = self.shared.connections.lock().expect("no panic");
        self.shared.down.store(true, SeqCst);
        connections.iter().for_each(|connection| connection.dead.store(true, SeqCst));
    }

    /// Lets new connections work again.
    pub(super) fn come_back(&self) {
        self.shared.down.store(false, SeqCst);
    }

    /// Closes the connections that went dark.
    pub(super) fn close_dead(&self) {
        let connections = self.shared.connections.lock().expect("no panic");
        let dead = connections.iter().filter(|connection| connection.dead.load(SeqCst));
        dead.flat_map(|connection| &connection.ends)
            .for_each(|end| drop(end.shutdown(Shutdown::Both)));
    }

    /// All that the laptop has sent. WebSocket frames are masked.
    pub(super) fn sent(&self) -> String {
        String::from_utf8_lossy(&self.shared.sent.lock().expect("no panic")).into_owned()
    }
}

impl Shared {
    fn pass(&self, connection: &Connection, from: usize) -> std::io::Result<()> {
        let (mut source, mut sink) = (&connection.ends[from], &connection.ends[1 - from]);
        sink.set_nodelay(true)?;
        let mut buffer = [0; 16 * 1024];
        while let Ok(bytes @ 1..) = source.read(&mut buffer) {
            if from == 0 {
                self.sent.lock().expect("no panic").extend_from_slice(&buffer[..bytes]);
            }
            if !connection.dead.load(SeqCst) {
                sink.write_all(&buffer[..bytes])?;
            }
        }
        if connection.dead.load(SeqCst) { Ok(()) } else { sink.shutdown(Shutdown::Write) }
    }
}
