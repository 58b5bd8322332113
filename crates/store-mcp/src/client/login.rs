//! Tries a token before it is stored.

use std::time::Duration;

use autopilot_core::{Endpoint, Invalid, StoreError, StoreResult};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use super::{TowerOptions, TowerStore};

#[derive(Deserialize)]
struct Me {
    user: String,
}

/// Whether the tower at `base` takes `token`, and as which user if it says so.
pub async fn check_token(
    client: &reqwest::Client,
    base: &Url,
    token: &SecretString,
    timeout: Duration,
) -> StoreResult<Option<String>> {
    let address = base.as_str().trim_end_matches('/');
    let unreachable = |cause: String| StoreError::Unreachable(format!("{cause} ({address})"));
    // Our tower answers this for any token, even one that may only connect a bridge.
    let asked = client
        .get(format!("{address}/api/me"))
        .bearer_auth(token.expose_secret())
        .timeout(timeout)
        .send();
    let is_absent = match asked.await {
        Err(error) if error.is_timeout() => return Err(unreachable(super::silence(timeout))),
        Err(error) => return Err(unreachable(crate::describe_error(&error))),
        Ok(response) if response.status().is_success() => {
            if let Ok(me) = response.json::<Me>().await {
                return Ok(Some(me.user));
            }
            false
        }
        Ok(response) => response.status() == reqwest::StatusCode::NOT_FOUND,
    };
    // Any other server is judged by its MCP endpoint, which also tells one kind of refusal from another.
    let url = format!("{address}/mcp").parse().map_err(|error| unreachable(format!("{error}")))?;
    let headers =
        vec![("Authorization".to_owned(), format!("Bearer {}", token.expose_secret()).into())];
    let options =
        TowerOptions { timeout, ..TowerOptions::new(Endpoint::Http { url, headers }, address) };
    let tower = TowerStore::new(options).map_err(|error| unreachable(error.to_string()))?;
    match tower.probe().await {
        // A server is up, so the fault is in the address.
        Err(StoreError::Unreachable(_)) if is_absent && base.path() != "/" => {
            Err(Invalid(format!(
                "there is no tower at {address} (HTTP 404). A tower's address has no path: try {}",
                base.origin().ascii_serialization()
            ))
            .into())
        }
        probed => Ok(probed?.user),
    }
}
