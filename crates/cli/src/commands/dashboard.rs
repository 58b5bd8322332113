//! `autopilot dashboard`.

use std::time::Duration;

use autopilot_core::{Endpoint, StoreError, StoreResult};
use autopilot_detect::BaseUrl;
use autopilot_store_mcp::{describe_error, http_client};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use crate::backend::{self, Backend};
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  autopilot dashboard\n  autopilot dashboard --print --tower https://tower.example"
)]
pub(crate) struct Args {
    /// Print the one-time link, and open no browser
    #[arg(long)]
    print: bool,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    let link = backend::with(ctx, link)?;
    ctx.out.result(&json!({ "url": link }), |text| {
        text.line(&link);
    })?;
    if !args.print && !ctx.out.json {
        match open::that_detached(&link) {
            Ok(()) => ctx.out.notice("Opening that link, which signs you in once."),
            Err(error) => ctx
                .out
                .warn(format_args!("can't start a browser ({error}): open that link yourself")),
        }
    }
    Ok(())
}

/// A link to this project's page, or to the overview if the tower doesn't know the project yet.
async fn link(backend: &Backend) -> CliResult<String> {
    let tower = backend.detection.tower.as_ref().and_then(|tower| match &tower.endpoint {
        Endpoint::Http { headers, .. } => {
            Some((tower.base_url()?, headers, backend.client.as_ref()?))
        }
        Endpoint::Stdio { .. } => None,
    });
    let Some((url, headers, client)) = tower else {
        return Err(CliError::new(
            Exit::Config,
            "the dashboard is a tower's, and this project has no tower's address",
        )
        .hint("pass `--tower URL`, or set the project up with `autopilot init --tower URL`"));
    };
    // First, so that an outage or a refused token is explained as it is everywhere else.
    client.probe().await?;
    let project = backend.project().await?.and_then(|project| client.current_id(project));
    let page = project.map_or_else(|| "/".to_owned(), |project| format!("/projects/{project}"));
    let http = http_client(url.url()).map_err(|error| CliError::new(Exit::Config, error))?;
    Ok(ask(&http, &url, headers, &page).await?)
}

async fn ask(
    http: &reqwest::Client,
    url: &BaseUrl,
    headers: &[(String, SecretString)],
    page: &str,
) -> StoreResult<String> {
    let request =
        http.post(url.join("api/sign-in-links")).timeout(PATIENCE).json(&json!({ "next": page }));
    let request = headers
        .iter()
        .fold(request, |request, (name, value)| request.header(name, value.expose_secret()));
    let reply =
        request.send().await.map_err(|error| StoreError::Unreachable(describe_error(&error)))?;
    let (status, body) = (reply.status(), reply.json::<Value>().await.unwrap_or_default());
    // The system would open a `file:` address, or any other scheme, just as readily.
    let is_web = |link: &&str| link.starts_with("https://") || link.starts_with("http://");
    body["url"].as_str().filter(is_web).map(str::to_owned).ok_or_else(|| {
        let cause = format!(
            "{url} gave no sign-in link: {}",
            body["error"]["message"].as_str().unwrap_or(status.as_str())
        );
        match status.as_u16() {
            403 => StoreError::Forbidden(cause),
            503 => StoreError::Database(cause),
            _ => StoreError::Protocol(cause),
        }
    })
}
