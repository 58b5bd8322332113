//! The tower's routes for collections, as the commands call them.

use std::time::Duration;

use autopilot_bridge::api::{self, Collection};
use autopilot_core::StoreError;
use autopilot_core::text::excerpt;
use autopilot_detect::BaseUrl;
use autopilot_store_mcp::{describe_error, http_client};
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{CliError, CliResult, Exit};

/// How long a silent tower is waited for.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Client {
    pub(super) url: BaseUrl,
    token: SecretString,
    http: reqwest::Client,
}

#[derive(Deserialize)]
struct Success<T> {
    data: T,
}

#[derive(Deserialize)]
struct Failure {
    error: Cause,
}

#[derive(Deserialize)]
struct Cause {
    code: String,
    message: String,
}

impl Client {
    pub(super) fn new(url: BaseUrl, token: SecretString) -> CliResult<Self> {
        let http = http_client(url.url()).map_err(|error| CliError::new(Exit::Config, error))?;
        Ok(Self { url, token, http })
    }

    /// A request to a path below `/api`.
    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = self.url.join(&format!("api/{path}"));
        self.http.request(method, url).bearer_auth(self.token.expose_secret()).timeout(PATIENCE)
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> CliResult<T> {
        self.send(self.request(Method::GET, path)).await
    }

    /// Sends a request, and gives its reply's `data`.
    pub(super) async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> CliResult<T> {
        let at_tower = |cause: String| format!("{cause} ({})", self.url);
        let unreachable = |error| StoreError::Unreachable(at_tower(describe_error(&error)));
        let response = request.send().await.map_err(unreachable)?;
        let (status, body) = (response.status(), response.bytes().await.map_err(unreachable)?);
        if let Ok(Success { data }) = serde_json::from_slice(&body) {
            return Ok(data);
        }
        let Ok(Failure { error: Cause { code, message } }) = serde_json::from_slice(&body) else {
            let cause = at_tower(format!("the answer, HTTP {status}, isn't a Control Tower's"));
            return Err(match status {
                StatusCode::UNAUTHORIZED => StoreError::TokenRefused(cause),
                status if status.is_server_error() => StoreError::Unreachable(cause),
                _ => StoreError::Protocol(cause),
            }
            .into());
        };
        Err(match code.as_str() {
            "UNAUTHORIZED" | "SIGN_IN_THROTTLED" => {
                StoreError::TokenRefused(at_tower(message)).into()
            }
            "FORBIDDEN" => StoreError::Forbidden(message).into(),
            "DATABASE_ERROR" => StoreError::Database(at_tower(message)).into(),
            "VALIDATION_ERROR" => CliError::new(Exit::Usage, message),
            _ => CliError::new(Exit::Failed, message),
        })
    }

    /// The collection with this name, slug or id. Another user's is `OWNER/NAME`.
    pub(super) async fn collection(&self, name: &str) -> CliResult<Collection> {
        let (owner, rest) =
            name.split_once('/').map_or((None, name), |(owner, rest)| (Some(owner), rest));
        let slug = api::slug(rest);
        let mut collections: Vec<Collection> = self.get("collections").await?;
        collections.retain(|collection| {
            let is_owners =
                owner.map_or(collection.mine, |owner| collection.owner.eq_ignore_ascii_case(owner));
            rest.parse() == Ok(collection.id)
                || (is_owners && (collection.slug == slug || api::slug(&collection.name) == slug))
        });
        collections.into_iter().min_by_key(|collection| collection.slug != slug).ok_or_else(|| {
            CliError::new(Exit::Failed, format!("you have no collection `{}`", excerpt(name))).hint(
                "see `autopilot collection list`; one that is shared with you is named OWNER/NAME",
            )
        })
    }

    /// The path of one of the user's own collections.
    pub(super) async fn own(&self, name: &str) -> CliResult<(Collection, String)> {
        let collection = self.collection(name).await?;
        if !collection.mine {
            let cause =
                format!("only its owner, `{}`, can change that collection", collection.owner);
            return Err(CliError::new(Exit::Failed, cause));
        }
        let path = format!("collections/{}", collection.id);
        Ok((collection, path))
    }
}
