//! Where alerts about a user's laptops go.

use std::time::Duration;

use autopilot_bridge::api::{Preferences, PreferencesChange};
use reqwest::Method;
use serde_json::Value;

use super::client::Client;
use crate::error::CliResult;
use crate::output::Output;

const PREFERENCES: &str = "user/bridge/preferences";

/// The tower waits 10 s for a webhook, and may have to look up its name first.
const WEBHOOK_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  autopilot collection alerts --webhook https://chat.example/hooks/abc --test"
)]
pub(super) struct Args {
    /// Post alerts to this address
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
    /// Stop posting alerts
    #[arg(long, conflicts_with_all = ["webhook", "test"])]
    off: bool,
    /// Send a test alert
    #[arg(long)]
    test: bool,
}

pub(super) async fn change(change: &PreferencesChange, tower: &Client) -> CliResult<Preferences> {
    tower
        .send(tower.request(Method::PATCH, PREFERENCES).json(change).timeout(WEBHOOK_PATIENCE))
        .await
}

pub(super) async fn run(args: Args, tower: &Client, out: Output) -> CliResult {
    if args.off || args.webhook.is_some() {
        change(&PreferencesChange { log_payloads: None, webhook: Some(args.webhook) }, tower)
            .await?;
    }
    if args.test {
        tower
            .send::<Value>(
                tower.request(Method::POST, "user/bridge/test-alert").timeout(WEBHOOK_PATIENCE),
            )
            .await?;
    }
    let preferences: Preferences = tower.get(PREFERENCES).await?;
    out.result(&preferences, |text| {
        match &preferences.webhook {
            Some(origin) => text.line(format_args!("Alerts go to a webhook at {origin}.")),
            None => text.line(
                "Alerts are off. Turn them on with: autopilot collection alerts --webhook URL",
            ),
        };
        if let Some(error) = &preferences.webhook_error {
            text.line(format_args!("The last one wasn't delivered: {error}"));
        } else if args.test {
            text.line("The test alert was delivered.");
        }
    })
}
