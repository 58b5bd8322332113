//! The echo server behind each relay: ours, and the peers'.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rand::distr::{Alphanumeric, SampleString};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use crate::Bench;
use crate::clients::{Call, HttpMcp};
use crate::measure::{Running, Work, median, race};
use crate::support::{Sandbox, Tower, free_port, wait_for};

/// What a call carries, and how many bytes of it.
#[derive(Debug, Clone, Copy)]
pub(super) enum Payload {
    /// Letters and digits, as an image in base64 is.
    Plain(usize),
    /// Short lines with quotes in them, which JSON escapes.
    Code(usize),
}

impl Payload {
    pub(super) const SMALL: Self = Self::Plain(32);

    fn bytes(self) -> usize {
        let (Self::Plain(bytes) | Self::Code(bytes)) = self;
        bytes
    }

    fn generate(self, seed: u64) -> String {
        let (mut random, mut text) = (StdRng::seed_from_u64(seed), String::new());
        while text.len() < self.bytes() {
            let length = random.random_range(4..40);
            let word = Alphanumeric.sample_string(&mut random, length);
            text += &match self {
                Self::Plain(_) => word,
                Self::Code(_) if length % 4 == 0 => format!("    print(\"{word}\");\n"),
                Self::Code(_) => format!("    let value = {word}(first, second);\n"),
            };
        }
        text.truncate(self.bytes() - 1);
        text + ";"
    }
}

/// A relay with the echo server behind it, and a session open.
pub(super) struct Relay {
    pub(super) name: &'static str,
    pub(super) session: HttpMcp,
    tool: &'static str,
    pub(super) process: Running,
}

/// The path of this program, which is also the echo server.
fn this_program() -> Result<String> {
    Ok(std::env::current_exe()?.to_str().context("a path that is text")?.to_owned())
}

impl Relay {
    fn start(
        name: &'static str,
        command: &mut Command,
        url: &str,
        token: &str,
        tool: &'static str,
    ) -> Result<Self> {
        let process = Running(
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?,
        );
        let hello = Call::new(tool, json!({ "text": "hello" }), "hello");
        let session = wait_for(name, || {
            HttpMcp::start(url, token).ok().filter(|session| session.call(&hello).is_ok())
        });
        Ok(Self { name, session, tool, process })
    }

    /// A bridge connected to `home`, called through `entry`, which may be another replica.
    pub(super) fn ours(home: &Tower, entry: &Tower, transport: &str) -> Result<(Self, Sandbox)> {
        let laptop = home.client(&Sandbox::new(), &home.admin_token);
        laptop.run(&["bridge", "add", "echo", "--", &this_program()?, "echo"]).ok();
        let mut bridge = laptop.command(&["bridge", "start", "--transport", transport]);
        let url = format!("{}/api/mcp/admin/all/http", entry.url);
        Ok((
            Self::start("ours", &mut bridge, &url, &entry.admin_token, "bridge--echo--echo")?,
            laptop,
        ))
    }

    /// The three peers, each at its fastest: one session, one child process and no logging.
    pub(super) fn peers(bench: &Bench, sandbox: &Sandbox) -> Result<Vec<Self>> {
        let echo = this_program()?;
        let mut gateway = bench.node(sandbox, ".bin/supergateway");
        gateway.args([
            "--outputTransport",
            "streamableHttp",
            "--stateful",
            "--logLevel",
            "none",
            "--stdio",
            &format!("'{echo}' echo"),
        ]);
        let mut node_proxy = bench.node(sandbox, ".bin/mcp-proxy");
        node_proxy.args(["--host", "127.0.0.1", "--server", "stream", "--no-eventStore"]);
        let mut python_proxy = sandbox.program(bench.peers.join("venv/bin/mcp-proxy"));
        python_proxy.args(["--log-level", "ERROR"]);
        let child = ["--", &echo, "echo"];
        let peers = [
            ("supergateway", gateway, &[][..]),
            ("mcp-proxy (npm)", node_proxy, &child),
            ("mcp-proxy (PyPI)", python_proxy, &child),
        ];
        let start = |(name, mut command, child): (_, Command, &[&str])| {
            let port = free_port();
            command.args(["--port", &port.to_string()]).args(child);
            Self::start(name, &mut command, &format!("http://127.0.0.1:{port}/mcp"), "none", "echo")
        };
        peers.into_iter().map(start).collect()
    }

    /// A call that carries the payload each way.
    pub(super) fn echo(&self, payload: Payload, seed: u64) -> Call {
        let text = json!(payload.generate(seed));
        let escaped = text.to_string();
        Call::new(self.tool, json!({ "text": text }), escaped.trim_matches('"'))
    }

    /// The time of one call from one caller, for each relay.
    pub(super) fn latencies<const N: usize>(
        relays: [&Self; N],
        payload: Payload,
        seed: u64,
    ) -> Result<[Duration; N]> {
        let mut sides = relays.map(|relay| {
            let call = relay.echo(payload, seed);
            move || relay.session.call(&call)
        });
        let goes = (100_000_000 / payload.bytes()).min(4_000);
        race(goes, sides.each_mut().map(|side| side as Work<'_>))
    }

    /// The small calls answered each second, for 32 callers.
    pub(super) fn rate(&self, seed: u64) -> Result<f64> {
        rate(&self.session, &self.echo(Payload::SMALL, seed))
    }
}

/// The median of five one-second spells with 32 callers.
pub(super) fn rate(session: &HttpMcp, call: &Call) -> Result<f64> {
    (0..5)
        .map(|_| session.rate(call, 32, Duration::from_secs(1)))
        .collect::<Result<_>>()
        .map(median)
}

/// The peer with the highest rate.
pub(super) fn best_rate(peers: &[Relay], seed: u64) -> Result<(&'static str, f64)> {
    let rates =
        peers.iter().map(|peer| Ok((peer.name, peer.rate(seed)?))).collect::<Result<Vec<_>>>()?;
    rates.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).context("there are peers")
}
