//! The tower client: a [`Store`](autopilot_core::Store) that calls the tools of any MCP server.
//!
//! A server that is known to be ours gets each call in one request, with no handshake. Any other is
//! greeted first, and is sent only the tools and arguments that it lists.

mod events;
mod http;
mod login;
mod memory;
mod projects;
mod reply;
mod runs;
mod session;
mod stdio;
mod store;
mod writes;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use autopilot_core::{Endpoint, NewProject, ProjectId, ProjectKey, StoreError, StoreResult};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

pub use self::login::check_token;
use self::memory::Memory;
use self::session::{Failure, Link, Session};
use crate::protocol::message::raw;
use crate::{HttpClientError, Identity};

/// The largest reply that is read.
const MAX_REPLY_BYTES: usize = 256 * 1024 * 1024;

/// After a server has been silent, further calls fail at once for this long, so that a command waits only once.
const REST_AFTER_SILENCE: Duration = Duration::from_secs(1);

/// How long a server gets to end its session, or to save its work and exit.
const FAREWELL: Duration = Duration::from_secs(1);

fn silence(timeout: Duration) -> String {
    format!("no answer within {} s", timeout.as_secs_f32())
}

fn reply_too_large() -> StoreError {
    StoreError::Protocol(format!(
        "the reply is over {} MiB: ask for less at a time",
        MAX_REPLY_BYTES >> 20
    ))
}

/// What a [`TowerStore`] is made from.
#[derive(Clone)]
pub struct TowerOptions {
    /// How to reach the tower.
    pub endpoint: Endpoint,
    /// Where the tower is and what named it, for errors. It must hold no secret.
    pub place: String,
    /// The longest that one call may take, its handshake included.
    pub timeout: Duration,
    /// The file that keeps what is known of this tower between commands.
    pub cache: Option<PathBuf>,
    /// Describes the user's project, for registering it again on a tower that has lost it.
    /// Any other project is named after its folder.
    pub describe: Option<Arc<dyn Fn() -> NewProject + Send + Sync>>,
}

impl TowerOptions {
    /// Leaves a command time to start and to report within 5 s.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_millis(4500);

    /// The options for a client that remembers nothing.
    pub fn new(endpoint: Endpoint, place: impl Into<String>) -> Self {
        Self {
            endpoint,
            place: place.into(),
            timeout: Self::DEFAULT_TIMEOUT,
            cache: None,
            describe: None,
        }
    }
}

/// Flight state on a tower, or on any MCP server that has its tools. It needs a tokio runtime.
pub struct TowerStore {
    options: TowerOptions,
    timeout: Mutex<Duration>,
    link: Link,
    memory: Memory,
    session: tokio::sync::Mutex<Option<Arc<Session>>>,
    silent_since: Mutex<Option<Instant>>,
    /// Ids that the cache gave and the tower no longer knows, each with the project's id now.
    replaced: Mutex<HashMap<ProjectId, ProjectId>>,
    /// Such ids whose projects have not been registered again.
    lost: Mutex<HashMap<ProjectId, ProjectKey>>,
}

impl TowerStore {
    /// A client that has made no connection yet.
    pub fn new(options: TowerOptions) -> Result<Self, HttpClientError> {
        Ok(Self {
            link: Link::new(&options.endpoint)?,
            memory: Memory::load(options.cache.clone(), &options.endpoint),
            timeout: Mutex::new(options.timeout),
            options,
            session: tokio::sync::Mutex::default(),
            silent_since: Mutex::default(),
            replaced: Mutex::default(),
            lost: Mutex::default(),
        })
    }

    /// What the tower last said of itself and its caller, in this command or an earlier one.
    pub fn identity(&self) -> Identity {
        self.memory.identity()
    }

    /// Reaches the tower now, to learn that it answers and takes the token, and what it says of itself.
    pub async fn probe(&self) -> StoreResult<Identity> {
        let _: serde::de::IgnoredAny =
            self.call("project_lookup", &serde_json::json!({ "path": "/" })).await?;
        Ok(self.identity())
    }

    /// Ends the session with a server that keeps one. A later call starts another.
    pub async fn close(&self) {
        let open = self.session.try_lock().ok().and_then(|mut session| session.take());
        if let Some(session) = open.and_then(Arc::into_inner) {
            tokio::time::timeout(FAREWELL, session.close()).await.unwrap_or_default();
        }
    }

    /// Gives up on a silent tower after `limit`, if that is sooner than before.
    pub fn limit_wait(&self, limit: Duration) {
        let mut timeout = self.timeout.lock();
        *timeout = limit.min(*timeout);
    }

    /// The id that `project` has now, if any. It differs only if a call has found the cached id to be stale.
    pub fn current_id(&self, project: ProjectId) -> Option<ProjectId> {
        let project = self.replaced.lock().get(&project).copied().unwrap_or(project);
        Some(project).filter(|project| !self.lost.lock().contains_key(project))
    }

    /// Calls any tool.
    pub async fn call<Out: DeserializeOwned>(
        &self,
        tool: &str,
        arguments: &(impl Serialize + Sync),
    ) -> StoreResult<Out> {
        let result = self.call_raw(tool, &raw(arguments)).await?;
        serde_json::from_str(result.get()).map_err(|error| {
            let reason = autopilot_core::text::shorten(&error.to_string(), 200).into_owned();
            self.placed(StoreError::Protocol(format!(
                "`{tool}` gave a result that is not the contract's: {reason}"
            )))
        })
    }

    async fn call_raw(&self, tool: &str, arguments: &RawValue) -> StoreResult<Box<RawValue>> {
        let timeout = *self.timeout.lock();
        let silent = || StoreError::Unreachable(silence(timeout));
        if self.silent_since.lock().is_some_and(|since| since.elapsed() < REST_AFTER_SILENCE) {
            return Err(self.placed(silent()));
        }
        let outcome = match tokio::time::timeout(timeout, self.exchange(tool, arguments)).await {
            Ok(outcome) => outcome,
            Err(_) => {
                *self.silent_since.lock() = Some(Instant::now());
                Err(silent())
            }
        };
        // Whatever answers next may be another server, or a program that must be started again.
        if matches!(outcome, Err(StoreError::Unreachable(_)))
            && let Ok(mut session) = self.session.try_lock()
        {
            *session = None;
        }
        outcome.map_err(|error| self.placed(error))
    }

    async fn exchange(&self, tool: &str, arguments: &RawValue) -> StoreResult<Box<RawValue>> {
        let session = self.session(None).await?;
        match session.call(tool, arguments, &self.memory).await {
            Err(Failure::Stale(_)) => {
                Ok(self.session(Some(&session)).await?.call(tool, arguments, &self.memory).await?)
            }
            outcome => Ok(outcome?),
        }
    }

    /// The open session, or a new one if there is none or it is the `stale` one.
    async fn session(&self, stale: Option<&Arc<Session>>) -> StoreResult<Arc<Session>> {
        let mut current = self.session.lock().await;
        if let Some(session) =
            current.as_ref().filter(|open| stale.is_none_or(|stale| !Arc::ptr_eq(open, stale)))
        {
            return Ok(session.clone());
        }
        *current = None;
        let session = match self
            .link
            .without_handshake()
            .filter(|_| stale.is_none() && self.memory.is_ours())
        {
            Some(session) => session,
            None => self.link.greet().await?,
        };
        self.memory.set_ours(session.is_ours());
        Ok(current.insert(Arc::new(session)).clone())
    }

    /// `error` with no secret in it, and saying which tower it is about where that helps.
    fn placed(&self, error: StoreError) -> StoreError {
        let hide = |text: String| {
            self.options
                .endpoint
                .secrets()
                .fold(text, |text, secret| text.replace(secret, "[hidden]"))
        };
        let place = |text: String| format!("{} ({})", hide(text), self.options.place);
        match error {
            StoreError::Unreachable(text) => StoreError::Unreachable(place(text)),
            StoreError::TokenRefused(text) => StoreError::TokenRefused(place(text)),
            StoreError::Forbidden(text) => StoreError::Forbidden(place(text)),
            StoreError::Database(text) => StoreError::Database(place(text)),
            StoreError::Protocol(text) => StoreError::Protocol(place(text)),
            other => other,
        }
    }
}
