//! One owner's laptops, tools and collections, as the database held them at one moment.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use autopilot_bridge::api::{self, ALL, CollectionId};
use autopilot_bridge::wire::{self, BridgeId, Grant, Raw, ServerHealth};
use autopilot_core::{StoreError, StoreResult};
use autopilot_store_local::sql;
use autopilot_store_local::sql::{Db, Row};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::hub::LaptopKey;
use super::names;
use crate::{Caller, UserId};

/// What a laptop last registered.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Offer {
    pub(super) client_version: Option<String>,
    pub(super) client_os: Option<String>,
    pub(super) tools: Vec<Arc<wire::Tool>>,
    pub(super) servers: Vec<ServerHealth>,
    pub(super) grants: Vec<Grant>,
}

#[derive(Debug)]
pub(super) struct Laptop {
    pub(super) key: LaptopKey,
    pub(super) name: String,
    pub(super) is_plain: bool,
    pub(super) has_left: bool,
    pub(super) offer: Offer,
}

/// A tool that has a name, whether or not its laptop still offers it.
#[derive(Debug)]
pub(super) struct Tool {
    /// The name that it is listed under.
    pub(super) name: String,
    pub(super) laptop: Arc<Laptop>,
    pub(super) server_id: String,
    pub(super) tool_name: String,
    pub(super) offered: Option<Arc<wire::Tool>>,
    /// Its place among its owner's tools, by the age of its name.
    seniority: usize,
}

impl Tool {
    /// Whether `caller` owns it, or has its laptop's leave to call it.
    pub(super) fn is_open_to(&self, caller: &Caller) -> bool {
        let covers =
            |grant: &Grant| grant.covers(caller.name().as_str(), &self.server_id, &self.tool_name);
        self.laptop.key.owner == caller.user_id() || self.laptop.offer.grants.iter().any(covers)
    }

    pub(super) fn is(&self, laptop: BridgeId, server_id: &str, tool_name: &str) -> bool {
        self.laptop.key.id == laptop && self.server_id == server_id && self.tool_name == tool_name
    }
}

/// A tool in one collection.
#[derive(Debug)]
pub(super) struct Item {
    pub(super) tool: Arc<Tool>,
    title: Option<String>,
    definition: OnceLock<Option<Raw>>,
}

impl Item {
    fn new(tool: &Arc<Tool>, title: Option<String>) -> Self {
        Self { tool: Arc::clone(tool), title, definition: OnceLock::new() }
    }

    /// The server's own definition under our name, if the laptop offers the tool.
    pub(super) fn definition(&self) -> Option<&RawValue> {
        let rename = || {
            let whole = self.tool.offered.as_ref()?.whole();
            let name = to_raw_value(&self.tool.name).ok()?;
            let title = self.title.as_ref().and_then(|title| to_raw_value(title).ok());
            let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(whole.get()).ok()?;
            fields.insert("name".into(), &name);
            let schema = *fields.entry("inputSchema".into()).or_insert(wire::Tool::any_input());
            let typed = with_object_type(schema);
            fields.extend(typed.as_deref().map(|schema| ("inputSchema".into(), schema)));
            fields.extend(title.as_deref().map(|title| ("title".into(), title)));
            to_raw_value(&fields).ok()
        };
        self.definition.get_or_init(rename).as_deref()
    }
}

/// An input schema with the `type` that it lacks. Clients refuse a whole list over one without.
fn with_object_type(schema: &RawValue) -> Option<Raw> {
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(schema.get()).ok()?;
    let object = to_raw_value("object").ok()?;
    let had_type = fields.insert("type".into(), &object).is_some();
    (!had_type).then(|| to_raw_value(&fields).ok()).flatten()
}

#[derive(Debug)]
pub(super) struct Collection {
    pub(super) id: CollectionId,
    pub(super) slug: String,
    pub(super) name: String,
    pub(super) description: Option<String>,
    pub(super) list_offline: bool,
    /// The users that it is shared with, and their names.
    pub(super) guests: Vec<(UserId, String)>,
    /// As they are stored: what depends on the laptop is left blank.
    pub(super) entries: Vec<api::Entry>,
    pub(super) items: Vec<Item>,
    by_name: HashMap<String, Arc<Tool>>,
}

impl Collection {
    fn new(id: CollectionId, slug: String, name: String) -> Self {
        let (description, list_offline, guests, entries, items, by_name) = Default::default();
        Self { id, slug, name, description, list_offline, guests, entries, items, by_name }
    }

    pub(super) fn is_all(&self) -> bool {
        self.slug == ALL
    }

    /// The tool that a listed name or a long one calls.
    pub(super) fn tool(&self, name: &str) -> Option<&Arc<Tool>> {
        self.by_name.get(name)
    }

    fn stock(&mut self, tools: &[Arc<Tool>]) {
        let of_entry = |entry: &api::Entry| {
            let tool = tools
                .iter()
                .find(|tool| tool.is(entry.bridge_id, &entry.server_id, &entry.tool_name));
            Some(Item::new(tool?, entry.display_name.clone()))
        };
        self.items = match self.is_all() {
            true => tools.iter().map(|tool| Item::new(tool, None)).collect(),
            false => self.entries.iter().filter_map(of_entry).collect(),
        };
        let mut tools: Vec<_> = self.items.iter().map(|item| &item.tool).collect();
        tools.sort_by_key(|tool| tool.seniority);
        let listed = tools.iter().map(|tool| (tool.name.clone(), *tool));
        let long = tools.iter().map(|tool| (names::long(&tool.server_id, &tool.tool_name), *tool));
        for (name, tool) in listed.chain(long) {
            self.by_name.entry(name).or_insert_with(|| Arc::clone(tool));
        }
    }
}

#[derive(Debug)]
pub(super) struct Account {
    pub(super) owner: UserId,
    pub(super) owner_name: String,
    pub(super) revision: i64,
    pub(super) log_payloads: bool,
    /// Oldest first.
    pub(super) laptops: Vec<Arc<Laptop>>,
    /// Those on offer in their laptops' order, and then those that are gone.
    pub(super) tools: Vec<Arc<Tool>>,
    /// `all` first.
    pub(super) collections: Vec<Arc<Collection>>,
}

impl Account {
    pub(super) async fn load(db: &Db, owner: UserId) -> StoreResult<Self> {
        let queries = [
            "SELECT name, COALESCE(revision, 0), COALESCE(log_payloads, 0)
             FROM users LEFT JOIN relay_accounts ON owner_id = id WHERE id = $1",
            "SELECT id, name, instance, has_left, offer FROM bridges WHERE owner_id = $1 ORDER BY created_at, id",
            "SELECT name, bridge_id, server_id, tool_name FROM bridge_tool_names WHERE owner_id = $1 ORDER BY created_at, name",
            "SELECT id, slug, name, description, list_offline FROM collections WHERE owner_id = $1 ORDER BY slug",
            "SELECT c.id, t.id, bridge_id, server_id, tool_name, display_name, note, created_at, updated_at
             FROM collections c JOIN collection_tools t ON collection_id = c.id WHERE owner_id = $1 ORDER BY created_at, t.id",
            "SELECT c.id, u.id, u.name FROM collections c JOIN collection_shares ON collection_id = c.id
             JOIN users u ON u.id = user_id WHERE owner_id = $1 ORDER BY u.name",
        ];
        let outcomes = db.read(queries.map(|text| sql!(text, owner.to_string())).into()).await?;
        let mut outcomes = outcomes.into_iter();
        let [user, laptops, names, collections, entries, shares] =
            queries.map(|_| outcomes.next().unwrap_or_default().rows);
        let user = user.first().ok_or_else(|| StoreError::NotFound("no such user".into()))?;
        let laptops =
            laptops.iter().map(|row| read_laptop(owner, row)).collect::<StoreResult<Vec<_>>>()?;
        let tools = read_tools(&laptops, &names)?;
        let mut collections = read_collections(owner, &collections, &entries, &shares)?;
        collections.iter_mut().for_each(|collection| collection.stock(&tools));
        Ok(Self {
            owner,
            owner_name: user.get(0)?,
            revision: user.get(1)?,
            log_payloads: user.get(2)?,
            laptops,
            tools,
            collections: collections.into_iter().map(Arc::new).collect(),
        })
    }

    /// The collection with this slug or id.
    pub(super) fn collection(&self, name: &str) -> Option<&Arc<Collection>> {
        let by_slug = self.collections.iter().find(|collection| collection.slug == name);
        by_slug.or_else(|| self.collection_by_id(name.parse().ok()?))
    }

    pub(super) fn collection_by_id(&self, id: CollectionId) -> Option<&Arc<Collection>> {
        self.collections.iter().find(|collection| collection.id == id)
    }

    /// Whether `caller` owns the collection, or is its guest.
    pub(super) fn admits(&self, caller: &Caller, collection: &Collection) -> bool {
        let user = caller.user_id();
        self.owner == user || collection.guests.iter().any(|(guest, _)| *guest == user)
    }
}

fn read_laptop(owner: UserId, row: &Row) -> StoreResult<Arc<Laptop>> {
    Ok(Arc::new(Laptop {
        key: LaptopKey { owner, id: row.parse(0)? },
        name: row.get(1)?,
        is_plain: row.get::<Option<&str>>(2)?.is_none(),
        has_left: row.get(3)?,
        offer: row.json(4)?,
    }))
}

fn read_tools(laptops: &[Arc<Laptop>], names: &[Row]) -> StoreResult<Vec<Arc<Tool>>> {
    let by_id: HashMap<_, _> = laptops.iter().map(|laptop| (laptop.key.id, laptop)).collect();
    let offers = laptops
        .iter()
        .flat_map(|laptop| laptop.offer.tools.iter().map(|tool| (laptop.key.id, tool)));
    let offers: HashMap<_, _> = (offers.enumerate())
        .map(|(place, (id, tool))| ((id, &*tool.server_id, &*tool.name), (place, tool)))
        .collect();
    let mut tools = Vec::with_capacity(names.len());
    for (seniority, row) in names.iter().enumerate() {
        let identity @ (id, server_id, tool_name): (BridgeId, &str, &str) =
            (row.parse(1)?, row.get(2)?, row.get(3)?);
        let Some(laptop) = by_id.get(&id) else { continue };
        let (place, offered) = offers.get(&identity).copied().unzip();
        let tool = Tool {
            name: row.get(0)?,
            laptop: Arc::clone(laptop),
            server_id: server_id.into(),
            tool_name: tool_name.into(),
            offered: offered.cloned(),
            seniority,
        };
        tools.push((place.unwrap_or(usize::MAX), Arc::new(tool)));
    }
    tools.sort_by_key(|(place, _)| *place);
    Ok(tools.into_iter().map(|(_, tool)| tool).collect())
}

fn read_collections(
    owner: UserId,
    rows: &[Row],
    entries: &[Row],
    shares: &[Row],
) -> StoreResult<Vec<Collection>> {
    // `all` has a row only once its owner has changed something about it.
    let all_id = CollectionId::derive(owner.to_string().as_bytes());
    let mut collections = vec![Collection::new(all_id, ALL.into(), ALL.into())];
    for row in rows {
        let mut collection = Collection::new(row.parse(0)?, row.get(1)?, row.get(2)?);
        (collection.description, collection.list_offline) = (row.get(3)?, row.get(4)?);
        let is_ours = |other: &&Row| other.0.first() == row.0.first();
        for share in shares.iter().filter(is_ours) {
            collection.guests.push((share.parse(1)?, share.get(2)?));
        }
        collection.entries =
            entries.iter().filter(is_ours).map(read_entry).collect::<StoreResult<_>>()?;
        if collection.is_all() { collections[0] = collection } else { collections.push(collection) }
    }
    Ok(collections)
}

fn read_entry(row: &Row) -> StoreResult<api::Entry> {
    Ok(api::Entry {
        id: row.parse(1)?,
        bridge_id: row.parse(2)?,
        server_id: row.get(3)?,
        tool_name: row.get(4)?,
        display_name: row.get(5)?,
        note: row.get(6)?,
        created_at: row.get(7)?,
        updated_at: row.get(8)?,
        laptop: None,
        listed_name: None,
        server_name: None,
        description: None,
        available: false,
    })
}
