//! The tower client, as the outbox needs it.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use autopilot_core::run::RunStore;
use autopilot_core::{NewProject, Store, StoreResult};
use autopilot_detect::{Homes, Workspace};
use autopilot_store_local::outbox::Remote;
use autopilot_store_mcp::TowerStore;

pub(super) struct Client {
    pub(super) tower: Arc<TowerStore>,
    pub(super) homes: Homes,
}

#[async_trait]
impl Remote for Client {
    fn store(&self) -> &dyn Store {
        &*self.tower
    }

    fn runs(&self) -> &dyn RunStore {
        &*self.tower
    }

    fn known_user(&self) -> Option<String> {
        self.tower.identity().user
    }

    async fn user(&self) -> StoreResult<Option<String>> {
        Ok(self.tower.probe().await?.user)
    }

    fn project_at(&self, root: &Path) -> NewProject {
        super::local::describe(&Workspace::find(root, &self.homes))
    }
}
