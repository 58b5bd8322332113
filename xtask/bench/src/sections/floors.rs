//! What the machine itself takes.

use std::io::Write;
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use crate::clients::{Call, StdioMcp};
use crate::measure::{self, race};
use crate::report::Report;

pub(super) fn run(report: &mut Report) -> Result<()> {
    let mut file = tempfile::tempfile()?;
    let mut echo = StdioMcp::start(Command::new(std::env::current_exe()?).arg("echo"))?;
    let call = Call::new("echo", json!({ "text": "hello" }), "hello");
    let [start, append, trip] = race(
        500,
        [
            &mut || measure::run(Command::new("/bin/true").env_clear(), ""),
            &mut || Ok(file.write_all(&[b'x'; 100]).and_then(|()| file.sync_data())?),
            &mut || echo.call(&call),
        ],
    )?;
    report.note("Floor: start a process", start);
    report.note("Floor: a synced append", append);
    report.note("Floor: a stdio round trip", trip);
    Ok(())
}
