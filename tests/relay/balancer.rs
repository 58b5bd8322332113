//! A load balancer on loopback that gives each request to the next replica.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;

/// Serves until the test ends, and gives its base address. A replica that is down is passed over.
pub(super) fn start(replicas: &[&str]) -> String {
    let replicas: Arc<[String]> = replicas.iter().map(ToString::to_string).collect();
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let url = format!("http://{}", listener.local_addr().expect("an address"));
    std::thread::spawn(move || {
        for (turn, client) in listener.incoming().flatten().enumerate() {
            let replicas = Arc::clone(&replicas);
            std::thread::spawn(move || {
                let mut order =
                    replicas.iter().cycle().skip(turn % replicas.len()).take(replicas.len());
                order
                    .find_map(|address| TcpStream::connect(address).ok())
                    .map(|replica| pass(client, replica))
            });
        }
    });
    url
}

fn pass(mut client: TcpStream, mut replica: TcpStream) -> io::Result<()> {
    client.set_nodelay(true).and(replica.set_nodelay(true))?;
    let mut request = BufReader::new(client.try_clone()?);
    let mut head = String::new();
    while request.read_line(&mut head)? > 0 && !head.ends_with("\r\n\r\n") {}
    // The next request then needs a new connection, and so gets a turn of its own.
    if !head.to_ascii_lowercase().contains("\r\nupgrade:") {
        head = head.replacen("\r\n", "\r\nConnection: close\r\n", 1);
    }
    replica.write_all(head.as_bytes())?;
    let mut upstream = replica.try_clone()?;
    std::thread::spawn(move || {
        io::copy(&mut request, &mut upstream).and(upstream.shutdown(Shutdown::Both))
    });
    io::copy(&mut replica, &mut client).and(client.shutdown(Shutdown::Both))
}
