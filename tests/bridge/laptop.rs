//! A machine that runs a bridge.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::stand_in::StandIn;
use crate::support::{Sandbox, wait_for};

/// Its bridge is stopped when this is dropped.
pub(crate) struct Laptop {
    pub(crate) sandbox: Sandbox,
    /// The arguments after `bridge start`.
    pub(crate) args: Vec<String>,
    log: PathBuf,
    bridge: Option<Child>,
}

impl Laptop {
    /// A machine with no servers, whose bridge is not running yet.
    pub(crate) fn new(sandbox: Sandbox, args: &[&str]) -> Self {
        let (log, args) = (sandbox.root.join("bridge.log"), args.iter().map(ToString::to_string));
        Self { sandbox, args: args.collect(), log, bridge: None }
    }

    /// Adds a stand-in server with plain tools of these names.
    pub(crate) fn serve(&self, name: &str, tools: &[&str]) -> StandIn {
        self.add(name, StandIn::new(tools))
    }

    pub(crate) fn add(&self, name: &str, server: StandIn) -> StandIn {
        self.add_command(&[name], &server.command());
        server
    }

    /// Runs `bridge add OPTIONS -- COMMAND`.
    #[track_caller]
    pub(crate) fn add_command(&self, options: &[&str], command: &[impl AsRef<str>]) {
        let command: Vec<_> = command.iter().map(AsRef::as_ref).collect();
        self.sandbox.run(&[&["bridge", "add"], options, &["--"], &command].concat()).ok();
    }

    /// Edits the config as a user would.
    pub(crate) fn edit(&self, change: impl FnOnce(&mut Value)) {
        self.sandbox.run(&["bridge", "init"]).ok();
        let mut config = serde_json::from_str(&self.sandbox.read(CONFIG)).expect("JSON");
        change(&mut config);
        let edited = self.sandbox.write("~/edited.json", config.to_string());
        std::fs::rename(edited, self.sandbox.path(CONFIG)).expect("the config is replaced");
    }

    /// Starts the bridge, and doesn't wait.
    pub(crate) fn spawn(&mut self) {
        assert!(self.bridge.is_none(), "the bridge is running");
        let log = || File::options().create(true).append(true).open(&self.log).expect("a log");
        let mut command = self.sandbox.command(&["bridge", "start"]);
        command.args(&self.args).stdin(Stdio::null()).stdout(log()).stderr(log());
        self.bridge = Some(command.spawn().expect("autopilot starts"));
    }

    /// Starts the bridge, and waits until it is connected. Its tools may follow a moment later.
    #[track_caller]
    pub(crate) fn start(&mut self) {
        self.spawn();
        self.status_when("a connection", |status| status["connected"] == true);
    }

    /// What `bridge status --json` says.
    #[track_caller]
    pub(crate) fn status(&self) -> Value {
        self.sandbox.json(&["bridge", "status"])
    }

    #[track_caller]
    pub(crate) fn status_when(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || Some(self.status()).filter(&holds))
    }

    /// Sends the bridge SIGTERM, and waits for it to end cleanly.
    #[track_caller]
    pub(crate) fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.wait(), Some(0));
    }

    /// Ends the bridge with SIGKILL.
    pub(crate) fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.wait();
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let bridge = self.bridge.as_ref().expect("the bridge was started");
        kill_process(Pid::from_child(bridge), signal).expect("the bridge is there");
    }

    /// Waits for the bridge to end, and gives its exit code.
    #[track_caller]
    pub(crate) fn wait(&mut self) -> Option<i32> {
        let bridge = self.bridge.as_mut().expect("the bridge was started");
        let status = wait_for("the bridge to end", || bridge.try_wait().expect("a status"));
        self.bridge = None;
        status.code()
    }

    /// All that the bridge has printed, over every start.
    pub(crate) fn logs(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub(crate) fn wait_for_log(&self, text: &str) {
        wait_for(&format!("{text:?} in the log"), || self.logs().contains(text).then_some(()));
    }
}

/// The bridge's config, as a path in a sandbox.
pub(crate) const CONFIG: &str = "~/autopilot/bridge.json";

impl Drop for Laptop {
    fn drop(&mut self) {
        if self.bridge.is_some() {
            self.signal(Signal::TERM);
            self.wait();
        }
        if std::thread::panicking() {
            let logs = format!("the bridge's log:\n{:.20000}", self.logs());
            drop(std::io::Write::write_all(&mut std::io::stderr(), logs.as_bytes()));
        }
    }
}
