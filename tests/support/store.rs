//! A tower as a `Store`.

use std::time::Duration;

use autopilot_core::Endpoint;
use autopilot_store_mcp::{TowerOptions, TowerStore};

use super::tower::Tower;

/// The product's own client, with patience for a loaded machine.
pub(crate) fn client(tower: &Tower, token: &str) -> TowerStore {
    let endpoint = Endpoint::Http {
        url: format!("{}/mcp", tower.url).parse().expect("a URL"),
        headers: vec![("authorization".into(), format!("Bearer {token}").into())],
    };
    let options = TowerOptions::new(endpoint, "the test's tower");
    TowerStore::new(TowerOptions { timeout: Duration::from_secs(60), ..options }).expect("a client")
}
