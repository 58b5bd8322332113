//! Checks secrets from memory, and keeps that memory within a second of the database.
//!
//! An unknown secret is looked up, so a new token works at once. A known one is believed only
//! while the database has just confirmed it, so a revoked one stops on every replica without any
//! message between them, and a database that is down is reported as that.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use autopilot_core::{StoreError, StoreResult, time};
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;

use super::caller::Grant;
use super::grants::Found;
use super::secret::{Digest, Kind};
use super::throttle::Throttle;
use super::{Accounts, Caller};
use crate::{ApiError, ApiResult};

const POLL_EVERY: Duration = Duration::from_millis(200);
const BELIEVE_FOR_MS: i64 = 900;
const RECORD_USE_EVERY_MS: i64 = 60_000;
const FORGET_AFTER_MS: i64 = 10 * 60_000;
/// Under the time for which clients wait, so that they hear of a stuck database and not of a silent tower.
const DATABASE_PATIENCE: Duration = Duration::from_secs(4);

/// A secret that was found good. Its times are [`Authenticator::clock`]'s.
#[derive(Debug)]
pub(super) struct Cached {
    pub(super) key: (Kind, Digest),
    pub(super) grant: Grant,
    pub(super) ended: CancellationToken,
    /// The accounts' revision at which `grant` was true.
    revision: AtomicI64,
    confirmed_at: AtomicI64,
    used_at: AtomicI64,
    use_recorded_at: AtomicI64,
}

#[derive(Debug)]
pub(crate) struct Authenticator {
    accounts: Accounts,
    cache: RwLock<HashMap<(Kind, Digest), Arc<Cached>>>,
    throttle: Throttle,
    started: Instant,
}

impl Authenticator {
    pub(crate) fn new(accounts: Accounts) -> Self {
        let (cache, throttle) = (RwLock::default(), Throttle::new());
        Self { accounts, cache, throttle, started: Instant::now() }
    }

    /// Milliseconds since the start, which setting the system's clock doesn't change.
    fn clock(&self) -> i64 {
        self.started.elapsed().as_millis().try_into().unwrap_or(i64::MAX)
    }

    /// Whom `secret` stands for.
    pub(crate) async fn identify(
        &self,
        kind: Kind,
        secret: &str,
        from: IpAddr,
    ) -> ApiResult<Caller> {
        let (key, now) = ((kind, Digest::of(secret)), self.clock());
        // A link works once, so only the database can tell whether it still does.
        let believed = |entry: &&Arc<Cached>| {
            kind != Kind::Link && now - entry.confirmed_at.load(Relaxed) < BELIEVE_FOR_MS
        };
        let cached = self.cache.read().get(&key).filter(believed).cloned();
        let entry = match cached {
            Some(entry) => entry,
            None => Box::pin(self.look_up(key, from)).await?,
        };
        entry.used_at.store(now, Relaxed);
        Ok(Caller(entry))
    }

    async fn look_up(&self, key: (Kind, Digest), from: IpAddr) -> ApiResult<Arc<Cached>> {
        let turn = self.throttle.turn(from).await;
        let asked_at = self.clock();
        let found = patiently(self.accounts.find(key.0, key.1)).await.map_err(|error| {
            if self.cache.read().contains_key(&key) {
                return error;
            }
            // The cause names the database's host and user, and this caller may be anyone.
            tracing::warn!(%error, "can't check a token");
            StoreError::Database("the tower can't use its database, and its log says why".into())
        })?;
        drop(turn);
        let (grant, revision) = match found {
            Found::Good { grant, revision } => (grant, revision),
            Found::Ended(cause) => return Err(ApiError::unauthorized(cause)),
            Found::Unknown(cause) => return Err(self.throttle.refuse(from, cause).await),
        };
        let mut cache = self.cache.write();
        if let Some(entry) = cache.get(&key).filter(|entry| entry.grant == grant) {
            entry.confirmed_at.fetch_max(asked_at, Relaxed);
            return Ok(Arc::clone(entry));
        }
        let entry = Arc::new(Cached {
            key,
            grant,
            ended: CancellationToken::new(),
            revision: revision.into(),
            confirmed_at: asked_at.into(),
            used_at: asked_at.into(),
            use_recorded_at: (-RECORD_USE_EVERY_MS).into(),
        });
        if let Some(outdated) = cache.insert(key, Arc::clone(&entry)) {
            outdated.ended.cancel();
        }
        Ok(entry)
    }

    /// Runs for as long as the tower answers requests.
    pub(crate) async fn keep_current(&self) -> Infallible {
        // Side by side, so that a slow write never delays a revocation.
        tokio::select! {
            never = repeat("check tokens", || self.refresh()) => never,
            never = repeat("record the use of tokens", || self.record_use()) => never,
        }
    }

    /// Ends each entry that is no longer true, and confirms the others.
    pub(crate) async fn refresh(&self) -> StoreResult<()> {
        let (asked_at, now) = (self.clock(), time::now());
        self.end_where(|entry| {
            let idle = asked_at - entry.used_at.load(Relaxed) > FORGET_AFTER_MS;
            (idle && Arc::strong_count(entry) == 1)
                || entry.grant.expires_at.is_some_and(|at| at <= now)
        });
        // Taken before asking, so that no entry is judged by an answer that is older than itself.
        let entries: Vec<_> = self.cache.read().values().cloned().collect();
        if entries.is_empty() {
            return Ok(());
        }
        let revision = self.accounts.revision().await?;
        if entries.iter().any(|entry| entry.revision.load(Relaxed) != revision) {
            let good = self.accounts.good_grants().await?;
            (entries.iter())
                .filter(|entry| good.get(&entry.grant.id) != Some(&entry.grant))
                .for_each(|entry| entry.ended.cancel());
            self.end_where(|entry| entry.ended.is_cancelled());
        }
        for entry in entries {
            entry.revision.store(revision, Relaxed);
            entry.confirmed_at.fetch_max(asked_at, Relaxed);
        }
        Ok(())
    }

    fn end_where(&self, is_over: impl Fn(&Arc<Cached>) -> bool) {
        for (_, entry) in self.cache.write().extract_if(|_, entry| is_over(entry)) {
            entry.ended.cancel();
        }
    }

    async fn record_use(&self) -> StoreResult<()> {
        let now = self.clock();
        let is_due = |entry: &&Arc<Cached>| {
            let recorded_at = entry.use_recorded_at.load(Relaxed);
            entry.used_at.load(Relaxed) > recorded_at && now - recorded_at >= RECORD_USE_EVERY_MS
        };
        let due: Vec<_> = self.cache.read().values().filter(is_due).cloned().collect();
        if !due.is_empty() {
            let ago = |entry: &Cached| {
                jiff::SignedDuration::from_millis(now - entry.used_at.load(Relaxed))
            };
            let uses = due.iter().map(|entry| (entry.grant.id, time::now() - ago(entry)));
            self.accounts.record_uses(uses.collect()).await?;
            due.iter().for_each(|entry| entry.use_recorded_at.store(now, Relaxed));
        }
        Ok(())
    }
}

async fn patiently<T>(query: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
    let stuck = |_| StoreError::Database("the tower's database doesn't answer".into());
    tokio::time::timeout(DATABASE_PATIENCE, query).await.map_err(stuck)?
}

/// Does `job` again and again, and logs only when it starts or stops failing.
async fn repeat<F: Future<Output = StoreResult<()>>>(
    what: &str,
    job: impl Fn() -> F,
) -> Infallible {
    let mut failing = false;
    loop {
        tokio::time::sleep(POLL_EVERY).await;
        let outcome = patiently(job()).await;
        match &outcome {
            Err(error) if !failing => tracing::error!(%error, "can't {what}"),
            Ok(()) if failing => tracing::info!("can {what} again"),
            _ => {}
        }
        failing = outcome.is_err();
    }
}
