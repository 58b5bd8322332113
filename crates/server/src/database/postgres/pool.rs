//! Connections that are kept for the next caller.
//!
//! sqlx's pool retries a refused connection until its time-out, where an outage should show at once,
//! and it has no place for what each connection has prepared.

use std::time::{Duration, Instant};

use autopilot_core::{StoreError, StoreResult};
use parking_lot::Mutex;
use sqlx::postgres::PgConnectOptions;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::address;
use super::link::{Link, within};
use crate::database::describe;

/// How long a caller waits for a connection that works.
const CONNECT_LIMIT: Duration = Duration::from_secs(4);

/// A connection that has rested longer is tried before use: a write sent into a dead one can't be sent again.
const TRUSTED_FOR: Duration = Duration::from_millis(50);

/// A firewall may drop a resting connection without a word.
const PING_LIMIT: Duration = Duration::from_secs(1);

pub(super) struct Pool {
    options: PgConnectOptions,
    /// The URL without its password.
    shown: String,
    places: Semaphore,
    resting: Mutex<Vec<(Link, Instant)>>,
}

/// A connection on loan. Unless it is released it is closed, which undoes whatever it had begun.
pub(super) struct Lease<'a> {
    pub(super) link: Link,
    pool: &'a Pool,
    _place: SemaphorePermit<'a>,
}

impl Lease<'_> {
    pub(super) fn release(self) {
        self.pool.resting.lock().push((self.link, Instant::now()));
    }
}

impl Pool {
    pub(super) fn new(url: &str, size: usize) -> StoreResult<Self> {
        let (options, shown) = (address::options(url)?, describe(url));
        Ok(Self { options, shown, places: Semaphore::new(size), resting: Mutex::default() })
    }

    pub(super) async fn lease(&self) -> sqlx::Result<Lease<'_>> {
        within(CONNECT_LIMIT, async {
            let place = self.places.acquire().await.map_err(|_| sqlx::Error::PoolClosed)?;
            let link = match self.rested().await {
                Some(link) => link,
                None => Box::pin(Link::connect(&self.options)).await?,
            };
            Ok(Lease { link, pool: self, _place: place })
        })
        .await
    }

    async fn rested(&self) -> Option<Link> {
        let (mut link, since) = self.resting.lock().pop()?;
        if since.elapsed() < TRUSTED_FOR || within(PING_LIMIT, link.ping()).await.is_ok() {
            return Some(link);
        }
        // The others have rested longer still.
        self.resting.lock().clear();
        None
    }

    pub(super) fn describe(&self, error: &sqlx::Error) -> StoreError {
        let cause = match error {
            sqlx::Error::Database(error) => error.message().to_owned(),
            sqlx::Error::Io(error) if error.to_string().contains("UnknownIssuer") => {
                "no known CA signed its certificate: add `sslrootcert=FILE` to the URL, with the CA's PEM file".into()
            }
            sqlx::Error::Tls(error) if error.to_string().contains("does not support TLS") => {
                "it does not support TLS: turn `ssl` on there or, on a network that you trust, add `sslmode=disable` to the URL".to_owned()
            }
            sqlx::Error::Io(error) => error.to_string(),
            error => error.to_string(),
        };
        StoreError::Database(format!("PostgreSQL at {}: {cause}", self.shown))
    }
}
