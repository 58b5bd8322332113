//! The official MCP clients, and the other peers that `tests/clients` pins.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::{Outcome, Sandbox};

/// The folder that `cargo xtask test` installs into.
pub(crate) fn tools() -> PathBuf {
    let folder = std::env::var_os("AUTOPILOT_TEST_TOOLS")
        .map_or_else(|| repository().join("target/test-tools"), PathBuf::from);
    assert!(
        folder.join("node_modules").is_dir(),
        "run `cargo xtask test`, which installs the MCP peers"
    );
    folder
}

pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A file in `tests/clients`.
pub(crate) fn script(name: &str) -> PathBuf {
    repository().join("tests/clients").join(name)
}

/// A file of an installed npm package.
pub(crate) fn package(path: &str) -> PathBuf {
    tools().join("node_modules").join(path)
}

/// Node: the one that was installed for the tests, if the system's was too old.
pub(crate) fn node_path() -> PathBuf {
    Some(tools().join("node/bin/node"))
        .filter(|node| node.exists())
        .unwrap_or_else(|| "node".into())
}

pub(crate) fn node(sandbox: &Sandbox) -> Command {
    sandbox.with_env("AUTOPILOT_TEST_TOOLS", tools().display()).program(node_path())
}

pub(crate) fn python(sandbox: &Sandbox) -> Command {
    sandbox.program(tools().join("venv/bin/python"))
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Sdk {
    /// It makes a handshake.
    TypeScript1,
    /// It speaks the stateless revision.
    TypeScript2,
    /// So does this.
    Python,
}

/// A connected client, in a process of its own.
pub(crate) struct Client {
    child: Child,
    answers: BufReader<ChildStdout>,
    /// Keeps the working folder there.
    _sandbox: Sandbox,
}

impl Client {
    /// A client of the MCP endpoint at `url`.
    pub(crate) fn http(sdk: Sdk, sandbox: &Sandbox, url: &str, token: &str) -> Self {
        Self::start(sdk, sandbox, json!({ "url": url, "token": token }))
    }

    /// A client that starts `autopilot` with `args`.
    pub(crate) fn stdio(sdk: Sdk, sandbox: &Sandbox, args: &[&str]) -> Self {
        Self::start(sdk, sandbox, json!({ "command": super::binary(), "args": args }))
    }

    /// The same, with a user who answers questions: no, until [`Client::answer`] says otherwise.
    pub(crate) fn stdio_with_user(sdk: Sdk, sandbox: &Sandbox, args: &[&str]) -> Self {
        Self::start(sdk, sandbox, json!({ "command": super::binary(), "args": args, "user": true }))
    }

    /// A client that starts any other server: `command` is its program and arguments.
    pub(crate) fn of_program(sdk: Sdk, sandbox: &Sandbox, command: &[String]) -> Self {
        Self::start(sdk, sandbox, json!({ "command": command[0], "args": command[1..] }))
    }

    fn start(sdk: Sdk, sandbox: &Sandbox, mut setup: Value) -> Self {
        setup["major"] = if matches!(sdk, Sdk::TypeScript1) { 1 } else { 2 }.into();
        let (mut command, file) = match sdk {
            Sdk::TypeScript1 | Sdk::TypeScript2 => (node(sandbox), "client.mjs"),
            Sdk::Python => (python(sandbox), "client.py"),
        };
        command
            .arg(script(file))
            .arg(setup.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().expect("the client starts");
        Self {
            answers: BufReader::new(child.stdout.take().expect("a pipe")),
            child,
            _sandbox: sandbox.clone(),
        }
    }

    #[track_caller]
    fn order(&mut self, order: &str, argument: Value) -> Value {
        let line = format!("{}\n", json!([order, argument]));
        self.child
            .stdin
            .as_mut()
            .expect("a pipe")
            .write_all(line.as_bytes())
            .expect("the client is running");
        let mut answer = String::new();
        self.answers.read_line(&mut answer).expect("the client answers");
        serde_json::from_str(&answer).expect("the client is still running")
    }

    /// Every tool's definition. From then on the client checks results against their schemas.
    #[track_caller]
    pub(crate) fn tools(&mut self) -> Vec<Value> {
        match self.order("tools", Value::Null) {
            Value::Array(tools) => tools,
            failure => panic!("the tools weren't listed: {failure}"),
        }
    }

    /// A tool's whole result, or `{"error": {"code", "message"}}` if the client threw.
    #[track_caller]
    pub(crate) fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.order("call", json!({ "name": name, "arguments": arguments }))
    }

    /// The structured result of a call that must succeed, and whose text must be the same JSON.
    #[track_caller]
    pub(crate) fn ok(&mut self, name: &str, arguments: Value) -> Value {
        let mut result = self.call(name, arguments);
        let text = result["content"][0]["text"]
            .as_str()
            .and_then(|text| serde_json::from_str::<Value>(text).ok());
        assert!(result["isError"] != true && text.is_some(), "{name} failed: {result}");
        assert_eq!(text.as_ref().map(as_floats), result.get("structuredContent").map(as_floats));
        result["structuredContent"].take()
    }

    /// How the user answers questions from now on.
    pub(crate) fn answer(&mut self, yes: bool) {
        self.order("answer", yes.into());
    }

    /// What has come since last asked: `{"progress": …}`, `{"question": …}` and, in TypeScript, `{"listChanged": true}`.
    pub(crate) fn events(&mut self) -> Vec<Value> {
        serde_json::from_value(self.order("events", Value::Null)).expect("a list")
    }
}

/// JavaScript writes `0.0` as `0`.
fn as_floats(value: &Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64()),
        Value::Array(items) => items.iter().map(as_floats).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key, as_floats(field))).collect()
        }
        other => other.clone(),
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // Its server then sees the end of stdin.
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

/// Runs one scenario of the official conformance suite against `url`, and gives its checks.
#[track_caller]
pub(crate) fn conformance(
    sandbox: &Sandbox,
    url: &str,
    token: &str,
    scenario: &str,
    revision: &str,
) -> Vec<Value> {
    let results = tempfile::tempdir_in(&sandbox.root).expect("a temporary folder");
    let mut suite = node(
        &sandbox
            .with_env("MCP_TOKEN", token)
            .with_env("NODE_COMPILE_CACHE", tools().join("compiled").display()),
    );
    suite
        .arg("--import")
        .arg(script("with-token.mjs"))
        .arg(package("@modelcontextprotocol/conformance/dist/index.js"));
    suite
        .args([
            "server",
            "--url",
            url,
            "--scenario",
            scenario,
            "--spec-version",
            revision,
            "--output-dir",
        ])
        .arg(results.path());
    let outcome = Outcome::from(suite.output().expect("the suite starts"));
    let folder = results.path().read_dir().expect("the folder exists").flatten().next();
    let checks = folder.and_then(|folder| std::fs::read(folder.path().join("checks.json")).ok());
    let Some(checks) = checks else { panic!("{scenario} didn't run:\n{outcome}") };
    serde_json::from_slice(&checks).expect("a list of checks")
}
