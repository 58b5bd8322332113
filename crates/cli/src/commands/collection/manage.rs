//! Collections themselves: making, listing, changing and sharing them.

use autopilot_bridge::api::{Collection, CollectionChange, NewCollection};
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};

use super::client::Client;
use crate::error::CliResult;
use crate::output::{Align, Output, Table};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  autopilot collection create notes --description \"Read my notes\""
)]
pub(super) struct Create {
    /// Letters, digits, spaces, `-` and `_`
    name: String,
    /// What it is for; agents are told this
    #[arg(long)]
    description: Option<String>,
    /// List tools while their laptop is away, for agents that list only once
    #[arg(long)]
    list_offline: bool,
}

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  autopilot collection edit all --list-offline on")]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub(super) struct Edit {
    /// The collection
    collection: String,
    /// A new name; the address stays
    #[arg(long, group = "change")]
    name: Option<String>,
    /// A new description; an empty one clears it
    #[arg(long, group = "change")]
    description: Option<String>,
    /// Whether to list tools while their laptop is away
    #[arg(long, group = "change", value_name = "on|off", hide_possible_values = true, value_parser = clap::builder::BoolishValueParser::new())]
    list_offline: Option<bool>,
}

#[derive(Debug, clap::Args)]
pub(super) struct Share {
    /// The collection
    collection: String,
    /// The user's name on the tower
    user: String,
}

/// A collection with its whole address.
#[derive(Serialize)]
pub(super) struct Shown<'a> {
    #[serde(flatten)]
    collection: &'a Collection,
    url: String,
}

pub(super) fn shown<'a>(collection: &'a Collection, tower: &Client) -> Shown<'a> {
    Shown { collection, url: tower.url.join(&collection.path).into() }
}

/// What the commands know a collection by.
fn label(collection: &Collection) -> String {
    if collection.mine {
        collection.slug.clone()
    } else {
        format!("{}/{}", collection.owner, collection.slug)
    }
}

pub(super) async fn create(args: Create, tower: &Client, out: Output) -> CliResult {
    let Create { name, description, list_offline } = args;
    let request = tower.request(Method::POST, "collections").json(&NewCollection {
        name,
        description,
        list_offline,
    });
    let collection: Collection = tower.send(request).await?;
    let (shown, slug) = (shown(&collection, tower), &collection.slug);
    out.result(&shown, |text| {
        text.line(format_args!("Created `{slug}` at {}", shown.url));
        text.line(format_args!("Add tools with: autopilot collection add {slug} SERVER [TOOL]..."));
    })
}

pub(super) async fn list(tower: &Client, out: Output) -> CliResult {
    let collections: Vec<Collection> = tower.get("collections").await?;
    let all: Vec<_> = collections.iter().map(|collection| shown(collection, tower)).collect();
    out.result(&json!({ "collections": all }), |text| {
        let headings = [
            ("COLLECTION", Align::Left),
            ("TOOLS", Align::Right),
            ("ONLINE", Align::Right),
            ("SHARED WITH", Align::Left),
            ("URL", Align::Left),
        ];
        let mut table = Table::new(&headings);
        for Shown { collection, url } in &all {
            let online = collection.tools.iter().filter(|tool| tool.available).count();
            let guests = match &collection.shared_with[..] {
                _ if !collection.mine => "you".into(),
                [] => "-".into(),
                guests => guests.join(", "),
            };
            table.row([
                &label(collection),
                &collection.tools.len().to_string(),
                &online.to_string(),
                &guests,
                url,
            ]);
        }
        table.render(text);
    })
}

pub(super) async fn edit(args: Edit, tower: &Client, out: Output) -> CliResult {
    let (_, path) = tower.own(&args.collection).await?;
    let change = CollectionChange {
        name: args.name,
        description: args.description.map(Some),
        list_offline: args.list_offline,
    };
    let collection = tower.send(tower.request(Method::PATCH, &path).json(&change)).await?;
    out.result(&shown(&collection, tower), |text| {
        text.line(format_args!("Changed `{}`.", collection.slug));
    })
}

pub(super) async fn delete(name: &str, tower: &Client, out: Output) -> CliResult {
    let (collection, path) = tower.own(name).await?;
    let deleted: Value = tower.send(tower.request(Method::DELETE, &path)).await?;
    out.result(&deleted, |text| {
        text.line(format_args!("Deleted `{}`.", collection.slug));
    })
}

pub(super) async fn share(args: Share, shared: bool, tower: &Client, out: Output) -> CliResult {
    let (_, path) = tower.own(&args.collection).await?;
    let user: String = url::form_urlencoded::byte_serialize(args.user.as_bytes()).collect();
    let method = if shared { Method::PUT } else { Method::DELETE };
    let collection = tower.send(tower.request(method, &format!("{path}/shares/{user}"))).await?;
    out.result(&shown(&collection, tower), |text| {
        let (Collection { owner, slug, .. }, user) = (&collection, &args.user);
        if shared {
            text.line(format_args!(
                "Shared `{slug}` with {user}, who knows it as `{owner}/{slug}`."
            ));
            text.line(format_args!(
                "They can call only what your laptop grants: autopilot bridge grant {user} SERVER"
            ));
        } else {
            text.line(format_args!("`{slug}` is no longer shared with {user}."));
        }
    })
}

pub(super) async fn url(name: &str, tower: &Client, out: Output) -> CliResult {
    let collection = tower.collection(name).await?;
    let url = shown(&collection, tower).url;
    // Agents put this before each tool's name, and the two together must stay short.
    let name: String =
        collection.slug.trim_start_matches(['-', '_']).replace('_', "-").chars().take(13).collect();
    let header = "Authorization: Bearer ${AUTOPILOT_TOKEN}";
    let words = ["claude", "mcp", "add", "--transport", "http", &name, &url, "--header", header];
    let command = shlex::try_join(words).unwrap_or_default();
    let entry = json!({ "type": "http", "url": url, "headers": { "Authorization": "Bearer ${AUTOPILOT_TOKEN}" } });
    out.result(&json!({ "url": url, "command": command, "mcpServers": { name: entry } }), |text| {
        text.line(&url).line("\nAdd it to Claude Code, with a token that has the scope mcp:execute in AUTOPILOT_TOKEN:");
        text.line(format_args!("  {command}"));
    })
}
