//! A user's laptops, as they see and manage them.

use std::collections::HashMap;

use autopilot_bridge::api::{self, BridgeStatus};
use autopilot_bridge::wire::{BridgeId, ServerState};
use autopilot_core::{StoreResult, time};
use autopilot_store_local::sql;
use jiff::Timestamp;

use super::Relay;
use super::account::{Laptop, Offer};
use super::hub::LaptopKey;
use crate::{ApiError, ApiResult, Caller, Scope};

impl Relay {
    pub(super) fn status(&self, laptop: &Laptop) -> BridgeStatus {
        match (self.is_connected(laptop.key), laptop.has_left) {
            (true, _) => BridgeStatus::Connected,
            (false, true) => BridgeStatus::Disconnected,
            (false, false) => BridgeStatus::Stale,
        }
    }

    /// The caller's laptops, oldest first.
    pub async fn laptops(&self, caller: &Caller) -> ApiResult<Vec<api::Laptop>> {
        let account = self.account(caller.user_id()).await?;
        let query = sql!(
            "SELECT id, last_seen FROM bridges WHERE owner_id = $1",
            account.owner.to_string()
        );
        let rows = self.tower.db().rows(query).await?;
        let stored = rows.iter().map(|row| Ok((row.parse(0)?, row.get(1)?)));
        let stored: HashMap<BridgeId, Timestamp> = stored.collect::<StoreResult<_>>()?;
        let describe = |laptop: &Laptop| {
            let here = self
                .links
                .open(laptop.key)
                .and_then(|link| time::now().checked_sub(link.seen().elapsed()).ok());
            Some(api::Laptop {
                id: laptop.key.id,
                name: laptop.name.clone(),
                status: self.status(laptop),
                last_seen: time::to_micros(here.or(stored.get(&laptop.key.id).copied())?),
                client_version: laptop.offer.client_version.clone(),
                client_os: laptop.offer.client_os.clone(),
                tool_count: laptop.offer.tools.len(),
                servers: servers(&laptop.offer),
            })
        };
        Ok(account.laptops.iter().filter_map(|laptop| describe(laptop)).collect())
    }

    /// Drops a laptop that is away, with its entries in collections, and frees its tools' names.
    pub async fn forget_laptop(&self, caller: &Caller, id: BridgeId) -> ApiResult<()> {
        caller.require(Scope::CollectionWrite)?;
        let owner = caller.user_id();
        if self.is_connected(LaptopKey { owner, id }) {
            return Err(ApiError::conflict("that laptop is connected: stop its bridge first"));
        }
        let statements = [
            "DELETE FROM collection_tools WHERE bridge_id = $2 AND collection_id IN (SELECT id FROM collections WHERE owner_id = $1)",
            "DELETE FROM bridge_tool_names WHERE owner_id = $1 AND bridge_id = $2",
            "DELETE FROM bridges WHERE owner_id = $1 AND id = $2",
        ];
        let statements = statements.map(|text| sql!(text, owner.to_string(), id.to_string()));
        match self.commit(owner, statements.into()).await?.pop() {
            Some(outcome) if outcome.changed > 0 => Ok(()),
            _ => Err(ApiError::not_found(format!("you have no laptop `{id}`"))),
        }
    }
}

/// The servers that a laptop reports, or, for a plain one, those that its tools name.
fn servers(offer: &Offer) -> Vec<api::Server> {
    let server = |id: &str, name: &str| api::Server {
        id: id.into(),
        name: name.into(),
        running: true,
        ..Default::default()
    };
    let mut servers: Vec<_> = (offer.servers.iter())
        .map(|health| api::Server {
            running: health.state == ServerState::Running,
            cause: health.cause.clone(),
            ..server(&health.id, &health.name)
        })
        .collect();
    for tool in &offer.tools {
        let place =
            servers.iter().rposition(|server| server.id == tool.server_id).unwrap_or_else(|| {
                servers.push(server(&tool.server_id, &tool.server_name));
                servers.len() - 1
            });
        servers[place].tools.push(tool.name.clone());
        servers[place].tool_count += 1;
    }
    servers
}
