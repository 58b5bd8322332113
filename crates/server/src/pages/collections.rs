//! Collections: making and sharing them, choosing their tools, and trying one.

use askama::Template;
use autopilot_bridge::api::{
    ALL, AvailableTool, Collection, CollectionChange, CollectionId, Entries, Entry, EntryChange,
    NewCollection, NewEntry,
};
use autopilot_bridge::wire::Raw;
use axum::extract::State;
use serde_json::Value;

use super::{Fields, Here, Pages, Reply, View, assets, go_to, render, view};
use crate::{ApiError, ApiResult, PathArgs};

pub(super) const PATH: &str = "/dashboard/collections";

/// Stands for the description of the collection that every user has.
const ABOUT_ALL: &str = "Every bridged tool of its owner, kept up to date";

/// How much of a tool's result is shown, in characters.
const RESULT_LENGTH: usize = 50_000;

#[derive(Template)]
#[template(path = "collections.html")]
struct Collections {
    view: View,
    collections: Vec<Collection>,
}

impl Collections {
    fn has_no_tools(&self) -> bool {
        self.collections.iter().all(|collection| collection.tools.is_empty())
    }
}

pub(super) async fn list(State(pages): Here, view: View) -> Reply {
    let collections = pages.relay.collections(&view.caller).await?;
    Ok(render(&Collections { view, collections }))
}

pub(super) async fn create(State(pages): Here, view: View, fields: Fields) -> Reply {
    let new = NewCollection {
        name: fields.text("name").to_owned(),
        description: fields.filled("description"),
        list_offline: false,
    };
    go_to(&format!("{PATH}/{}", pages.relay.create_collection(&view.caller, new).await?.id))
}

/// What came of trying a tool.
struct Trial {
    status: &'static str,
    /// The result's text blocks, or why there is no result.
    text: String,
    /// The whole result, as the tool wrote it.
    json: Option<String>,
}

impl Trial {
    fn new(outcome: ApiResult<Raw>) -> Self {
        let raw = match outcome {
            Ok(raw) => raw,
            Err(error) => return Self { status: "error", text: error.message, json: None },
        };
        let result: Value = serde_json::from_str(raw.get()).unwrap_or_default();
        let blocks = result["content"].as_array().into_iter().flatten();
        let texts: Vec<_> = blocks.filter_map(|block| block["text"].as_str()).collect();
        Self {
            status: if result["isError"] == true { "error" } else { "ok" },
            text: view::clip(texts.join("\n\n"), RESULT_LENGTH),
            json: Some(view::clip(raw.get(), RESULT_LENGTH)),
        }
    }
}

#[derive(Template)]
#[template(path = "collection.html")]
struct CollectionPage {
    view: View,
    fields: Fields,
    collection: Collection,
    /// Only the owner sees these.
    entries: Option<Entries>,
    trial: Option<Trial>,
}

impl CollectionPage {
    fn may_change(&self) -> bool {
        self.collection.mine && self.collection.slug != ALL && self.view.may("collection:write")
    }

    fn held(&self) -> &[Entry] {
        self.entries.as_ref().map_or(&[], |entries| &entries.bridge_tools)
    }

    fn connected_tools(&self) -> &[AvailableTool] {
        self.entries.as_ref().map_or(&[], |entries| &entries.available_tools)
    }

    fn holds(&self, tool: &AvailableTool) -> bool {
        self.collection.tools.iter().any(|held| held.name == tool.listed_name)
    }

    fn addable(&self) -> Vec<&AvailableTool> {
        self.connected_tools().iter().filter(|tool| !self.holds(tool)).collect()
    }

    /// The schema of a tool's arguments, laid out for reading.
    fn schema(tool: &AvailableTool) -> String {
        let schema = tool
            .input_schema
            .as_ref()
            .and_then(|raw| serde_json::from_str::<Value>(raw.get()).ok());
        view::clip(format_args!("{:#}", schema.unwrap_or_default()), 5000)
    }
}

async fn page(
    pages: &Pages,
    view: View,
    id: CollectionId,
    fields: Fields,
    trial: Option<Trial>,
) -> Reply {
    let collection = pages.relay.collection(&view.caller, id).await?;
    let entries =
        if collection.mine { Some(pages.relay.entries(&view.caller, id).await?) } else { None };
    Ok(render(&CollectionPage { view, fields, collection, entries, trial }))
}

pub(super) async fn show(
    State(pages): Here,
    view: View,
    PathArgs(id): PathArgs<CollectionId>,
    fields: Fields,
) -> Reply {
    page(&pages, view, id, fields, None).await
}

pub(super) async fn change(
    State(pages): Here,
    view: View,
    PathArgs(id): PathArgs<CollectionId>,
    fields: Fields,
) -> Reply {
    let (relay, caller) = (&pages.relay, &view.caller);
    match fields.text("action") {
        "edit" => {
            let change = CollectionChange {
                name: fields.filled("name"),
                description: Some(fields.filled("description")),
                list_offline: Some(fields.has("list_offline")),
            };
            relay.change_collection(caller, id, change).await?;
        }
        "delete" => return relay.delete_collection(caller, id).await.and_then(|()| go_to(PATH)),
        action @ ("share" | "unshare") => {
            relay.share(caller, id, fields.text("user"), action == "share").await?;
        }
        "add" => {
            let tools = relay.entries(caller, id).await?.available_tools;
            let tool = tools.into_iter().find(|tool| fields.is("tool", &tool.listed_name));
            let tool = tool
                .ok_or_else(|| ApiError::conflict("no connected laptop has that tool any more"))?;
            let bridge_id = Some(tool.bridge_id.to_string());
            let new = NewEntry {
                server_id: tool.server_id,
                tool_name: tool.name,
                bridge_id,
                ..NewEntry::default()
            };
            relay.add_entry(caller, id, new).await?;
        }
        "label" => {
            let change = EntryChange {
                display_name: Some(fields.filled("display_name")),
                note: Some(fields.filled("note")),
            };
            relay.change_entry(caller, id, fields.required("entry")?, change).await?;
        }
        "remove" => {
            relay.remove_entry(caller, id, fields.required("entry")?).await?;
        }
        _ => return Err(fields.unknown_action()),
    }
    go_to(&format!("{PATH}/{id}"))
}

pub(super) async fn try_tool(
    State(pages): Here,
    view: View,
    PathArgs(id): PathArgs<CollectionId>,
    fields: Fields,
) -> Reply {
    let outcome = async {
        let arguments = fields.filled("arguments").unwrap_or_else(|| "{}".into());
        let not_an_object = |cause: &dyn std::fmt::Display| {
            ApiError::bad_request(format!(
                "The tool was not called: its arguments must be a JSON object ({cause})."
            ))
        };
        let arguments: Raw =
            serde_json::from_str(&arguments).map_err(|error| not_an_object(&error))?;
        if !arguments.get().starts_with('{') {
            return Err(not_an_object(&"put them between { and }"));
        }
        pages.relay.try_tool(&view.caller, id, fields.text("tool"), Some(arguments)).await
    };
    let trial = Trial::new(outcome.await);
    page(&pages, view, id, fields, Some(trial)).await
}
