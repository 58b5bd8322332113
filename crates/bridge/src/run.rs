//! A bridge's life, from claiming its config to ending its servers.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::calls::Calls;
use crate::config::{Config, Revision};
use crate::files::write_own;
use crate::laptop::Laptop;
use crate::link::{Fault, Link, Tower, Transport};
use crate::servers::{Expand, Launcher, Shared};
use crate::status::{LinkStatus, PULSE, Running};
use crate::vigil::Vigil;
use crate::wire::{Connection, InstanceId};
use crate::{BridgeError, Paths};

/// How often the config file is checked for a change.
const RELOAD: Duration = Duration::from_millis(250);

/// How long the first connection waits for the servers, so that it seldom offers half the tools.
const HEAD_START: Duration = Duration::from_secs(2);

/// How long a stopping bridge tries to tell the tower.
const GOODBYE: Duration = Duration::from_secs(3);

/// The laptop's end, ready to run.
pub struct Bridge {
    /// Its files.
    pub paths: Paths,
    /// The tower.
    pub tower: Tower,
    /// The transports that it may use.
    pub transport: Transport,
    /// The laptop's name, unless the config gives one.
    pub host_name: String,
    /// Expands `${VAR}` in the config.
    pub expand: Expand,
}

impl Bridge {
    /// Runs the servers and relays their tools until `stop` resolves. However it ends, no server is left.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), BridgeError> {
        let Self { paths, tower, transport, host_name, expand } = self;
        let config = (Revision::of(&paths.config), Config::load(&paths.config)?);
        let running = Running::claim(&paths)?;
        let connection = Connection {
            bridge_id: paths.bridge_id()?,
            instance: InstanceId::generate(),
            epoch: 0,
        };
        if config.1.servers.is_empty() {
            tracing::warn!("there are no servers yet: add one with `autopilot bridge add`");
        }
        let shared = Arc::new(Shared {
            calls: Calls::default(),
            launcher: Launcher { expand, token: tower.token.clone() },
            limits: Mutex::default(),
            changed: watch::Sender::new(()),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            vigil: Vigil::new(),
        });
        let awake = shared.clone();
        let vigil = tokio::spawn(async move { awake.vigil.keep().await });
        let laptop =
            Arc::new(Laptop::start(shared.clone(), paths.config.clone(), config, host_name));
        let status = watch::Sender::new(LinkStatus {
            tower: tower.label.clone(),
            transport: None,
            cause: Some("it is still connecting".into()),
            since: Timestamp::now(),
        });
        let upkeep =
            tokio::spawn(upkeep(laptop.clone(), running, paths.clone(), status.subscribe()));

        // The link has a task of its own, so that a call wakes nothing but the link and its server.
        let mut link = tokio::spawn(async move {
            let settled = timeout(HEAD_START, settled(&laptop));
            laptop.shared.stopping.run_until_cancelled(settled).await;
            Link::new(&tower, &laptop, transport, &status, connection).run().await
        });
        let ended = tokio::select! {
            ended = &mut link => ended,
            () = stop => {
                tracing::info!("stopping");
                shared.stopping.cancel();
                timeout(GOODBYE, link).await.unwrap_or(Ok(Ok(())))
            }
        };
        shared.stopping.cancel();
        shared.tasks.close();
        shared.tasks.wait().await;
        upkeep.abort();
        vigil.abort();
        match ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())) {
            Ok(()) | Err(Fault::Lost(_) | Fault::Refused { .. }) => Ok(()),
            Err(Fault::TokenRefused(cause)) => Err(BridgeError::TokenRefused(cause)),
            Err(Fault::Replaced) => Err(BridgeError::Replaced { identity: paths.identity }),
            Err(Fault::NoWebSocket) => Err(BridgeError::NoWebSocket),
        }
    }
}

async fn settled(laptop: &Laptop) {
    let mut changed = laptop.shared.changed.subscribe();
    while laptop.is_starting() && changed.changed().await.is_ok() {}
}

/// Follows the config file and keeps the status file true.
async fn upkeep(
    laptop: Arc<Laptop>,
    running: Running,
    paths: Paths,
    mut link: watch::Receiver<LinkStatus>,
) {
    let mut changed = laptop.shared.changed.subscribe();
    let [mut reload, mut pulse] = [RELOAD, PULSE].map(|period| {
        let mut clock = interval(period);
        clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
        clock
    });
    let mut written = None;
    loop {
        let status = laptop.status(link.borrow_and_update().clone());
        if written.as_ref() != Some(&status) {
            let path = paths.status.clone();
            let write = move || write_own(&path, &status).map(|()| status);
            match tokio::task::spawn_blocking(write).await {
                Ok(Ok(status)) => written = Some(status),
                Ok(Err(error)) => {
                    tracing::warn!("{error}; `bridge status` is out of date");
                    sleep(PULSE).await;
                }
                Err(_) => return,
            }
        }
        loop {
            tokio::select! {
                Ok(()) = changed.changed() => break,
                Ok(()) = link.changed() => break,
                _ = reload.tick() => laptop.reload(),
                _ = pulse.tick() => break running.pulse(),
            }
        }
    }
}
