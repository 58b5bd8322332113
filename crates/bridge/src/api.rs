//! The JSON of the tower's routes for bridges, collections and the call log.

use autopilot_core::{Cursor, uuid_id};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::wire::{BridgeId, Raw};

uuid_id!(
    /// Names a collection.
    CollectionId,
    "a collection"
);
uuid_id!(
    /// Names a tool's entry in one collection.
    EntryId,
    "an entry"
);

/// The slug of the collection that holds every tool of its owner.
pub const ALL: &str = "all";

/// The slug that a collection of this name gets.
pub fn slug(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join("-").to_lowercase()
}

/// How a laptop stands with the tower, best first.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BridgeStatus {
    /// Its tools can be called.
    Connected,
    /// It fell silent, or lost its connection, without saying goodbye.
    Stale,
    /// It said goodbye.
    Disconnected,
    /// The user has no laptop.
    NeverConnected,
}

/// A laptop that has registered.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Laptop {
    /// Its id among its owner's laptops.
    pub id: BridgeId,
    /// The name that it goes by.
    pub name: String,
    /// Whether it is there.
    pub status: BridgeStatus,
    /// When the tower last heard from it.
    #[schemars(with = "String")]
    pub last_seen: Timestamp,
    /// The version of its client.
    pub client_version: Option<String>,
    /// Its platform.
    #[serde(rename = "clientOS")]
    pub client_os: Option<String>,
    /// How many tools it registered.
    pub tool_count: usize,
    /// Its servers.
    pub servers: Vec<Server>,
}

/// A server on a laptop.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Server {
    /// Its id on the laptop.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Whether it took calls when the laptop last said.
    pub running: bool,
    /// What is wrong with it.
    pub cause: Option<String>,
    /// How many tools it has.
    pub tool_count: usize,
    /// Their own names.
    pub tools: Vec<String>,
}

/// A collection, as its owner or a guest sees it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Collection {
    /// Its id.
    pub id: CollectionId,
    /// Its owner's name.
    pub owner: String,
    /// Whether the viewer is the owner.
    pub mine: bool,
    /// Its name in addresses, which never changes.
    pub slug: String,
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: Option<String>,
    /// Whether it lists the tools of laptops that are away.
    pub list_offline: bool,
    /// The users it is shared with. A guest sees none.
    pub shared_with: Vec<String>,
    /// The tools that the viewer may call when their laptops are connected.
    pub tools: Vec<CollectionTool>,
    /// Its MCP endpoint, below the tower's base address.
    pub path: String,
}

/// A tool of a collection, under the name that calls it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CollectionTool {
    /// The name that agents see.
    pub name: String,
    /// The id of its laptop.
    pub bridge_id: BridgeId,
    /// The name of its laptop.
    pub laptop: String,
    /// Its server.
    pub server_id: String,
    /// Its own name.
    pub tool_name: String,
    /// Whether its laptop is connected.
    pub available: bool,
}

/// What makes a collection.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NewCollection {
    /// 1 to 100 letters, digits, spaces, `-` or `_`.
    pub name: String,
    /// At most 500 characters.
    pub description: Option<String>,
    /// Whether to list the tools of laptops that are away.
    pub list_offline: bool,
}

/// A field of a change: absent keeps the value, and null clears it.
pub type Patch<T> = Option<Option<T>>;

fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Patch<String>, D::Error> {
    Option::deserialize(field).map(Some)
}

/// A change to a collection.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CollectionChange {
    /// A new name. The slug stays.
    pub name: Option<String>,
    /// A new description.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub description: Patch<String>,
    /// Whether to list the tools of laptops that are away.
    pub list_offline: Option<bool>,
}

/// A tool's entry in a collection.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The entry's id.
    pub id: EntryId,
    /// The laptop's id.
    pub bridge_id: BridgeId,
    /// The tool's server.
    pub server_id: String,
    /// The tool's own name.
    pub tool_name: String,
    /// Listed as the tool's title.
    pub display_name: Option<String>,
    /// The owner's note, which agents don't see.
    pub note: Option<String>,
    /// When it was added.
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// When it was last changed.
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
    /// The laptop's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub laptop: Option<String>,
    /// The name that agents see.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listed_name: Option<String>,
    /// The server's name, while the tool is registered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_name: Option<String>,
    /// The tool's description, while it is registered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Whether it is registered and its laptop is connected.
    pub available: bool,
}

/// A collection's entries, and the tools that could be added.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Entries {
    /// The entries, oldest first.
    pub bridge_tools: Vec<Entry>,
    /// `connected` if any of the owner's laptops is, else `disconnected`.
    pub bridge_status: BridgeStatus,
    /// The tools of the connected laptops.
    pub available_tools: Vec<AvailableTool>,
}

/// A tool of a connected laptop.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AvailableTool {
    /// The laptop's id.
    pub bridge_id: BridgeId,
    /// The laptop's name.
    pub laptop: String,
    /// The tool's server.
    pub server_id: String,
    /// The server's name.
    pub server_name: String,
    /// The tool's own name.
    pub name: String,
    /// The name that agents see.
    pub listed_name: String,
    /// What it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The schema of its arguments.
    #[schemars(with = "serde_json::Value")]
    pub input_schema: Option<Raw>,
}

/// What adds a tool to a collection.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NewEntry {
    /// The tool's server.
    pub server_id: String,
    /// The tool's own name.
    pub tool_name: String,
    /// The laptop's id or name, where several have the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bridge_id: Option<String>,
    /// At most 100 characters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
    /// At most 500 characters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// A change to an entry.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct EntryChange {
    /// At most 100 characters.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub display_name: Patch<String>,
    /// At most 500 characters.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub note: Patch<String>,
}

/// How a relayed call ended.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    /// The tool answered.
    Ok,
    /// The tool, its server or the bridge reported an error.
    Error,
    /// It didn't run, since the laptop was away.
    Offline,
    /// It didn't run, since a limit or the lack of a grant forbade it.
    Refused,
    /// The caller cancelled it, hung up or lost access.
    Cancelled,
    /// It went too long without progress.
    Timeout,
    /// It was sent, and no answer can come any more. It may have run.
    Unknown,
}

impl Outcome {
    /// The name of each outcome.
    pub fn names() -> impl Iterator<Item = &'static str> {
        <Self as strum::VariantArray>::VARIANTS.iter().map(Into::into)
    }
}

/// A line of the call log.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoggedCall {
    /// When the call arrived.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// Who called.
    pub caller: String,
    /// The collection's slug.
    pub collection: String,
    /// The name that the tool is listed under.
    pub tool: String,
    /// The laptop's name.
    pub laptop: String,
    /// How long it took.
    pub duration_micros: i64,
    /// How it ended.
    pub outcome: Outcome,
    /// The arguments as JSON text, cut short if long, when the owner logs payloads.
    pub arguments: Option<String>,
    /// The result, likewise.
    pub result: Option<String>,
}

/// Which lines of the call log to list, newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CallQuery {
    /// Only this user's calls.
    pub caller: Option<String>,
    /// Only calls of the tool that is listed under this name.
    pub tool: Option<String>,
    /// Only calls that ended so.
    pub outcome: Option<Outcome>,
    /// Only calls at or after this time.
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    /// The most lines to give: 50 unless told, and at most 500.
    pub limit: Option<usize>,
    /// The cursor of the page before.
    pub cursor: Option<Cursor>,
}

/// What a user has chosen for their bridges.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preferences {
    /// Whether the call log keeps arguments and results.
    pub log_payloads: bool,
    /// The origin of the webhook for alerts. The rest of its address is a secret.
    pub webhook: Option<String>,
    /// Why the latest alert wasn't delivered.
    pub webhook_error: Option<String>,
}

/// A change to [`Preferences`].
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PreferencesChange {
    /// Whether the call log keeps arguments and results.
    pub log_payloads: Option<bool>,
    /// The address of the webhook for alerts.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub webhook: Patch<String>,
}
