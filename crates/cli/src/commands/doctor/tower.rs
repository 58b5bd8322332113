//! Whether the tower answers, takes the token and has its database.

use autopilot_core::{Endpoint, StoreError};
use autopilot_detect::Tower;
use secrecy::ExposeSecret;

use super::Checks;
use crate::backend::{Backend, tower};
use crate::context::Context;
use crate::error::CliError;

pub(super) async fn check(ctx: &Context, backend: &Backend, named: &Tower, checks: &mut Checks) {
    let Some(client) = &backend.client else { return };
    let address = named.base_url().map_or_else(|| "URL".to_owned(), String::from);
    // One call passes the three in turn, so the kind of its error says how far it came.
    let stages = [("tower", "it answers"), ("token", "it is accepted"), ("database", "it answers")];
    let probe = client.probe().await;
    let (passed, fix) = match &probe {
        Ok(_) => (3, String::new()),
        Err(StoreError::Database(_)) => (
            2,
            "start the tower's database, or free space on its disk; its log has the cause"
                .to_owned(),
        ),
        Err(StoreError::TokenRefused(_) | StoreError::Forbidden(_)) => (
            1,
            format!(
                "get a token from an admin (`autopilot admin token create USER --scope all`), then run `autopilot login {address}`"
            ),
        ),
        Err(_) => (
            0,
            format!("start the tower with `autopilot serve`, or correct {}", named.source.place()),
        ),
    };
    for &(name, detail) in &stages[..passed] {
        match client.identity().user.filter(|_| name == "token" && passed == 3) {
            Some(user) => checks.ok(name, format_args!("{detail}, as {user}")),
            None => checks.ok(name, detail),
        }
    }
    if let Err(error) = probe {
        let mut error = CliError::from(error);
        error.hints = vec![fix];
        return checks.fail(stages[passed].0, error);
    }
    match version(ctx, named).await {
        Some(theirs) if theirs == env!("CARGO_PKG_VERSION") => {
            checks.ok("tower", format_args!("it is version {theirs} too"))
        }
        Some(theirs) => checks.warn(
            "tower",
            format_args!("it is version {theirs}"),
            "upgrade whichever is older",
        ),
        None => checks.ok("tower", "it doesn't say its version"),
    }
}

async fn version(ctx: &Context, named: &Tower) -> Option<String> {
    let Endpoint::Http { url, headers } = &named.endpoint else { return None };
    let request = autopilot_store_mcp::http_client(url)
        .ok()?
        .get(named.base_url()?.join("api/me"))
        .timeout(tower::timeout(ctx).ok()?);
    let request = headers
        .iter()
        .fold(request, |request, (name, value)| request.header(name, value.expose_secret()));
    Some(
        request.send().await.ok()?.json::<serde_json::Value>().await.ok()?["version"]
            .as_str()?
            .to_owned(),
    )
}
