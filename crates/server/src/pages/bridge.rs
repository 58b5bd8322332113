//! The viewer's laptops, and the calls of their tools.

use askama::Template;
use autopilot_bridge::api::{BridgeStatus, CallQuery, Laptop, LoggedCall, Outcome};
use autopilot_core::{Page, time};
use axum::extract::State;
use strum::VariantArray;

use super::{Fields, Here, ROWS, Reply, View, assets, go_to, render, view};

pub(super) const PATH: &str = "/dashboard/settings/bridge";

const AGES: [(&str, &str); 3] =
    [("1h", "Last hour"), ("24h", "Last 24 hours"), ("7d", "Last 7 days")];

#[derive(Template)]
#[template(path = "bridge.html")]
struct Bridge {
    view: View,
    fields: Fields,
    status: BridgeStatus,
    laptops: Vec<Laptop>,
    calls: Page<LoggedCall>,
}

pub(super) async fn show(State(pages): Here, view: View, fields: Fields) -> Reply {
    let since = fields.filled("since").map(|age| time::parse_since(&age, time::now(), &view.zone));
    let query = CallQuery {
        caller: fields.filled("caller"),
        tool: fields.filled("tool"),
        outcome: fields.optional("outcome")?,
        since: since.transpose()?,
        limit: Some(ROWS),
        cursor: fields.page().cursor,
    };
    let (relay, caller) = (&pages.relay, &view.caller);
    let (laptops, calls) =
        tokio::try_join!(relay.laptops(caller), relay.calls(caller, None, query))?;
    let status =
        laptops.iter().map(|laptop| laptop.status).min().unwrap_or(BridgeStatus::NeverConnected);
    Ok(render(&Bridge { view, fields, status, laptops, calls }))
}

pub(super) async fn forget(State(pages): Here, view: View, fields: Fields) -> Reply {
    pages.relay.forget_laptop(&view.caller, fields.required("laptop")?).await?;
    go_to(PATH)
}
