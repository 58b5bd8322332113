//! `autopilot mcp`, beside the official memory server.

use anyhow::Result;
use serde_json::json;

use super::project;
use super::writes::writer;
use crate::Bench;
use crate::clients::{Call, StdioMcp};
use crate::measure::{median, once, peak_memory, race};
use crate::report::{Figure, Report, Target};
use crate::support::Tower;

const PEER: &str = "`server-memory`";

pub(super) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let sandbox = project();
    let mut memory = bench.node(&sandbox, "@modelcontextprotocol/server-memory/dist/index.js");
    memory.env("MEMORY_FILE_PATH", sandbox.path("memory.jsonl"));
    let mut mcp = sandbox.command(&["mcp"]);
    let start = |command: &mut std::process::Command| {
        (0..21).map(|_| Ok(once(|| StdioMcp::start(command))?.0)).collect::<Result<_>>().map(median)
    };
    report.compare(
        "`autopilot mcp`, start to first reply",
        start(&mut mcp)?,
        PEER,
        start(&mut memory)?,
        Target::Better(40.0),
    );

    let host = project();
    let tower = Tower::start(&host);
    let mut relayed =
        StdioMcp::start(&mut tower.client(&host, &tower.admin_token).command(&["mcp"]))?;
    let (mut ours, mut theirs) = (StdioMcp::start(&mut mcp)?, StdioMcp::start(&mut memory)?);
    let activity =
        Call::new("activity_log", json!({ "message": "Chose cursors for paging" }), "id");
    let mut entities = (0..).map(|number| {
        let entity = json!({ "name": format!("decision {number}"), "entityType": "decision", "observations": ["Chose cursors for paging"] });
        Call::new("create_entities", json!({ "entities": [entity] }), "cursors")
    });
    let (session, direct) = writer(&tower)?;
    let [write, over_http, on_tower, peer] = race(
        500,
        [
            &mut || ours.call(&activity),
            &mut || session.call(&direct),
            &mut || relayed.call(&activity),
            &mut || theirs.call(&entities.next().expect("they never end")),
        ],
    )?;
    for (work, time, times) in [
        ("`autopilot mcp`, one durable write", write, 4.0),
        ("The same on a tower's `/mcp`", over_http, 2.0),
        ("The same through `autopilot mcp` to a tower", on_tower, 2.0),
    ] {
        report.compare(work, time, "its `create_entities`, unsynced", peer, Target::Better(times));
    }
    let [ours, theirs] = [ours.server.0.id(), theirs.server.0.id()].map(peak_memory);
    report.compare(
        "`autopilot mcp`, memory",
        Figure::Bytes(ours?),
        PEER,
        Figure::Bytes(theirs?),
        Target::Better(5.0),
    );
    Ok(())
}
