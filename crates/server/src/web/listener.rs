//! Accepts connections, and serves each until it ends or the tower drains.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use ::tower::ServiceExt;
use axum::Router;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::Peer;
use crate::Tower;

const MAX_HEADER_BYTES: usize = 64 * 1024;

/// A connection that has carried a large body keeps a buffer of this size.
const BUFFER_BYTES: usize = 128 * 1024;

/// Serves until the tower is told to stop. Open connections go on as the tower's tasks.
pub(crate) async fn accept(
    tower: &Tower,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
) {
    while let Some(accepted) = tower.stopping().run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, peer)) => {
                let connection = Connection { tower: tower.clone(), router: router.clone(), peer };
                let tls = tls.clone();
                tower.spawn(async move {
                    if let Err(error) = connection.open(stream, tls).await {
                        tracing::debug!(%peer, %error, "a connection ended badly");
                    }
                });
            }
            Err(error) => {
                // Most often there are no file descriptors left, and trying again at once would spin.
                tracing::warn!(%error, "can't accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

struct Connection {
    tower: Tower,
    router: Router,
    peer: SocketAddr,
}

impl Connection {
    fn patience(&self) -> Duration {
        self.tower.settings().client_timeout()
    }

    async fn open(self, stream: TcpStream, tls: Option<TlsAcceptor>) -> std::io::Result<()> {
        stream.set_nodelay(true)?;
        let socket = SockRef::from(&stream);
        socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(self.patience()))?;
        // Ends a connection whose client has stopped reading its reply.
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(self.patience() * 2))?;
        let Some(tls) = tls else { return self.serve(stream).await };
        // Boxed, so that plain connections don't each carry room for TLS.
        Box::pin(async {
            let handshake = tokio::time::timeout(self.patience(), tls.accept(stream));
            match self.tower.stopping().run_until_cancelled(handshake).await {
                Some(stream) => self.serve(stream??).await,
                None => Ok(()),
            }
        })
        .await
    }

    async fn serve(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> std::io::Result<()> {
        let _open = self.tower.metrics().connection();
        let service = service_fn(|mut request: http::Request<Incoming>| {
            request.extensions_mut().insert(Peer::from(self.peer));
            self.router.clone().oneshot(request)
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(self.patience())
                .max_header_size(MAX_HEADER_BYTES)
                .max_buf_size(BUFFER_BYTES)
                .serve_connection(TokioIo::new(stream), service)
                .with_upgrades()
        );
        // A token of its own, so that connections don't contend for one lock each time they wake.
        let stopping = self.tower.stopping().child_token();
        let ended = match stopping.run_until_cancelled(connection.as_mut()).await {
            Some(ended) => ended,
            None => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        ended.map_err(std::io::Error::other)
    }
}
