//! The tower's end of the bridge: laptops connect here, and agents call their tools in collections.
//!
//! A call goes `endpoint` → `calls` → `hub` → `link`, and out by `socket` or `polling`. What is
//! stored is an `account` for each owner, cached by the `directory`. Other replicas are behind the
//! seam in `replicas`. Pages and routes use the public methods of [`Relay`], which check the caller.
//!
//! **Invariant:** a call runs at most once, and its caller is always told how it ended, even if
//! that is "unknown".
//!
//! **Invariant:** a call reads and writes no database, unless its account has just changed.

mod account;
mod alerts;
mod calls;
mod chores;
mod collections;
mod directory;
mod endpoint;
mod entries;
mod fields;
mod hub;
mod laptops;
mod link;
mod log;
mod metrics;
mod names;
mod polling;
mod rate;
#[cfg(feature = "postgres")]
mod redis;
mod registration;
mod replicas;
mod rest;
mod settings;
mod socket;
mod unread;
mod webhook;

use std::sync::Arc;

use secrecy::ExposeSecret;
use tokio_util::sync::CancellationToken;

use self::replicas::Replicas;
pub use self::settings::RelaySettings;
use crate::{Routes, StartError, Tower};

/// The relay of one tower process.
pub struct Relay {
    tower: Tower,
    directory: directory::Directory,
    links: hub::Links,
    replicas: Option<Arc<dyn Replicas>>,
    cancellers: calls::Cancellers,
    limiter: rate::Limiter,
    unread: unread::Unread,
    log: log::CallLog,
    metrics: metrics::Metrics,
    /// Cancelled once the tower is stopping and waits for no more calls.
    drained: CancellationToken,
}

impl Relay {
    /// Starts the relay's tasks, and joins the other replicas if there is a Redis.
    pub async fn start(tower: &Tower) -> Result<Arc<Self>, StartError> {
        if let Some(address) = &tower.settings().relay.webhook {
            webhook::parse(address.expose_secret()).map_err(|invalid| {
                StartError::Settings(format!("`webhook` under [relay]: {invalid}"))
            })?;
        }
        let relay = match (&tower.settings().redis, tower.db().is_postgres()) {
            (None, is_postgres) => {
                if is_postgres {
                    tracing::warn!(
                        "no Redis is set, which suits a single tower. Replicas need `--redis URL`: without it a call reaches only the laptops connected to the replica that it arrives at, polling laptops can't stay connected, and each replica keeps its own rate limits"
                    );
                }
                Self::new(tower, None)
            }
            #[cfg(feature = "postgres")]
            (Some(url), true) => {
                redis::join(url, |replicas| Self::new(tower, Some(replicas))).await?
            }
            (Some(_), _) => {
                return Err(StartError::Settings(
                    "Redis joins replicas that share PostgreSQL: add `--database postgres://…` (in a build with the `postgres` feature), or leave `--redis` out".into(),
                ));
            }
        };
        relay.start_chores();
        Ok(relay)
    }

    fn new(tower: &Tower, replicas: Option<Arc<dyn Replicas>>) -> Arc<Self> {
        Arc::new(Self {
            tower: tower.clone(),
            directory: Default::default(),
            links: Default::default(),
            replicas,
            cancellers: Default::default(),
            limiter: Default::default(),
            unread: Default::default(),
            log: log::CallLog::new(),
            metrics: metrics::Metrics::register(tower),
            drained: CancellationToken::new(),
        })
    }

    /// The routes for laptops, for agents and for managing collections.
    pub fn routes(self: &Arc<Self>) -> Routes {
        let routes = [polling::routes(self), endpoint::routes(self), rest::routes()];
        Routes::with_state(Arc::clone(self), routes.into_iter().flatten())
    }

    fn settings(&self) -> &RelaySettings {
        &self.tower.settings().relay
    }

    fn is_stopping(&self) -> bool {
        self.tower.stopping().is_cancelled()
    }

    /// Whether no other process can be serving the same laptops.
    fn is_sole_tower(&self) -> bool {
        !self.tower.db().is_postgres()
    }
}
