//! Replicas that reach each other through Redis's publish and subscribe.
//!
//! **Invariant:** no call or result is ever queued in Redis, so no restart or old snapshot of it
//! can bring one back. A replica that loses Redis ends its [`Session`], which fails all that it
//! was waiting for, and comes back under a new name.

mod note;
mod session;
mod wire;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::RwLock;
use secrecy::{ExposeSecret, SecretString};

use self::session::Session;
use self::wire::Wire;
use super::hub::LaptopKey;
use super::link::ProgressSink;
use super::replicas::{Answer, Presence, Replicas, Request, Unanswered};
use super::{Relay, rate};
use crate::{StartError, TokenId};

const RETRY: Duration = Duration::from_millis(250);

/// How long a request waits for the other replicas to act, or for the shared count of calls.
const PATIENCE: Duration = Duration::from_secs(2);

/// [`rate::Limiter::admit`], in microseconds on Redis's clock. A clock that was set back forgives the debt.
static ADMIT: LazyLock<redis::Script> = LazyLock::new(|| {
    redis::Script::new(
        "local time = redis.call('TIME')
         local now, cost, burst = time[1] * 1e6 + time[2], tonumber(ARGV[1]), tonumber(ARGV[2])
         local paid_by = tonumber(redis.call('GET', KEYS[1]) or now)
         if paid_by < now or paid_by > now + burst then paid_by = now end
         local wait = paid_by + cost - (now + burst)
         if wait > 0 then return wait end
         redis.call('SET', KEYS[1], string.format('%.0f', paid_by + cost), 'PX', burst / 500)
         return 0",
    )
});

struct Redis {
    client: redis::Client,
    session: RwLock<Option<Arc<Session>>>,
}

/// Makes a relay that is in touch with the other replicas. A Redis that can't be used is an error.
pub(super) async fn join(
    url: &SecretString,
    relay: impl FnOnce(Arc<dyn Replicas>) -> Arc<Relay>,
) -> Result<Arc<Relay>, StartError> {
    let client = wire::client(url.expose_secret()).map_err(|error| {
        StartError::Settings(format!("`redis` is no address such as redis://host:6379: {error}"))
    })?;
    let wire = Wire::open(&client).await.map_err(|error| {
        let address = client.get_connection_info().addr();
        StartError::Service(format!("can't use Redis at {address}: {error}"))
    })?;
    let redis = Arc::new(Redis { client, session: RwLock::default() });
    let relay = relay(Arc::clone(&redis) as _);
    relay.tower.spawn(redis.keep_in_touch(Arc::clone(&relay), wire));
    Ok(relay)
}

impl Redis {
    async fn keep_in_touch(self: Arc<Self>, relay: Arc<Relay>, wire: Wire) {
        let mut next = Some(wire);
        while let Some(wire) = next {
            let ended = Session::run(&relay, wire, |session| *self.session.write() = session).await;
            let Err(error) = ended else { return };
            tracing::warn!(%error, "lost Redis: laptops on other replicas can't be reached until it is back");
            next = relay.drained.run_until_cancelled(self.reconnect()).await;
        }
    }

    async fn reconnect(&self) -> Wire {
        loop {
            tokio::time::sleep(RETRY).await;
            if let Ok(wire) = Wire::open(&self.client).await {
                tracing::info!("Redis is back");
                return wire;
            }
        }
    }

    fn session(&self) -> Option<Arc<Session>> {
        self.session.read().clone()
    }
}

#[async_trait]
impl Replicas for Redis {
    fn are_reachable(&self) -> bool {
        self.session.read().is_some()
    }

    fn have(&self, laptop: LaptopKey) -> bool {
        let home = self.session().and_then(|session| session.home(laptop));
        home.is_some_and(|(_, presence)| presence.connected)
    }

    fn announce(&self, presence: Presence) {
        if let Some(session) = self.session() {
            session.announce(presence);
        }
    }

    async fn ask(
        &self,
        laptop: LaptopKey,
        request: Request,
        payload: Bytes,
        progress: Option<ProgressSink>,
    ) -> Result<Answer, Unanswered> {
        let session = self.session().ok_or(Unanswered::NotSent)?;
        let (home, _) = session.home(laptop).ok_or(Unanswered::NotSent)?;
        session.ask(home, request, payload, progress).await
    }

    async fn tell(&self, request: Request) {
        let Some(session) = self.session() else { return };
        let ask = |peer| session.ask(peer, request.clone(), Bytes::new(), None);
        let answers = futures::future::join_all(session.peers().into_iter().map(ask));
        // A replica that misses a change finds it in the database within a second.
        drop(tokio::time::timeout(PATIENCE, answers).await);
    }

    async fn admit(&self, key: TokenId, cost: Duration) -> Option<Result<(), Duration>> {
        let mut commands = self.session()?.commands();
        let mut script = ADMIT.key(commands.name(format_args!("rate:{key}")));
        script.arg(cost.as_micros().to_string()).arg(rate::BURST.as_micros().to_string());
        let counted = tokio::time::timeout(PATIENCE, script.invoke_async(&mut commands.connection));
        Some(match counted.await.ok()?.ok()? {
            0 => Ok(()),
            wait => Err(Duration::from_micros(wait)),
        })
    }
}
