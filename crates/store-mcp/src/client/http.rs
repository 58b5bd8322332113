//! The client's end of Streamable HTTP.

use std::pin::pin;
use std::time::Duration;

use autopilot_core::text::shorten;
use autopilot_core::{Invalid, StoreError};
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use reqwest::{RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use super::MAX_REPLY_BYTES;
use super::events::Events;
use super::session::Failure;
use crate::network::PROXY_LOGIN;
use crate::protocol::STATELESS;
use crate::protocol::http::{EVENT_STREAM, METHOD, NAME, REVISION, SESSION};
use crate::protocol::message::{self, Message};
use crate::{HttpClientError, describe_error, http_client};

/// How long to wait before resuming an event stream, unless the server has said.
const RESUME_AFTER: Duration = Duration::from_millis(100);

/// What a request's headers say of it.
#[derive(Clone, Copy)]
pub(super) struct Route<'a> {
    pub(super) revision: Option<&'a str>,
    pub(super) session: Option<&'a str>,
    pub(super) method: &'a str,
    pub(super) tool: Option<&'a str>,
}

#[derive(Clone)]
pub(super) struct HttpLink {
    client: reqwest::Client,
    url: Url,
    headers: HeaderMap,
}

impl HttpLink {
    pub(super) fn new(
        url: &Url,
        configured: &[(String, SecretString)],
    ) -> Result<Self, HttpClientError> {
        let mut headers = HeaderMap::new();
        for (name, value) in configured {
            let header = HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(value.expose_secret().trim()).ok());
            let (name, mut value) = header.ok_or_else(|| HttpClientError::Header(name.clone()))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        Ok(Self { client: http_client(url)?, url: url.clone(), headers })
    }

    fn prepare(&self, method: Method, route: Route<'_>) -> RequestBuilder {
        let stateless = route.revision == Some(STATELESS);
        let headers = [
            (REVISION, route.revision),
            (SESSION, route.session),
            (METHOD, stateless.then_some(route.method)),
            (NAME, route.tool.filter(|_| stateless)),
        ];
        let mut request =
            self.client.request(method, self.url.clone()).headers(self.headers.clone());
        for (name, value) in headers {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        request
    }

    /// Says that the session is over. A server is free to refuse that.
    pub(super) async fn end_session(&self, route: Route<'_>) {
        drop(self.prepare(Method::DELETE, route).send().await);
    }

    /// Sends a message, and gives the response unless it is a refusal.
    pub(super) async fn post(
        &self,
        route: Route<'_>,
        message: String,
    ) -> Result<Response, Failure> {
        let response = self
            .prepare(Method::POST, route)
            .body(message)
            .send()
            .await
            .map_err(|error| StoreError::Unreachable(describe_error(&error)))?;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(self.refusal(route, response).await)
        }
    }

    /// The response to the request with this `id`, and the session id that came with it.
    pub(super) async fn request(
        &self,
        route: Route<'_>,
        id: u64,
        request: String,
    ) -> Result<(Message, Option<String>), Failure> {
        let response = self.post(route, request).await?;
        let header =
            |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok());
        let session = header(SESSION).map(str::to_owned);
        let message =
            if header(CONTENT_TYPE.as_str()).is_some_and(|kind| kind.starts_with(EVENT_STREAM)) {
                self.find_in_events(
                    Route { session: session.as_deref().or(route.session), ..route },
                    id,
                    response,
                )
                .await?
            } else {
                // A sign-in page in front of the tower answers like this, and the tower has seen nothing.
                let not_mcp = |_| {
                    StoreError::Unreachable(
                        "the answer is not MCP: check the address, and any proxy before it".into(),
                    )
                };
                Message::parse(&read(response).await?).map_err(not_mcp)?
            };
        Ok((message, session))
    }

    /// A server that numbers its events may end the stream early, and expects to be asked for the rest.
    async fn find_in_events(
        &self,
        route: Route<'_>,
        id: u64,
        mut response: Response,
    ) -> Result<Message, Failure> {
        let closed = || StoreError::Unreachable("the connection closed before the reply".into());
        let mut events = Events::default();
        loop {
            let mut chunks = pin!(chunks(response));
            let ended = loop {
                let chunk = match chunks.try_next().await {
                    Ok(Some(chunk)) => chunk,
                    Ok(None) => break closed(),
                    Err(error) => break error,
                };
                for data in events.read(&chunk) {
                    let Ok(message) = Message::parse(&data) else { continue };
                    if message.answers(id) {
                        return Ok(message);
                    }
                    if let Some(reply) = message::reply_as_client(&message) {
                        self.post(route, reply).await?;
                    }
                }
            };
            let Some(last_id) = events.last_id.as_ref().filter(|_| ended.is_outage()) else {
                return Err(ended.into());
            };
            tokio::time::sleep(events.retry.unwrap_or(RESUME_AFTER)).await;
            let rest = self.prepare(Method::GET, route).header("last-event-id", last_id).send();
            // The call may have run, so no refusal here may lead to sending it again.
            response = rest.await.ok().filter(|rest| rest.status().is_success()).ok_or(ended)?;
            events = events.resumed();
        }
    }

    async fn refusal(&self, route: Route<'_>, response: Response) -> Failure {
        let status = response.status();
        let location =
            response.headers().get(LOCATION).and_then(|to| self.url.join(to.to_str().ok()?).ok());
        let body = read(response).await.unwrap_or_default();
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        let said = json["error"]["message"]
            .as_str()
            .or(json["error"].as_str())
            .map(|text| shorten(text, 300));
        let words = said.map_or_else(
            || format!("HTTP {status}"),
            |said| format!("HTTP {}: {said}", status.as_u16()),
        );
        Failure::Final(match status {
            StatusCode::UNAUTHORIZED if !self.headers.contains_key(AUTHORIZATION) => {
                StoreError::TokenRefused("the tower wants a token, and none is configured".into())
            }
            StatusCode::UNAUTHORIZED => StoreError::TokenRefused(words),
            _ if json["error"]["code"] == "SIGN_IN_THROTTLED" => StoreError::TokenRefused(words),
            StatusCode::FORBIDDEN => StoreError::Forbidden(words),
            StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                StoreError::Unreachable(PROXY_LOGIN.into())
            }
            StatusCode::PAYLOAD_TOO_LARGE => Invalid(
                "the server refuses a request this large (HTTP 413): store less at a time".into(),
            )
            .into(),
            _ if json["error"]["code"] == "DATABASE_ERROR" => StoreError::Database(words),
            // The protocol says 404 for a session that has ended, and many servers say 400.
            StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST if route.session.is_some() => {
                return Failure::Stale(StoreError::Unreachable(words));
            }
            StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST => {
                return match Message::parse(&body).ok().and_then(|message| message.error) {
                    Some(error) => Failure::Rpc(error),
                    None if status == StatusCode::NOT_FOUND && self.url.path() != "/mcp" => {
                        Failure::Stale(StoreError::Unreachable(format!(
                            "{words}: is this an MCP endpoint? A Control Tower's address has no path: try {}",
                            self.url.origin().ascii_serialization()
                        )))
                    }
                    None => Failure::Stale(StoreError::Unreachable(format!(
                        "{words}: is this an MCP endpoint?"
                    ))),
                };
            }
            _ => StoreError::Unreachable(match location.filter(|_| status.is_redirection()) {
                Some(to) => format!(
                    "{words}: it redirects to {}{}, where the token is not sent; if the tower has moved, configure that address",
                    to.origin().ascii_serialization(),
                    to.path()
                ),
                None => words,
            }),
        })
    }
}

/// A response's body, which fails once it is over the limit.
fn chunks(response: Response) -> impl Stream<Item = Result<Bytes, StoreError>> {
    let mut size = 0;
    response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| StoreError::Unreachable(describe_error(&error)))?;
        size += chunk.len();
        if size > MAX_REPLY_BYTES { Err(super::reply_too_large()) } else { Ok(chunk) }
    })
}

async fn read(response: Response) -> Result<Vec<u8>, StoreError> {
    let append = |mut body: Vec<u8>, chunk: Bytes| {
        body.extend_from_slice(&chunk);
        std::future::ready(Ok(body))
    };
    chunks(response).try_fold(Vec::new(), append).await
}
