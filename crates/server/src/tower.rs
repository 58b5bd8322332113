//! What every handler and background task shares.

use std::sync::Arc;

use autopilot_core::{Prices, StoreResult};
use autopilot_store_local::sql::{Db, SqlStore};
use http::HeaderMap;
use prometheus_client::registry::Metric;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::auth::Authenticator;
use crate::metrics::Metrics;
use crate::web::Site;
use crate::{Accounts, Caller, Settings, User};

/// One running tower. Clones share it.
#[derive(Debug, Clone)]
pub struct Tower(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    settings: Settings,
    site: Site,
    db: Db,
    accounts: Accounts,
    authenticator: Authenticator,
    metrics: Metrics,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Tower {
    pub(crate) fn new(db: Db, site: Site, settings: Settings) -> Self {
        let accounts = Accounts::new(db.clone());
        Self(Arc::new(Shared {
            settings,
            site,
            db,
            authenticator: Authenticator::new(accounts.clone()),
            accounts,
            metrics: Metrics::new(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }))
    }

    /// Its settings.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// The prices for costs that were recorded without one.
    pub fn prices(&self) -> &Prices {
        &self.0.settings.prices
    }

    /// Its database.
    pub fn db(&self) -> &Db {
        &self.0.db
    }

    /// Flight state as `caller` sees it. What is written through it has them as its author.
    pub fn store(&self, caller: &Caller) -> SqlStore {
        SqlStore::new(self.db().clone(), caller.name().as_str())
    }

    /// Runs as `caller` sees them.
    pub fn runs(&self, caller: &Caller) -> crate::SqlRuns {
        crate::SqlRuns::new(self.db().clone(), caller.name().as_str())
    }

    /// Its users and tokens.
    pub fn accounts(&self) -> &Accounts {
        &self.0.accounts
    }

    /// The user with this name, in any letter case.
    pub async fn user_named(&self, name: &str) -> StoreResult<Option<User>> {
        self.accounts().user_named(name).await
    }

    /// Makes a revocation or a change of role hold on this replica now, rather than within a second.
    pub async fn apply_access_changes(&self) {
        if let Err(error) = self.authenticator().refresh().await {
            tracing::debug!(%error, "leaving a change of access to the next check");
        }
    }

    /// Where the sender of `headers` finds this tower, with no slash at the end.
    pub fn base_url(&self, headers: &HeaderMap) -> String {
        self.site().base_url(headers)
    }

    /// Adds a metric to `/metrics`, under `autopilot_` and its name.
    pub fn register_metric(&self, name: &str, help: &str, metric: impl Metric) {
        self.metrics().register(name, help, metric);
    }

    /// Cancelled when the tower is told to stop. Streams, held polls and background tasks end then.
    pub fn stopping(&self) -> &CancellationToken {
        &self.0.stopping
    }

    /// Runs a task that the tower waits for when it drains.
    pub fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.0.tasks.spawn(task)
    }

    /// Tells everything to stop, and waits until it has.
    pub(crate) async fn drain(&self) {
        self.0.stopping.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }

    pub(crate) fn site(&self) -> &Site {
        &self.0.site
    }

    pub(crate) fn authenticator(&self) -> &Authenticator {
        &self.0.authenticator
    }

    pub(crate) fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }
}
