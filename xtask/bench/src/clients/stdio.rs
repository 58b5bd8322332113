//! MCP over stdio.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{Call, INITIALIZE, INITIALIZED};
use crate::measure::Running;

pub(crate) struct StdioMcp {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    reply: Vec<u8>,
    calls: u64,
    pub(crate) server: Running,
}

impl StdioMcp {
    /// Starts a server, and returns when it has answered `initialize`.
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let mut server =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (mut input, output) =
            server.stdin.take().zip(server.stdout.take()).context("both are piped")?;
        let (mut output, mut reply) = (BufReader::new(output), Vec::new());
        input.write_all(format!("{INITIALIZE}\n").as_bytes())?;
        ensure!(output.read_until(b'\n', &mut reply)? > 0, "{command:?} gave no answer");
        input.write_all(format!("{INITIALIZED}\n").as_bytes())?;
        Ok(Self { input, output, reply, calls: 0, server: Running(server) })
    }

    pub(crate) fn call(&mut self, call: &Call) -> Result<()> {
        self.calls += 1;
        self.input.write_all(call.request(self.calls).as_bytes())?;
        self.reply.clear();
        self.output.read_until(b'\n', &mut self.reply)?;
        call.check(&self.reply)
    }

    /// The structured result of the last call.
    pub(crate) fn result(&self) -> Result<serde_json::Value> {
        Ok(serde_json::from_slice::<serde_json::Value>(&self.reply)?["result"]["structuredContent"]
            .take())
    }
}
