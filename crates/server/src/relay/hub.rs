//! Where each laptop is, and the way of a call to it.
//!
//! **Invariant:** [`Relay::is_connected`] is the one rule of liveness. Listings, calls, statuses
//! and alerts all go by it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use autopilot_bridge::wire::{BridgeId, Close, Connection, Registration};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::Relay;
use super::link::{Ending, Link, Outgoing, Transport, reconnect, replaced};
use super::replicas::{Presence, Request, Unanswered};
use crate::UserId;

/// Names a laptop. Its id means nothing without its owner, so no user can pose as another's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct LaptopKey {
    pub(super) owner: UserId,
    pub(super) id: BridgeId,
}

/// The laptops that have connected to this process.
#[derive(Default)]
pub(super) struct Links(RwLock<HashMap<LaptopKey, Arc<Link>>>);

impl Links {
    pub(super) fn get(&self, laptop: LaptopKey) -> Option<Arc<Link>> {
        self.0.read().get(&laptop).cloned()
    }

    pub(super) fn open(&self, laptop: LaptopKey) -> Option<Arc<Link>> {
        self.get(laptop).filter(|link| link.is_open())
    }

    pub(super) fn all(&self) -> Vec<(LaptopKey, Arc<Link>)> {
        self.0.read().iter().map(|(laptop, link)| (*laptop, Arc::clone(link))).collect()
    }

    /// Drops the links that have had neither a connection nor a call for `linger`.
    pub(super) fn prune(&self, linger: Duration) {
        self.0.write().retain(|_, link| !link.is_spent(linger));
    }
}

impl Relay {
    pub(super) fn is_connected(&self, laptop: LaptopKey) -> bool {
        self.links.open(laptop).is_some()
            || self.replicas.as_ref().is_some_and(|replicas| replicas.have(laptop))
    }

    /// Makes this process the home of the registration's connection.
    pub(super) fn connect(
        &self,
        laptop: LaptopKey,
        registration: &Registration,
        transport: Transport,
    ) -> Result<Arc<Link>, Close> {
        let mut links = self.links.0.write();
        let link = Arc::clone(links.entry(laptop).or_insert_with(|| Arc::new(Link::new())));
        let is_new = link.open(registration, transport, self.is_sole_tower())?;
        drop(links);
        if is_new {
            self.announce(laptop, &link);
        }
        Ok(link)
    }

    /// Ends a connection, unless a later one has taken its place.
    pub(super) fn disconnect(
        &self,
        laptop: LaptopKey,
        link: &Link,
        connection: Option<Connection>,
        close: Close,
    ) {
        if link.close(connection, close) {
            self.announce(laptop, link);
        }
    }

    /// Lets clients and other replicas know that a laptop has come or gone.
    pub(super) fn announce(&self, laptop: LaptopKey, link: &Link) {
        self.directory.stir(laptop.owner);
        if let Some(replicas) = &self.replicas {
            // Under the link's lock, so that announcements leave in the order of the changes.
            link.with_presence(laptop, |presence| replicas.announce(presence));
        }
    }

    /// Gives up a laptop that has connected to another replica since it connected here.
    /// False means that ours is the later connection.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "only Redis joins replicas"))]
    pub(super) fn yield_to(&self, theirs: Presence) -> bool {
        let Some(link) = self.links.get(theirs.laptop) else { return true };
        let ours = link.with_presence(theirs.laptop, |ours| ours);
        if ours.connected && !theirs.is_later_than(ours) {
            return false;
        }
        let moved = reconnect("the laptop has connected to another replica");
        let close = if ours.instance == theirs.instance { moved } else { replaced() };
        self.disconnect(theirs.laptop, &link, link.connection(), close);
        link.abandon();
        true
    }

    /// Runs a call on a laptop, wherever it is connected. Dropping the future cancels it.
    pub(super) async fn route(&self, laptop: LaptopKey, call: Outgoing) -> Ending {
        let elsewhere = self.replicas.as_ref().filter(|_| self.links.open(laptop).is_none());
        let Some(replicas) = elsewhere else { return self.call_here(laptop, call).await };
        if !replicas.have(laptop) {
            return Ending::Away;
        }
        let request = Request::Call { laptop, id: call.id };
        match replicas.ask(laptop, request, call.frame, call.progress).await {
            Ok(answer) => serde_json::from_slice(&answer.body).unwrap_or(Ending::Lost),
            Err(Unanswered::NotSent) => Ending::Away,
            Err(Unanswered::Lost) => Ending::Lost,
        }
    }

    pub(super) async fn call_here(&self, laptop: LaptopKey, call: Outgoing) -> Ending {
        match self.links.get(laptop) {
            Some(link) if !self.is_stopping() => link.call(call, self.settings()).await,
            _ => Ending::Away,
        }
    }
}
