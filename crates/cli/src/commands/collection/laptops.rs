//! A user's laptops.

use autopilot_bridge::api::Laptop;
use autopilot_core::text::excerpt;
use autopilot_core::time;
use autopilot_store_local::zone;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Client;
use crate::error::{CliError, CliResult, Exit};
use crate::output::{Align, Output, Table};

async fn fetch_laptops(tower: &Client) -> CliResult<Vec<Laptop>> {
    #[derive(Deserialize)]
    struct Overview {
        #[serde(default)]
        laptops: Vec<Laptop>,
    }
    Ok(tower.get::<Overview>("user/bridge").await?.laptops)
}

pub(super) async fn list(tower: &Client, out: Output) -> CliResult {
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
