//! Laptops, their alerts and the call log.

use std::time::Duration;

use autopilot_bridge::api::{
    CallQuery, Laptop, LoggedCall, Outcome, Preferences, PreferencesChange,
};
use autopilot_core::text::excerpt;
use autopilot_core::{Page, time};
use autopilot_store_local::zone;
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use jiff::tz::TimeZone;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Client;
use crate::error::{CliError, CliResult, Exit};
use crate::output::{Align, Output, Table, Text};

const PREFERENCES: &str = "user/bridge/preferences";

/// The tower waits 10 s for a webhook, and may have to look up its name first.
const WEBHOOK_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  autopilot collection log --since 2h --outcome error\n  autopilot collection log --payloads on"
)]
pub(super) struct Log {
    /// Only calls through this collection; of another user's (OWNER/NAME), you see your own calls
    collection: Option<String>,
    /// How many of the latest calls to show; 0 is all
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    /// Only calls since a date, an instant or an age such as 2h
    #[arg(long, value_name = "T")]
    since: Option<String>,
    /// Only calls of the tool that is listed under this name
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only this user's calls
    #[arg(long, value_name = "USER")]
    caller: Option<String>,
    /// Only calls that ended so
    #[arg(long, value_parser = PossibleValuesParser::new(Outcome::names()).try_map(|name| name.parse::<Outcome>()))]
    outcome: Option<Outcome>,
    /// From now on, keep the arguments and results of calls to your tools, or don't
    #[arg(long, value_name = "on|off", hide_possible_values = true, value_parser = BoolishValueParser::new())]
    #[arg(conflicts_with_all = ["collection", "limit", "since", "tool", "caller", "outcome"])]
    payloads: Option<bool>,
}

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  autopilot collection alerts --webhook https://chat.example/hooks/abc --test"
)]
pub(super) struct Alerts {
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

async fn change(change: &PreferencesChange, tower: &Client) -> CliResult<Preferences> {
    tower
        .send(tower.request(Method::PATCH, PREFERENCES).json(change).timeout(WEBHOOK_PATIENCE))
        .await
}

pub(super) async fn log(args: Log, tower: &Client, out: Output) -> CliResult {
    if args.payloads.is_some() {
        let preferences =
            change(&PreferencesChange { log_payloads: args.payloads, webhook: None }, tower)
                .await?;
        return out.result(&preferences, |text| {
            text.line(match preferences.log_payloads {
                true => "The call log keeps arguments and results from now on.",
                false => "The call log keeps no arguments or results from now on.",
            });
        });
    }
    let zone = zone::local();
    let since =
        args.since.map(|since| time::parse_since(&since, time::now(), &zone)).transpose()?;
    let path = match &args.collection {
        Some(name) => format!("collections/{}/calls", tower.collection(name).await?.id),
        None => "user/bridge/calls".into(),
    };
    let limit = if args.limit == 0 { usize::MAX } else { args.limit };
    let mut query = CallQuery {
        caller: args.caller,
        tool: args.tool,
        outcome: args.outcome,
        since,
        ..Default::default()
    };
    let mut calls: Vec<LoggedCall> = Vec::new();
    loop {
        query.limit = Some(limit - calls.len());
        let page: Page<_> = tower.send(tower.request(Method::GET, &path).query(&query)).await?;
        calls.extend(page.items);
        query.cursor = page.next_cursor;
        if query.cursor.is_none() || calls.len() >= limit {
            break;
        }
    }
    calls.reverse();
    out.result(&json!({ "calls": calls }), |text| render_calls(&calls, &zone, text))
}

fn render_calls(calls: &[LoggedCall], zone: &TimeZone, text: &mut Text) {
    if calls.is_empty() {
        text.line("No calls.");
        return;
    }
    let mut headings = ["TIME", "CALLER", "COLLECTION", "TOOL", "LAPTOP", "OUTCOME"]
        .map(|heading| (heading, Align::Left))
        .to_vec();
    headings.push(("MS", Align::Right));
    if calls.iter().any(|call| call.arguments.is_some() || call.result.is_some()) {
        headings.extend([("ARGUMENTS", Align::Left), ("RESULT", Align::Left)]);
    }
    let mut table = Table::new(&headings);
    for call in calls {
        let took = format!("{}.{}", call.duration_micros / 1000, call.duration_micros % 1000 / 100);
        let [arguments, result] = [&call.arguments, &call.result]
            .map(|json| excerpt(json.as_deref().unwrap_or_default()));
        let (at, outcome) = (time::display(call.at, zone), call.outcome.to_string());
        table.row([
            &*at,
            &call.caller,
            &call.collection,
            &call.tool,
            &call.laptop,
            &outcome,
            &took,
            &arguments,
            &result,
        ]);
    }
    table.render(text);
}

pub(super) async fn alerts(args: Alerts, tower: &Client, out: Output) -> CliResult {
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

async fn fetch_laptops(tower: &Client) -> CliResult<Vec<Laptop>> {
    #[derive(Deserialize)]
    struct Overview {
        #[serde(default)]
        laptops: Vec<Laptop>,
    }
    Ok(tower.get::<Overview>("user/bridge").await?.laptops)
}

pub(super) async fn laptops(tower: &Client, out: Output) -> CliResult {
    let laptops = fetch_laptops(tower).await?;
    out.result(&json!({ "laptops": laptops }), |text| {
        if laptops.is_empty() {
            text.line("No laptop has connected yet: run `autopilot bridge start` on one.");
            return;
        }
        let headings = ["LAPTOP", "STATUS", "LAST SEEN", "TOOLS", "CLIENT", "ID"];
        let mut table =
            Table::new(&headings.map(|heading| {
                (heading, if heading == "TOOLS" { Align::Right } else { Align::Left })
            }));
        for laptop in &laptops {
            let client: Vec<_> = [&laptop.client_version, &laptop.client_os]
                .into_iter()
                .flatten()
                .cloned()
                .collect();
            let seen = time::display(laptop.last_seen, &zone::local());
            table.row([
                laptop.name.clone(),
                laptop.status.to_string(),
                seen,
                laptop.tool_count.to_string(),
                client.join(" "),
                laptop.id.to_string(),
            ]);
        }
        table.render(text);
        for (laptop, server) in laptops
            .iter()
            .flat_map(|laptop| laptop.servers.iter().map(move |server| (laptop, server)))
        {
            if let Some(cause) = &server.cause {
                text.line(format_args!("{}, server {}: {cause}", laptop.name, server.id));
            }
        }
    })
}

pub(super) async fn forget(name: &str, tower: &Client, out: Output) -> CliResult {
    let mut laptops = fetch_laptops(tower).await?;
    laptops.retain(|laptop| laptop.name == name || name.parse() == Ok(laptop.id));
    let [laptop] = &laptops[..] else {
        return Err(CliError::new(
            Exit::Failed,
            format!("you have {} laptops named `{}`", laptops.len(), excerpt(name)),
        )
        .hint("give an id from `autopilot collection laptops`"));
    };
    let deleted: Value = tower
        .send(tower.request(Method::DELETE, &format!("user/bridge/laptops/{}", laptop.id)))
        .await?;
    out.result(&deleted, |text| {
        text.line(format_args!("Forgot the laptop `{}`.", laptop.name));
    })
}
