//! The tools in a collection.

use std::sync::Arc;

use autopilot_bridge::api::{
    AvailableTool, BridgeStatus, CollectionId, Entries, Entry, EntryChange, EntryId, NewEntry,
};
use autopilot_bridge::wire::{self, Raw};
use autopilot_core::text::excerpt;
use autopilot_core::time;
use autopilot_store_local::sql;
use http::StatusCode;
use serde::Deserialize;

use super::Relay;
use super::account::{Account, Collection, Tool};
use super::collections::limit_exceeded;
use super::fields::Fields;
use crate::{ApiError, ApiResult, Caller};

const MAX_ENTRIES: usize = 50;

/// What the routes show of a tool's definition.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    description: Option<String>,
    input_schema: Option<Raw>,
}

impl Summary {
    fn of(tool: &wire::Tool) -> Self {
        serde_json::from_str(tool.whole().get()).unwrap_or_default()
    }
}

fn check_labels(
    fields: &mut Fields,
    display_name: Option<&str>,
    note: Option<&str>,
) -> ApiResult<()> {
    fields.length("displayName", display_name, 0..=100).length("note", note, 0..=500).finish()
}

fn unless_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

impl Relay {
    /// An entry, with what its laptop says of the tool.
    fn entry(&self, collection: &Collection, id: EntryId) -> ApiResult<Entry> {
        let entry = collection.entries.iter().find(|entry| entry.id == id).cloned();
        let mut entry = entry
            .ok_or_else(|| ApiError::not_found(format!("this collection has no entry `{id}`")))?;
        let mut tools = collection.items.iter().map(|item| &item.tool);
        if let Some(tool) =
            tools.find(|tool| tool.is(entry.bridge_id, &entry.server_id, &entry.tool_name))
        {
            (entry.laptop, entry.listed_name) =
                (Some(tool.laptop.name.clone()), Some(tool.name.clone()));
            if let Some(offered) = &tool.offered {
                entry.server_name = Some(offered.server_name.clone());
                entry.description = Summary::of(offered).description;
                entry.available = self.is_connected(tool.laptop.key);
            }
        }
        Ok(entry)
    }

    /// The entries of one of the caller's collections, and the tools that could be added.
    pub async fn entries(&self, caller: &Caller, id: CollectionId) -> ApiResult<Entries> {
        let (account, collection) = self.owned(caller, id).await?;
        let available = |tool: &Arc<Tool>| {
            let offered = tool.offered.as_ref().filter(|_| self.is_connected(tool.laptop.key))?;
            let Summary { description, input_schema } = Summary::of(offered);
            Some(AvailableTool {
                bridge_id: tool.laptop.key.id,
                laptop: tool.laptop.name.clone(),
                server_id: tool.server_id.clone(),
                server_name: offered.server_name.clone(),
                name: tool.tool_name.clone(),
                listed_name: tool.name.clone(),
                description,
                input_schema,
            })
        };
        let is_connected = account.laptops.iter().any(|laptop| self.is_connected(laptop.key));
        Ok(Entries {
            bridge_tools: collection
                .entries
                .iter()
                .map(|entry| self.entry(&collection, entry.id))
                .collect::<ApiResult<_>>()?,
            bridge_status: if is_connected {
                BridgeStatus::Connected
            } else {
                BridgeStatus::Disconnected
            },
            available_tools: account.tools.iter().filter_map(available).collect(),
        })
    }

    /// The registered tool that `new` means. Where several laptops have it, those that are connected count.
    fn choose<'a>(&self, account: &'a Account, new: &NewEntry) -> ApiResult<&'a Tool> {
        if account.laptops.is_empty() {
            let message = "you have no bridge yet: run `autopilot bridge start` on a laptop";
            return Err(ApiError::new(StatusCode::BAD_REQUEST, "NO_BRIDGE", message));
        }
        let is_meant = |tool: &&Arc<Tool>| {
            let is_laptop = |laptop: &String| {
                *laptop == tool.laptop.name || laptop.parse() == Ok(tool.laptop.key.id)
            };
            (tool.offered.is_some()
                && tool.server_id == new.server_id
                && tool.tool_name == new.tool_name)
                && new.bridge_id.as_ref().is_none_or(is_laptop)
        };
        let tools = account.tools.iter().filter(is_meant);
        let (connected, away): (Vec<_>, Vec<_>) =
            tools.partition(|tool| self.is_connected(tool.laptop.key));
        let name = format!("{}/{}", excerpt(&new.server_id), excerpt(&new.tool_name));
        match if connected.is_empty() { away } else { connected }.as_slice() {
            [tool] => Ok(tool),
            [] => {
                let message = format!(
                    "no laptop of yours offers `{name}`: see `autopilot collection show all`"
                );
                Err(ApiError::new(StatusCode::NOT_FOUND, "TOOL_NOT_FOUND", message))
            }
            several => {
                let laptops: Vec<_> = several.iter().map(|tool| &*tool.laptop.name).collect();
                let message = format!(
                    "`{name}` is on several laptops ({}): name one in `bridgeId`",
                    laptops.join(", ")
                );
                Err(ApiError::new(StatusCode::CONFLICT, "AMBIGUOUS_TOOL", message))
            }
        }
    }

    /// Adds a tool of one of the caller's laptops to one of their collections.
    pub async fn add_entry(
        &self,
        caller: &Caller,
        id: CollectionId,
        new: NewEntry,
    ) -> ApiResult<Entry> {
        let (account, collection) = self.changeable(caller, id).await?;
        let mut fields = Fields::default();
        fields.length("serverId", Some(&new.server_id), 1..=100).length(
            "toolName",
            Some(&new.tool_name),
            1..=100,
        );
        check_labels(&mut fields, new.display_name.as_deref(), new.note.as_deref())?;
        let is_full = || {
            limit_exceeded(format!(
                "a collection holds at most {MAX_ENTRIES} tools: remove one first"
            ))
        };
        if collection.entries.len() >= MAX_ENTRIES {
            return Err(is_full());
        }
        let (tool, entry) = (self.choose(&account, &new)?, EntryId::generate());
        let insert = sql!(
            "INSERT INTO collection_tools (id, collection_id, bridge_id, server_id, tool_name, display_name, note, created_at, updated_at)
             SELECT $1, id, $3, $4, $5, $6, $7, $8, $8 FROM collections
             WHERE id = $2 AND (SELECT COUNT(*) FROM collection_tools WHERE collection_id = $2) < $9
             ON CONFLICT DO NOTHING",
            entry.to_string(),
            id.to_string(),
            tool.laptop.key.id.to_string(),
            new.server_id,
            new.tool_name,
            unless_empty(new.display_name),
            unless_empty(new.note),
            time::now(),
            MAX_ENTRIES
        );
        let is_added = !collection.is_all() && self.commit_one(account.owner, insert).await?;
        let (_, collection) = self.owned(caller, id).await?;
        match collection.tool(&tool.name) {
            _ if is_added => self.entry(&collection, entry),
            Some(_) => {
                let message = format!("`{}` is in `{}` already", tool.name, collection.slug);
                Err(ApiError::new(StatusCode::CONFLICT, "DUPLICATE_TOOL", message))
            }
            None => Err(is_full()),
        }
    }

    /// An entry that the caller may change.
    pub(super) async fn changeable_entry(
        &self,
        caller: &Caller,
        id: CollectionId,
        entry: EntryId,
    ) -> ApiResult<Entry> {
        self.entry(&self.changeable(caller, id).await?.1, entry)
    }

    /// Changes an entry's display name or note.
    pub async fn change_entry(
        &self,
        caller: &Caller,
        id: CollectionId,
        entry: EntryId,
        change: EntryChange,
    ) -> ApiResult<Entry> {
        self.changeable_entry(caller, id, entry).await?;
        let (sets_name, sets_note) = (change.display_name.is_some(), change.note.is_some());
        let (display_name, note) = (change.display_name.flatten(), change.note.flatten());
        check_labels(&mut Fields::default(), display_name.as_deref(), note.as_deref())?;
        let update = sql!(
            "UPDATE collection_tools SET display_name = CASE WHEN $2 = 1 THEN $3 ELSE display_name END,
             note = CASE WHEN $4 = 1 THEN $5 ELSE note END, updated_at = $6 WHERE id = $1",
            entry.to_string(),
            sets_name,
            unless_empty(display_name),
            sets_note,
            unless_empty(note),
            time::now()
        );
        self.commit_one(caller.user_id(), update).await?;
        self.changeable_entry(caller, id, entry).await
    }

    /// Takes a tool out of a collection, and gives the entry as it was.
    pub async fn remove_entry(
        &self,
        caller: &Caller,
        id: CollectionId,
        entry: EntryId,
    ) -> ApiResult<Entry> {
        let removed = self.changeable_entry(caller, id, entry).await?;
        self.commit_one(
            caller.user_id(),
            sql!("DELETE FROM collection_tools WHERE id = $1", entry.to_string()),
        )
        .await?;
        Ok(removed)
    }
}
