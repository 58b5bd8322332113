//! The outbox, as one caller of one tower uses it.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use autopilot_core::run::RunStore;
use autopilot_core::{NewProject, Record, Store, StoreResult};

use super::{Address, Delivery, Item, Outbox};

/// A tower, from a client's side.
#[async_trait]
pub trait Remote: Send + Sync {
    /// Its flight state.
    fn store(&self) -> &dyn Store;

    /// Its runs.
    fn runs(&self) -> &dyn RunStore;

    /// The user last known there, whatever the token was. It calls nobody.
    fn known_user(&self) -> Option<String>;

    /// Asks it who the caller is now. A server that has no users gives `None`.
    async fn user(&self) -> StoreResult<Option<String>>;

    /// What it knows the project in the folder `root` by.
    fn project_at(&self, root: &Path) -> NewProject;
}

/// Queues for one tower, and delivers to it.
#[derive(Clone)]
pub struct Courier {
    pub(crate) outbox: Outbox,
    pub(crate) tower: String,
    pub(crate) remote: Arc<dyn Remote>,
}

impl Courier {
    /// A courier to the tower whose identity is `tower`.
    pub fn new(outbox: Outbox, tower: String, remote: Arc<dyn Remote>) -> Self {
        Self { outbox, tower, remote }
    }

    /// Whom a row that is queued now is for.
    pub(crate) fn address(&self) -> Address {
        Address { tower: Some(self.tower.clone()), owner: self.remote.known_user() }
    }

    /// Delivers what waits, if anything does. When nothing does, this is one look at a file.
    pub async fn catch_up(&self) -> Delivery {
        match self.outbox.is_flagged(Some(&self.tower)) {
            true => self.drain().await,
            false => Delivery::default(),
        }
    }

    /// Queues records of `project`, all or none.
    pub fn queue(&self, project: &NewProject, records: &[Record]) -> StoreResult<()> {
        let items = records.iter().map(|record| Item::record(project, record));
        self.outbox.add(&self.address(), items.collect::<StoreResult<_>>()?)
    }
}
