//! HTTP on kept-alive connections, and MCP over it.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::runtime::Runtime;

use super::{Call, INITIALIZE, INITIALIZED};

type Connection = SendRequest<Full<Bytes>>;

/// A client of one server.
pub(crate) struct HttpClient {
    runtime: Runtime,
    address: String,
    headers: HeaderMap,
    connection: Cell<Option<Connection>>,
}

impl HttpClient {
    pub(crate) fn new(url: &str, token: &str) -> Result<Self> {
        let address = url.parse::<Uri>()?.authority().context("a URL has a host")?.to_string();
        let headers = HeaderMap::from_iter([
            (HOST, address.parse()?),
            (AUTHORIZATION, format!("Bearer {token}").parse()?),
        ]);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { runtime, address, headers, connection: Cell::new(None) })
    }

    /// The body at `path`, which must be there.
    pub(crate) fn get(&self, path: &str) -> Result<Bytes> {
        Ok(self.once(Method::GET, path, String::new())?.1)
    }

    fn once(&self, method: Method, path: &str, body: String) -> Result<(HeaderMap, Bytes)> {
        self.runtime.block_on(async {
            let mut connection = self.connection.take();
            // A server closes a connection that has been idle.
            let is_idle = |error: &anyhow::Error| error.is::<hyper::Error>();
            let reply = match self.send(&mut connection, method.clone(), path, body.into()).await {
                Err((error, body)) if is_idle(&error) => {
                    self.send(&mut connection, method, path, body).await
                }
                reply => reply,
            };
            self.connection.set(connection);
            reply.map_err(|(error, _)| error)
        })
    }

    /// Sends one request, on a new connection if there is none. An error gives the body back, and drops the connection.
    async fn send(
        &self,
        kept: &mut Option<Connection>,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<(HeaderMap, Bytes), (anyhow::Error, Bytes)> {
        let exchange = async {
            let mut connection = match kept.take() {
                Some(connection) => connection,
                None => self.connect().await?,
            };
            let mut request =
                Request::builder().method(method).uri(path).body(Full::new(body.clone()))?;
            *request.headers_mut() = self.headers.clone();
            connection.ready().await?;
            let (head, reply) = connection.send_request(request).await?.into_parts();
            let reply = reply.collect().await?.to_bytes();
            ensure!(
                head.status.is_success(),
                "{path} answered {}: {:.300}",
                head.status,
                String::from_utf8_lossy(&reply)
            );
            *kept = Some(connection);
            Ok((head.headers, reply))
        };
        exchange.await.map_err(|error| (error, body))
    }

    async fn connect(&self) -> Result<Connection> {
        let stream = tokio::net::TcpStream::connect(&self.address).await?;
        stream.set_nodelay(true)?;
        let (connection, driver) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        Ok(connection)
    }
}

/// One MCP session over Streamable HTTP.
pub(crate) struct HttpMcp {
    client: HttpClient,
    path: String,
    calls: Cell<u64>,
}

impl HttpMcp {
    pub(crate) fn start(url: &str, token: &str) -> Result<Self> {
        let (mut client, path) =
            (HttpClient::new(url, token)?, url.parse::<Uri>()?.path().to_owned());
        client.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        client
            .headers
            .insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let (headers, _) = client.once(Method::POST, &path, INITIALIZE.to_owned())?;
        client.headers.extend(
            headers
                .get("mcp-session-id")
                .map(|id| (http::HeaderName::from_static("mcp-session-id"), id.clone())),
        );
        client.headers.insert("mcp-protocol-version", HeaderValue::from_static("2025-06-18"));
        client.once(Method::POST, &path, INITIALIZED.to_owned())?;
        Ok(Self { client, path, calls: Cell::new(0) })
    }

    fn request(&self, call: &Call) -> String {
        self.calls.set(self.calls.get() + 1);
        call.request(self.calls.get())
    }

    pub(crate) fn call(&self, call: &Call) -> Result<()> {
        call.check(&self.client.once(Method::POST, &self.path, self.request(call))?.1)
    }

    /// The calls answered each second when `callers` connections each call again as soon as they have an answer.
    pub(crate) fn rate(&self, call: &Call, callers: usize, spell: Duration) -> Result<f64> {
        let (start, before) = (Instant::now(), self.calls.get());
        let caller = |_| async {
            let mut connection = None;
            while start.elapsed() < spell {
                let reply = self
                    .client
                    .send(&mut connection, Method::POST, &self.path, self.request(call).into())
                    .await;
                call.check(&reply.map_err(|(error, _)| error)?.1)?;
            }
            anyhow::Ok(())
        };
        self.client.runtime.block_on(futures::future::try_join_all((0..callers).map(caller)))?;
        Ok((self.calls.get() - before) as f64 / start.elapsed().as_secs_f64())
    }
}
