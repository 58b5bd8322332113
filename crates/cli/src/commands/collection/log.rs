//! The call log.

use autopilot_bridge::api::{CallQuery, LoggedCall, Outcome, PreferencesChange};
use autopilot_core::text::excerpt;
use autopilot_core::{Page, time};
use autopilot_store_local::zone;
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use jiff::tz::TimeZone;
use reqwest::Method;
use serde_json::json;

use super::alerts::change;
use super::client::Client;
use crate::error::CliResult;
use crate::output::{Align, Output, Table, Text};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  autopilot collection log --since 2h --outcome error\n  autopilot collection log --payloads on"
)]
pub(super) struct Args {
    /// Only calls through this collection; of another user's (OWNER/NAME), you see your own calls
    collection: Option<String>,
    /// How many of the latest calls to show; 0 is all
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = crate::args::limit)]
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

pub(super) async fn run(args: Args, tower: &Client, out: Output) -> CliResult {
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
    let mut query = CallQuery {
        caller: args.caller,
        tool: args.tool,
        outcome: args.outcome,
        since,
        ..Default::default()
    };
    let mut calls: Vec<LoggedCall> = Vec::new();
    loop {
        query.limit = Some(args.limit - calls.len());
        let page: Page<_> = tower.send(tower.request(Method::GET, &path).query(&query)).await?;
        calls.extend(page.items);
        query.cursor = page.next_cursor;
        if query.cursor.is_none() || calls.len() >= args.limit {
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
