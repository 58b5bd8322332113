//! Requests to the tower's bridge route.

use std::time::Duration;

use autopilot_core::text::{printable, shorten};
use bytes::Bytes;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;
use url::Url;

use super::{Fault, time_to_send};
use crate::BridgeError;
use crate::wire::{Close, CloseCode, LinkQuery, Reply, Uplink, Welcome};

/// The most that is read of a reply that carries no calls.
const MAX_REPLY_BYTES: usize = 64 * 1024;

/// A tower, and the means to reach it.
#[derive(Debug)]
pub struct Tower {
    /// Its base address, to show.
    pub label: String,
    /// The address of its [bridge route](crate::wire::PATH).
    pub url: Url,
    /// The token.
    pub token: SecretString,
    /// Carries every request, the WebSocket too, so that its proxy and its CAs hold for all.
    pub client: reqwest::Client,
    /// Puts one of the client's errors in words.
    pub describe: fn(&reqwest::Error) -> String,
}

impl Tower {
    /// Checks that the token may connect a bridge, and names its user. A plain tower names none.
    pub async fn check(&self, patience: Duration) -> Result<Option<String>, BridgeError> {
        match self.hello(patience).await {
            Ok(welcome) => Ok(welcome.map(|welcome| welcome.user)),
            Err(Fault::TokenRefused(cause)) => Err(BridgeError::TokenRefused(cause)),
            Err(fault) => {
                let cause = fault.passing().unwrap_or("the answer is not a tower's");
                Err(BridgeError::Unreachable(format!("{cause} ({})", self.label)))
            }
        }
    }

    /// Asks for the tower's terms. A plain tower has none.
    pub(super) async fn hello(&self, patience: Duration) -> Result<Option<Welcome>, Fault> {
        match self.post(&LinkQuery::default(), Uplink::Hello.encode().into(), patience).await {
            Err(Fault::Refused { status: StatusCode::BAD_REQUEST, .. }) => Ok(None),
            reply => Ok(reply?.welcome),
        }
    }

    pub(super) fn request(&self, method: Method, query: &LinkQuery) -> RequestBuilder {
        let request = self.client.request(method, self.url.clone());
        request.query(query).bearer_auth(self.token.expose_secret())
    }

    /// Sends a request, and gives the response if its status is `expected`.
    pub(super) async fn send(
        &self,
        request: RequestBuilder,
        expected: StatusCode,
        patience: Duration,
    ) -> Result<Response, Fault> {
        let response = self.within(patience, request.send()).await?;
        let status = response.status();
        if status == expected {
            return Ok(response);
        }
        let retry_after = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok().map(Duration::from_secs));
        let body = self.read(response, MAX_REPLY_BYTES, patience).await.unwrap_or_default();
        Err(refusal(status, retry_after, &body))
    }

    pub(super) async fn post(
        &self,
        query: &LinkQuery,
        body: Bytes,
        patience: Duration,
    ) -> Result<Reply, Fault> {
        let patience = patience + time_to_send(body.len());
        let request = self.request(Method::POST, query).header(CONTENT_TYPE, "application/json");
        self.json(request.body(body), MAX_REPLY_BYTES, patience).await
    }

    /// Sends a request, and reads its 200 reply.
    pub(super) async fn json<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        max_bytes: usize,
        patience: Duration,
    ) -> Result<T, Fault> {
        let response = self.send(request, StatusCode::OK, patience).await?;
        super::parse(&self.read(response, max_bytes, patience).await?)
    }

    async fn read(
        &self,
        mut response: Response,
        max_bytes: usize,
        patience: Duration,
    ) -> Result<String, Fault> {
        let mut body = Vec::new();
        while let Some(chunk) = self.within(patience, response.chunk()).await? {
            if body.len() + chunk.len() > max_bytes {
                return Err(Fault::Lost(format!("the tower's reply is over {max_bytes} bytes")));
            }
            body.extend_from_slice(&chunk);
        }
        String::from_utf8(body).map_err(|_| Fault::Lost("the tower's reply is not text".into()))
    }

    pub(super) async fn within<T>(
        &self,
        patience: Duration,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Fault> {
        match timeout(patience, step).await {
            Ok(done) => done.map_err(|error| Fault::Lost((self.describe)(&error.without_url()))),
            Err(_) => Err(Fault::silent(patience)),
        }
    }
}

fn refusal(status: StatusCode, retry_after: Option<Duration>, body: &str) -> Fault {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let said = json["error"].as_str().or(json["error"]["message"].as_str());
    let cause = match said {
        Some(said) => format!("HTTP {status}: {}", printable(&shorten(said, 300))),
        None if status == StatusCode::NOT_FOUND => {
            format!("HTTP {status}: is this a tower's address?")
        }
        None => format!("HTTP {status}"),
    };
    let code = serde_json::from_str(body).map(|Close { code, .. }| code).unwrap_or_default();
    match status {
        StatusCode::UNAUTHORIZED => Fault::TokenRefused(cause),
        // A proxy's refusal is a page, not our JSON, and may be over on the next network.
        StatusCode::FORBIDDEN if said.is_some() => Fault::TokenRefused(cause),
        _ if json["error"]["code"] == "SIGN_IN_THROTTLED" => Fault::TokenRefused(cause),
        _ if code == CloseCode::Replaced => Fault::Replaced,
        _ => Fault::Refused { status, retry_after, cause },
    }
}
