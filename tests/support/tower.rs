//! A real tower, started from the built binary on a loopback port.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use reqwest::blocking::{Client, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Outcome, Sandbox, wait_for};

/// Follows no redirect, and keeps no connection that a restart would break.
pub(crate) static HTTP: LazyLock<Client> = LazyLock::new(|| {
    Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none())
        .pool_max_idle_per_host(0)
        .timeout(Duration::from_secs(60))
        .build()
        .expect("an HTTP client")
});

/// A running `autopilot serve`, killed when this is dropped.
#[derive(Debug)]
pub(crate) struct Tower {
    /// Its base address, with no slash at the end.
    pub(crate) url: String,
    /// A token of the user `admin`, with every scope.
    pub(crate) admin_token: String,
    /// What its first start printed.
    pub(crate) started: Value,
    sandbox: Sandbox,
    args: Vec<String>,
    log: PathBuf,
    child: Child,
}

impl Tower {
    /// A tower on SQLite, in the sandbox's data folder.
    pub(crate) fn start(sandbox: &Sandbox) -> Self {
        Self::start_with(sandbox, &[])
    }

    /// A tower with more arguments for `serve`. Two with the same database are replicas.
    pub(crate) fn start_with(sandbox: &Sandbox, args: &[&str]) -> Self {
        let args: Vec<_> = args.iter().map(ToString::to_string).collect();
        let log = tempfile::Builder::new().suffix(".log").tempfile_in(&sandbox.root);
        let log = log.expect("a log file").keep().expect("the log is kept").1;
        let Some((child, started)) = spawn(sandbox, &args, "127.0.0.1:0", &log) else {
            panic!("the tower didn't start:\n{}", std::fs::read_to_string(log).unwrap_or_default())
        };
        let url = started["listening"].as_str().expect("an address").to_owned();
        let sandbox = sandbox.clone();
        let mut tower =
            Self { url, admin_token: String::new(), started, sandbox, args, log, child };
        tower.admin_token = tower.token("admin", &["all"]);
        tower
    }

    /// Its host and port.
    pub(crate) fn address(&self) -> &str {
        self.url.split_once("://").expect("a scheme").1
    }

    /// Its process id.
    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Runs `autopilot admin --json` on its database.
    pub(crate) fn admin(&self, args: &[&str]) -> Outcome {
        let shared =
            self.args.windows(2).filter(|pair| ["--database", "--config"].contains(&&*pair[0]));
        let shared: Vec<_> = shared.flatten().map(String::as_str).collect();
        self.sandbox.run(&[&["--json", "admin"], args, &shared].concat())
    }

    /// Adds a user, and gives a token with all of the role's scopes.
    #[track_caller]
    pub(crate) fn user(&self, name: &str, role: &str) -> String {
        secret(self.admin(&["user", "add", name, "--role", role]))
    }

    /// A new token for a user. With no scopes named, it is for flight state.
    #[track_caller]
    pub(crate) fn token(&self, user: &str, scopes: &[&str]) -> String {
        let scopes = scopes.iter().flat_map(|scope| ["--scope", scope]);
        secret(self.admin(&["token", "create", user].into_iter().chain(scopes).collect::<Vec<_>>()))
    }

    /// Revokes a token, given itself or its id.
    #[track_caller]
    pub(crate) fn revoke(&self, token: &str) {
        self.admin(&["token", "revoke", token]).ok();
    }

    /// The same machine as `sandbox`, set to use this tower with `token`.
    pub(crate) fn client(&self, sandbox: &Sandbox, token: &str) -> Sandbox {
        sandbox.with_env("AUTOPILOT_URL", &self.url).with_env("AUTOPILOT_TOKEN", token)
    }

    /// A request to `path`, not yet sent. An empty token is left out.
    pub(crate) fn request(
        &self,
        method: impl AsRef<str>,
        path: &str,
        token: &str,
    ) -> RequestBuilder {
        let method = method.as_ref().parse().expect("a method");
        let request = HTTP.request(method, format!("{}{path}", self.url));
        if token.is_empty() { request } else { request.bearer_auth(token) }
    }

    /// Sends `body`, unless it is null. Gives the status and the reply, which is null unless it is JSON.
    #[track_caller]
    pub(crate) fn call(&self, method: &str, path: &str, token: &str, body: Value) -> (u16, Value) {
        let request = self.request(method, path, token);
        let request = if body.is_null() { request } else { request.json(&body) };
        let response = request.send().expect("the tower answers");
        (response.status().as_u16(), response.json().unwrap_or_default())
    }

    /// Gets JSON from a route, which must answer with 200.
    #[track_caller]
    pub(crate) fn get(&self, path: &str, token: &str) -> Value {
        let (status, reply) = self.call("GET", path, token, Value::Null);
        assert_eq!(status, 200, "{path}: {reply}");
        reply
    }

    /// Ends it with SIGKILL.
    pub(crate) fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).expect("the tower ends");
    }

    /// Sends it SIGTERM, and doesn't wait.
    pub(crate) fn terminate(&self) {
        kill_process(self.pid(), Signal::TERM).expect("the tower is running");
    }

    /// Waits for it to end, which it must do cleanly.
    pub(crate) fn wait(&mut self) {
        let status = wait_for("the tower to end", || self.child.try_wait().expect("a status"));
        assert!(status.success(), "the tower ended with {status}:\n{}", self.logs());
    }

    /// Ends it with SIGTERM, and waits while it drains.
    pub(crate) fn stop(&mut self) {
        self.terminate();
        self.wait();
    }

    /// Kills it if it is running, and starts it again on the same port.
    pub(crate) fn restart(&mut self) {
        self.kill();
        // Another test's outgoing connection may hold the port for a moment.
        let again = || spawn(&self.sandbox, &self.args, self.address(), &self.log);
        self.child = wait_for("the tower to start again", again).0;
    }

    /// All that it has written to stderr, over every start.
    pub(crate) fn logs(&self) -> String {
        std::fs::read_to_string(&self.log).expect("the log is there")
    }
}

impl Drop for Tower {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            drop(std::io::Write::write_all(&mut std::io::stderr(), self.logs().as_bytes()));
        }
    }
}

#[track_caller]
fn secret(outcome: Outcome) -> String {
    outcome.ok().json()["token"].as_str().expect("a token").to_owned()
}

/// Starts a tower and waits for the line that says that it is ready.
fn spawn(
    sandbox: &Sandbox,
    args: &[String],
    listen: &str,
    log: &std::path::Path,
) -> Option<(Child, Value)> {
    let mut child = (sandbox.command(&["serve", "--json", "--listen", listen]))
        .args(args)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(File::options().append(true).open(log).expect("the log opens"))
        .spawn()
        .expect("autopilot starts");
    let line = BufReader::new(child.stdout.take().expect("a pipe")).lines().next();
    match line.and_then(|line| serde_json::from_str(&line.ok()?).ok()) {
        Some(started) => Some((child, started)),
        None => {
            child.kill().and_then(|()| child.wait()).expect("the tower ends");
            None
        }
    }
}
