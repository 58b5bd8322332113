//! What the laptop offers under its current config, and which calls it accepts.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::config::{Config, Revision};
use crate::servers::{Command, Server, Shared};
use crate::status::{LinkStatus, Status};
use crate::wire::{Call, CallId, Failure, Grant, Registration, ServerState};

pub(crate) struct Laptop {
    pub(crate) shared: Arc<Shared>,
    config_path: PathBuf,
    host_name: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    revision: Revision,
    config_error: Option<String>,
    name: Option<String>,
    grants: Vec<Grant>,
    servers: Vec<Arc<Server>>,
    /// Servers that were told to stop and may still be ending, oldest first.
    retired: Vec<Arc<Server>>,
}

impl State {
    fn server(&self, id: &str) -> Option<&Arc<Server>> {
        self.servers.iter().find(|server| server.config.id == id)
    }
}

impl Laptop {
    /// Starts the servers of `config`, which was read at `revision` or later.
    pub(crate) fn start(
        shared: Arc<Shared>,
        config_path: PathBuf,
        (revision, config): (Revision, Config),
        host_name: String,
    ) -> Self {
        let state = Mutex::new(State { revision, ..State::default() });
        let laptop = Self { shared, config_path, host_name, state };
        laptop.apply(&mut laptop.state.lock(), config);
        laptop
    }

    /// Picks up a change to the config file, if there was one.
    pub(crate) fn reload(&self) {
        let (mut state, revision) = (self.state.lock(), Revision::of(&self.config_path));
        if std::mem::replace(&mut state.revision, revision) == revision {
            return;
        }
        match Config::load(&self.config_path) {
            Ok(config) => {
                tracing::info!("the config has changed");
                self.apply(&mut state, config);
            }
            Err(error) => {
                // The edit that broke the file may have been meant to take a grant back.
                tracing::warn!(
                    "{error}; the servers run on, but no grant holds until it is mended"
                );
                state.grants.clear();
                state.config_error = Some(error.to_string());
            }
        }
        self.shared.changed.send_replace(());
    }

    fn apply(&self, state: &mut State, config: Config) {
        *self.shared.limits.lock() = config.limits;
        state.retired.retain(|old| !old.is_gone());
        for old in
            state.servers.extract_if(.., |it| config.server(&it.config.id) != Some(&it.config))
        {
            old.stop();
            state.retired.push(old);
        }
        let servers = config.servers.into_iter().map(|wanted| match state.server(&wanted.id) {
            Some(same) => same.clone(),
            None => {
                let old = state.retired.iter().rfind(|old| old.config.id == wanted.id);
                Server::start(wanted, &self.shared, old.map(Arc::as_ref))
            }
        });
        state.servers = servers.collect();
        (state.name, state.grants, state.config_error) = (config.name, config.grants, None);
    }

    /// Runs a call or refuses it. `owner` is the user whose token the bridge holds.
    pub(crate) fn call(&self, call: Call, owner: Option<&str>) {
        let calls = &self.shared.calls;
        if !calls.begin(&call.call_id, &call.server_id, self.shared.limits().max_calls.get()) {
            return;
        }
        let Call { call_id, server_id: server, tool_name: tool, caller, .. } = &call;
        tracing::debug!(%call_id, server, tool, caller, "call");
        if let Some(guest) = caller.as_deref().filter(|&caller| Some(caller) != owner) {
            // A grant that was taken back a moment ago must not let this call through.
            self.reload();
            if !self.state.lock().grants.iter().any(|grant| grant.covers(guest, server, tool)) {
                tracing::warn!(server, tool, caller, "refused a call that is not granted");
                let message = format!(
                    "the call was not run: the laptop's owner has not granted `{tool}` of `{server}` to {guest}"
                );
                return calls.fail(call.call_id, Failure::NotGranted, message);
            }
        }
        let (id, found) = (call_id.clone(), self.state.lock().server(server).cloned());
        let missing = |server: &str| {
            let message = format!("the call was not run: the laptop runs no server `{server}`");
            calls.fail(id, Failure::Unavailable, message);
        };
        match found {
            Some(server) => {
                if !server.send(Command::Call(call)) {
                    missing(&server.config.id);
                }
            }
            None => missing(server),
        }
    }

    pub(crate) fn cancel(&self, id: CallId) {
        if let Some(server) = self.shared.calls.cancel(&id)
            && let Some(server) = self.state.lock().server(&server)
        {
            server.send(Command::Cancel(id));
        }
    }

    pub(crate) fn is_starting(&self) -> bool {
        let state = self.state.lock();
        state.servers.iter().any(|server| server.status().health.state == ServerState::Starting)
    }

    /// All that the laptop offers, for the link to put in its own terms.
    pub(crate) fn offer(&self) -> Registration {
        let state = self.state.lock();
        Registration {
            client_version: Some(env!("CARGO_PKG_VERSION").into()),
            client_os: Some(
                match std::env::consts::OS {
                    "macos" => "darwin",
                    "windows" => "win32",
                    os => os,
                }
                .into(),
            ),
            tools: state.servers.iter().flat_map(|server| server.tools()).collect(),
            name: Some(self.name(&state)),
            servers: state.servers.iter().map(|server| server.status().health).collect(),
            grants: state.grants.clone(),
            max_calls: Some(self.shared.limits().max_calls.get()),
            ..Registration::default()
        }
    }

    pub(crate) fn status(&self, link: LinkStatus) -> Status {
        let state = self.state.lock();
        Status {
            version: Default::default(),
            pid: std::process::id(),
            name: self.name(&state),
            link,
            servers: state.servers.iter().map(|server| server.status()).collect(),
            config_error: state.config_error.clone(),
            revision: state.revision,
        }
    }

    fn name(&self, state: &State) -> String {
        state.name.as_ref().unwrap_or(&self.host_name).clone()
    }
}
