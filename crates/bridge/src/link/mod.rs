//! The connection to the tower: choosing a transport, and coming back after it is lost.

mod http;
mod poll;
mod socket;

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use jiff::Timestamp;
use reqwest::StatusCode;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

pub use self::http::Tower;
use crate::laptop::Laptop;
use crate::status::{LinkStatus, Via};
use crate::wire::{
    CallId, Connection, LinkQuery, MISSED_HEARTBEATS, Registration, Uplink, Welcome,
};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);

/// How long an attempt to connect waits for an answer. The next one is due within ten seconds.
const CONNECT_PATIENCE: Duration = Duration::from_secs(8);

/// A jump of the wall clock that means that the laptop slept, and its connection is likely dead.
const SLEPT: Duration = Duration::from_secs(15);

/// Which transports the bridge may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    /// WebSocket, and polling where that is blocked.
    Auto,
    /// WebSocket alone.
    WebSocket,
    /// Polling alone.
    Poll,
}

/// Why a connection ended, or never began.
#[derive(Debug)]
pub(crate) enum Fault {
    Lost(String),
    Refused { status: StatusCode, retry_after: Option<Duration>, cause: String },
    TokenRefused(String),
    Replaced,
    NoWebSocket,
}

impl Fault {
    fn silent(patience: Duration) -> Self {
        Self::Lost(format!("the tower did not answer for {:.0} s", patience.as_secs_f32()))
    }

    /// The cause, if trying again may help.
    fn passing(&self) -> Option<&str> {
        match self {
            Self::Lost(cause) | Self::Refused { cause, .. } => Some(cause),
            Self::TokenRefused(_) | Self::Replaced | Self::NoWebSocket => None,
        }
    }
}

pub(crate) struct Link<'a> {
    tower: &'a Tower,
    laptop: &'a Laptop,
    transport: Transport,
    status: &'a watch::Sender<LinkStatus>,
    connection: Connection,
    /// The tower's terms. A plain tower has none.
    welcome: Option<Welcome>,
    said_blocked: bool,
}

impl<'a> Link<'a> {
    pub(crate) fn new(
        tower: &'a Tower,
        laptop: &'a Laptop,
        transport: Transport,
        status: &'a watch::Sender<LinkStatus>,
        connection: Connection,
    ) -> Self {
        Self { tower, laptop, transport, status, connection, welcome: None, said_blocked: false }
    }

    /// Stays connected until the bridge stops, or until a fault that trying again can't mend.
    pub(crate) async fn run(mut self) -> Result<(), Fault> {
        let stopping = &self.laptop.shared.stopping;
        let mut delay = FIRST_DELAY;
        loop {
            let began = Instant::now();
            let fault = tokio::select! {
                ended = self.connect() => match ended {
                    Ok(()) => return Ok(()),
                    Err(fault) => fault,
                },
                () = woken() => Fault::Lost("the laptop was asleep".into()),
            };
            let Some(cause) = fault.passing() else { return Err(fault) };
            if self.is_connected() && began.elapsed() > LONGEST_DELAY {
                delay = FIRST_DELAY;
            }
            self.lost(cause);
            let mut next = began + delay;
            if let Fault::Refused { retry_after: Some(pause), .. } = fault {
                next = next.max(Instant::now() + pause.min(CONNECT_PATIENCE));
            }
            if stopping.run_until_cancelled(sleep_until(next)).await.is_none() {
                return Ok(());
            }
            delay = LONGEST_DELAY.min(delay * 2);
        }
    }

    async fn connect(&mut self) -> Result<(), Fault> {
        // One failure may be the tower restarting. Two, each just after a good request, is a block.
        let mut tries = 0;
        while self.greet().await? {
            if self.transport == Transport::Poll || self.welcome.is_none() || tries == 2 {
                return poll::run(self).await;
            }
            let fault = match socket::run(self).await {
                Err(fault) if self.transport == Transport::Auto && !self.is_connected() => fault,
                ended => return ended,
            };
            // A proxy may refuse the upgrade with any status. Polling finds out about the token.
            let cause = match &fault {
                Fault::TokenRefused(cause) => cause,
                _ => fault.passing().ok_or(Fault::Replaced)?,
            };
            tries += 1;
            if tries == 2 && !std::mem::replace(&mut self.said_blocked, true) {
                tracing::warn!(
                    "WebSocket is blocked ({cause}), so the bridge moves to long polling"
                );
            }
        }
        Ok(())
    }

    /// Learns the tower's terms and begins a new epoch. False means that the bridge is stopping.
    ///
    /// A plain tower would take a WebSocket request for a poll, and hand it calls that nobody reads.
    async fn greet(&mut self) -> Result<bool, Fault> {
        let patience = self.patience().clamp(Duration::from_secs(2), CONNECT_PATIENCE);
        let hello = self.laptop.shared.stopping.run_until_cancelled(self.tower.hello(patience));
        let Some(welcome) = hello.await else { return Ok(false) };
        self.welcome = welcome?;
        if self.welcome.is_none() && self.transport == Transport::WebSocket {
            return Err(Fault::NoWebSocket);
        }
        self.connection.epoch += 1;
        Ok(true)
    }

    fn is_connected(&self) -> bool {
        self.status.borrow().transport.is_some()
    }

    fn connected(&self, via: Via) {
        tracing::info!("connected to {} by {via}", self.tower.label);
        self.status.send_modify(|status| {
            (status.transport, status.cause, status.since) = (Some(via), None, Timestamp::now());
        });
    }

    fn lost(&self, cause: &str) {
        self.status.send_if_modified(|status| {
            if status.cause.as_deref() == Some(cause) {
                return false;
            }
            tracing::warn!("not connected to {}: {cause}; trying again", self.tower.label);
            if status.transport.take().is_some() {
                status.since = Timestamp::now();
            }
            status.cause = Some(cause.to_owned());
            true
        });
    }

    /// The query that names this connection. A plain tower gets none.
    fn query(&self) -> LinkQuery {
        self.welcome.as_ref().map(|_| self.connection.into()).unwrap_or_default()
    }

    fn owner(&self) -> Option<&str> {
        self.welcome.as_ref().map(|welcome| welcome.user.as_str())
    }

    fn heartbeat(&self) -> Duration {
        let millis = self.welcome.as_ref().map_or(30_000, |welcome| welcome.heartbeat_ms);
        Duration::from_millis(millis.clamp(50, 3_600_000))
    }

    /// How long the tower may be silent.
    fn patience(&self) -> Duration {
        self.heartbeat() * MISSED_HEARTBEATS
    }

    /// The tower's limit on a message.
    fn max_bytes(&self) -> usize {
        let own = || self.laptop.shared.limits().max_message_bytes.get();
        self.welcome.as_ref().map_or_else(own, |welcome| welcome.max_message_bytes)
    }

    /// What the laptop offers now, in the terms that this tower knows.
    fn registration(&self, held: Vec<CallId>) -> Bytes {
        let mut offer = self.laptop.offer();
        if self.welcome.is_some() {
            offer.tools.iter_mut().for_each(|it| (it.description, it.input_schema) = (None, None));
            (offer.connection, offer.held) = (Some(self.connection), held);
        } else {
            let Registration { client_version, client_os, mut tools, .. } = offer;
            tools.iter_mut().for_each(|tool| tool.definition = None);
            offer = Registration { client_version, client_os, tools, ..Registration::default() };
        }
        Uplink::Register(Box::new(offer)).encode().into()
    }
}

/// Sends a registration again only when it would say something new.
struct Updates {
    changed: watch::Receiver<()>,
    last: Bytes,
}

impl Updates {
    /// Begins a connection, and gives its first registration.
    fn begin(link: &Link<'_>) -> (Self, Bytes) {
        let shared = &link.laptop.shared;
        let updates =
            Self { changed: shared.changed.subscribe(), last: link.registration(Vec::new()) };
        (updates, link.registration(shared.calls.reconnect()))
    }

    /// Waits for the next registration. Dropping the future loses nothing.
    async fn next(&mut self, link: &Link<'_>) -> Bytes {
        loop {
            self.changed.changed().await.expect("the laptop outlives its link");
            let registration = link.registration(Vec::new());
            if registration != self.last {
                self.last = registration.clone();
                return registration;
            }
        }
    }
}

/// Resolves after the laptop has slept, which timers alone would take minutes to notice.
async fn woken() {
    loop {
        let before = SystemTime::now();
        sleep(Duration::from_secs(2)).await;
        if before.elapsed().is_ok_and(|elapsed| elapsed > SLEPT) {
            return;
        }
    }
}

/// The time that `bytes` take on the slowest uplink that we allow for.
fn time_to_send(bytes: usize) -> Duration {
    const BYTES_A_SECOND: u64 = 64 * 1024;
    Duration::from_secs(bytes as u64 / BYTES_A_SECOND)
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, Fault> {
    serde_json::from_str(json).map_err(|error| {
        let reason = crate::files::explain(&error);
        Fault::Lost(format!("the answer is not a tower's ({reason})"))
    })
}
