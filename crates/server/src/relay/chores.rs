//! What the relay does by the clock, and how it drains.

use std::sync::Arc;
use std::time::{Duration, Instant};

use autopilot_core::{StoreResult, time};
use autopilot_store_local::sql;
use tokio::time::{sleep, timeout};

use super::Relay;
use super::link::{Transport, reconnect};

/// How closely time limits are kept.
const SWEEP: Duration = Duration::from_millis(200);

/// How often the log is written, and the database is asked for changes and alerts.
const ROUND: Duration = Duration::from_millis(500);

/// How long a closed link is remembered, so that a late request is known for what it is.
const LINGER: Duration = Duration::from_secs(60);

const EXPIRY: Duration = Duration::from_secs(3600);

/// The part of the time for draining that is kept for telling callers, and for the log.
const DRAIN_RESERVE: Duration = Duration::from_secs(2);

impl Relay {
    pub(super) fn start_chores(self: &Arc<Self>) {
        let relay = Arc::clone(self);
        self.tower.spawn(async move {
            // Apart, so that a database that hangs can't keep a call past its time.
            let chores =
                async { tokio::join!(relay.keep_time(), relay.keep_log(), relay.keep_records()) };
            let drained = async {
                relay.tower.stopping().cancelled().await;
                relay.drain().await;
            };
            tokio::select! {
                _ = chores => {}
                () = drained => {}
            }
            relay.drained.cancel();
            relay.flush_log().await;
        });
    }

    async fn keep_time(&self) {
        loop {
            sleep(SWEEP).await;
            let (now, mut connected) = (Instant::now(), 0);
            for (laptop, link) in self.links.all() {
                if link.sweep(now, self.settings()) {
                    self.announce(laptop, &link);
                }
                connected += i64::from(link.is_open());
            }
            self.metrics.connected.set(connected);
            self.links.prune(LINGER);
            self.limiter.sweep(now);
        }
    }

    async fn keep_log(&self) {
        loop {
            timeout(ROUND, self.log.filled.notified()).await.unwrap_or_default();
            self.flush_log().await;
        }
    }

    async fn keep_records(self: &Arc<Self>) {
        let mut healthy_since = Some(Instant::now());
        let (mut noted, mut expired) = (Instant::now(), None);
        loop {
            sleep(ROUND).await;
            let round = async {
                self.directory.refresh(self.tower.db()).await?;
                let now = Instant::now();
                if now > noted + self.settings().heartbeat() / 2 {
                    self.note_sightings(noted).await?;
                    noted = now;
                }
                if expired.is_none_or(|last| now > last + EXPIRY) {
                    self.expire_log().await?;
                    expired = Some(now);
                }
                // No laptop can register while the database is down, which isn't its fault.
                self.raise_alerts(healthy_since.get_or_insert(now).elapsed()).await
            };
            if let Err(error) = round.await
                && healthy_since.take().is_some()
            {
                tracing::warn!(%error, "can't reach the database: calls go on, and alerts wait");
            }
        }
    }

    /// Stores when each laptop was last heard from, if that was after `since`.
    async fn note_sightings(&self, since: Instant) -> StoreResult<()> {
        let now = time::now();
        let seen = self.links.all().into_iter().map(|(laptop, link)| (laptop, link.seen()));
        let sightings = seen.filter(|(_, seen)| *seen > since).map(|(laptop, seen)| {
            sql!(
                "UPDATE bridges SET last_seen = $3 WHERE owner_id = $1 AND id = $2",
                laptop.owner.to_string(),
                laptop.id.to_string(),
                now.saturating_sub(seen.elapsed()).unwrap_or(now)
            )
        });
        match sightings.collect::<Vec<_>>() {
            sightings if sightings.is_empty() => Ok(()),
            sightings => self.tower.db().write(sightings).await.map(drop),
        }
    }

    /// Lets calls in flight finish, and sends each laptop away as soon as it has none.
    async fn drain(&self) {
        let limit = Duration::from_secs(self.tower.settings().drain_seconds.into());
        let deadline = Instant::now() + limit.saturating_sub(DRAIN_RESERVE);
        loop {
            let is_late = Instant::now() > deadline;
            let mut is_done = self.metrics.in_flight.get() == 0;
            for (laptop, link) in self.links.all() {
                // Nothing listens any more, so a new request can only come by way of another replica.
                let can_answer = self.replicas.is_some() || link.transport() == Transport::Socket;
                if is_late || link.is_idle() || !link.is_open() || !can_answer {
                    self.disconnect(
                        laptop,
                        &link,
                        link.connection(),
                        reconnect("the tower is stopping"),
                    );
                    link.abandon();
                } else {
                    is_done = false;
                }
            }
            if is_late {
                self.drained.cancel();
            }
            if is_done || Instant::now() > deadline + DRAIN_RESERVE / 2 {
                return;
            }
            sleep(Duration::from_millis(10)).await;
        }
    }
}
