//! The `[relay]` section of the tower's settings.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use autopilot_bridge::wire::{ENVELOPE_BYTES, MAX_MESSAGE_BYTES, MISSED_HEARTBEATS};
use secrecy::SecretString;
use serde::Deserialize;

/// A plain client beats every 30 s, whatever it is told, so it gets this many times the patience.
const PLAIN_PATIENCE: u32 = 4;

/// The relay's limits and alerts.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RelaySettings {
    /// The largest request or result.
    pub max_message_bytes: NonZeroUsize,
    /// How long a call may go without progress.
    pub call_timeout_ms: NonZeroU32,
    /// How many calls one laptop may have in flight.
    pub max_calls: NonZeroUsize,
    /// How often a laptop shows that it is there.
    pub heartbeat_ms: NonZeroU32,
    /// How long calls that a laptop has taken wait for it to come back after a lost connection.
    pub reconnect_grace_ms: u32,
    /// How many laptops one user may register.
    pub max_laptops: NonZeroU32,
    /// How long the call log keeps a call.
    pub log_days: NonZeroU32,
    /// How many calls the log keeps for each owner.
    pub log_calls: NonZeroU32,
    /// A webhook that gets the alerts about every user's laptops.
    pub webhook: Option<SecretString>,
    /// Hosts without a public address that members' webhooks may name.
    pub webhook_hosts: Vec<String>,
}

impl Default for RelaySettings {
    fn default() -> Self {
        let size = |value| NonZeroUsize::new(value).expect("no default is 0");
        let count = |value| NonZeroU32::new(value).expect("no default is 0");
        Self {
            max_message_bytes: size(MAX_MESSAGE_BYTES),
            call_timeout_ms: count(300_000),
            max_calls: size(256),
            heartbeat_ms: count(10_000),
            reconnect_grace_ms: 10_000,
            max_laptops: count(2000),
            log_days: count(30),
            log_calls: count(100_000),
            webhook: None,
            webhook_hosts: Vec::new(),
        }
    }
}

impl RelaySettings {
    pub(super) fn call_timeout(&self) -> Duration {
        Duration::from_millis(self.call_timeout_ms.get().into())
    }

    pub(super) fn heartbeat(&self) -> Duration {
        Duration::from_millis(self.heartbeat_ms.get().into())
    }

    pub(super) fn reconnect_grace(&self) -> Duration {
        Duration::from_millis(self.reconnect_grace_ms.into())
    }

    /// How long a laptop may be silent before it is stale.
    pub(super) fn silence(&self, plain: bool) -> Duration {
        self.heartbeat() * MISSED_HEARTBEATS * if plain { PLAIN_PATIENCE } else { 1 }
    }

    /// The largest frame or body from a laptop.
    pub(super) fn max_frame_bytes(&self) -> usize {
        self.max_message_bytes.get().saturating_add(ENVELOPE_BYTES)
    }

    /// How much the arguments of one laptop's calls in flight may hold together.
    pub(super) fn max_held_bytes(&self) -> usize {
        self.max_frame_bytes().max(MAX_MESSAGE_BYTES).saturating_mul(4)
    }
}
