//! What a running bridge says of itself, and how another process finds out.
//!
//! The bridge holds a lock for as long as it runs, so the status file of a dead one is never believed.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::time::{Duration, Instant, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Revision;
use crate::files::{Version, open_lock, read_own};
use crate::wire::ServerHealth;
use crate::{BridgeError, Paths};

/// How often a running bridge shows that it isn't suspended or stuck.
pub(crate) const PULSE: Duration = Duration::from_secs(2);

/// How long to wait for something that another process is just about to do.
const MOMENT: Duration = Duration::from_secs(2);

/// A running bridge.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub(crate) version: Version,
    /// Its process.
    pub pid: u32,
    /// The laptop's name on the tower.
    pub name: String,
    /// Its connection to the tower.
    pub link: LinkStatus,
    /// Its servers.
    pub servers: Vec<ServerStatus>,
    /// Why it runs on an earlier version of the config.
    pub config_error: Option<String>,
    pub(crate) revision: Revision,
}

/// The connection to the tower.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LinkStatus {
    /// The tower's address.
    pub tower: String,
    /// How it is connected. `None` means that it isn't.
    pub transport: Option<Via>,
    /// Why it isn't connected.
    pub cause: Option<String>,
    /// When it last connected, or lost the connection.
    pub since: Timestamp,
}

/// How a connection carries its messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    /// A WebSocket.
    Ws,
    /// Long polling.
    Poll,
    /// The plain polling protocol.
    Plain,
}

impl std::fmt::Display for Via {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Ws => "WebSocket",
            Self::Poll => "long polling",
            Self::Plain => "plain polling",
        })
    }
}

/// One server of a running bridge.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerStatus {
    /// What the tower is told.
    #[serde(flatten)]
    pub health: ServerHealth,
    /// Its tools' names.
    pub tools: Vec<String>,
    /// Its process.
    pub pid: Option<u32>,
    /// How often it has ended or failed to start.
    pub restarts: u32,
    /// The last line that it printed before it ended. It stays on the laptop.
    pub last_output: Option<String>,
}

impl Status {
    /// The bridge that runs on this config, if one does.
    pub fn read(paths: &Paths) -> Result<Option<Self>, BridgeError> {
        Self::read_when(paths, |_| true)
    }

    /// Like [`read`](Self::read), after giving the bridge a moment to pick up the config as it is now.
    pub fn after_reload(paths: &Paths) -> Result<Option<Self>, BridgeError> {
        Self::read_when(paths, |status| status.revision == Revision::of(&paths.config))
    }

    fn read_when(paths: &Paths, fits: impl Fn(&Self) -> bool) -> Result<Option<Self>, BridgeError> {
        let began = Instant::now();
        loop {
            let Some(silence) = silence(paths).map_err(BridgeError::io(&paths.running))? else {
                return Ok(None);
            };
            let late = began.elapsed() > MOMENT;
            match read_own::<Self>(&paths.status)? {
                Some(mut status) if late || fits(&status) => {
                    if silence > PULSE * 5 {
                        status.link.transport = None;
                        status.link.cause = Some(format!(
                            "the bridge's process is suspended or stuck, and has been silent for {} s",
                            silence.as_secs()
                        ));
                    }
                    return Ok(Some(status));
                }
                None if late => {
                    let cause = "a bridge is running, but has not written its status";
                    return Err(BridgeError::io(&paths.status)(std::io::Error::other(cause)));
                }
                _ => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }
}

/// How long ago the running bridge last showed life. `None` means that none runs.
fn silence(paths: &Paths) -> std::io::Result<Option<Duration>> {
    let file = match File::open(&paths.running) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    match file.try_lock_shared() {
        Ok(()) => Ok(None),
        Err(TryLockError::WouldBlock) => {
            Ok(Some(file.metadata()?.modified()?.elapsed().unwrap_or_default()))
        }
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// The right to run the bridge on one config.
#[derive(Debug)]
pub(crate) struct Running(File);

impl Running {
    pub(crate) fn claim(paths: &Paths) -> Result<Self, BridgeError> {
        let claim = || {
            let file = open_lock(&paths.running)?;
            // `bridge status` holds the lock for an instant too.
            for _ in 0..25 {
                match file.try_lock() {
                    Ok(()) => return Ok(Some(Self(file))),
                    Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                    Err(TryLockError::Error(error)) => return Err(error),
                }
            }
            Ok(None)
        };
        let running = claim().map_err(BridgeError::io(&paths.running))?;
        let running = running.ok_or_else(|| BridgeError::AlreadyRunning(paths.config.clone()))?;
        running.pulse();
        match std::fs::remove_file(&paths.status) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(BridgeError::io(&paths.status)(error))
            }
            _ => Ok(running),
        }
    }

    pub(crate) fn pulse(&self) {
        if let Err(error) = self.0.set_modified(SystemTime::now()) {
            tracing::debug!(%error, "can't touch the lock file");
        }
    }
}
