//! Durable writes on a tower, from 32 callers.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use super::relays::{Payload, Relay, best_rate, rate};
use crate::Bench;
use crate::clients::{Call, HttpMcp};
use crate::measure::resident_memory;
use crate::report::{Figure, Report, Target};
use crate::support::{Outcome, Postgres, Sandbox, Tower};

pub(super) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let sandbox = Sandbox::new();
    let (peer, echoes) = best_rate(&Relay::peers(bench, &sandbox)?, bench.seed)?;
    let postgres = Postgres::start_with("");
    for (database, args, times) in
        [("SQLite", &[][..], 3.0), ("PostgreSQL", &["--database", &postgres.url], 2.0)]
    {
        let tower = Tower::start_with(&sandbox, args);
        let (session, write) = writer(&tower)?;
        let (work, beside) = (
            format!("Durable tower writes, 32 callers, {database}"),
            format!("a bare echo by {peer}"),
        );
        report.compare(
            &work,
            Figure::PerSecond(rate(&session, &write)?),
            &beside,
            Figure::PerSecond(echoes),
            Target::Better(times),
        );
    }
    postgres.psql("CREATE TABLE bare (id BIGSERIAL PRIMARY KEY, message TEXT)");
    let script = sandbox
        .write("insert.sql", "INSERT INTO bare (message) VALUES ('Chose cursors for paging');\n");
    let mut pgbench = sandbox.program("pgbench");
    pgbench
        .args(["--no-vacuum", "--client", "32", "--time", "5", "--protocol", "prepared", "--file"])
        .arg(script)
        .arg(&postgres.url);
    let output = Outcome::from(pgbench.output()?).ok().stdout;
    let inserts = output
        .lines()
        .find_map(|line| line.strip_prefix("tps = ")?.split(' ').next())
        .context("pgbench gave no rate")?;
    report.note("`pgbench`, single-row inserts, 32 clients", Figure::PerSecond(inserts.parse()?));
    Ok(())
}

/// A session on `/mcp`, and a write to make in it.
pub(super) fn writer(tower: &Tower) -> Result<(HttpMcp, Call)> {
    let laptop = tower.client(&Sandbox::new(), &tower.admin_token);
    laptop.run(&["activity", "Started"]).ok();
    let project = laptop.json(&["altitude", "--global"])["projects"][0]["id"].take();
    let write = Call::new(
        "activity_log",
        json!({ "project_id": project, "message": "Chose cursors for paging" }),
        "id",
    );
    Ok((HttpMcp::start(&format!("{}/mcp", tower.url), &tower.admin_token)?, write))
}

/// Ten minutes at full speed, half of it writes and half bridged calls.
pub(super) fn soak(report: &mut Report) -> Result<()> {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    let ((session, write), (relay, _laptop)) =
        (writer(&tower)?, Relay::ours(&tower, &tower, "ws")?);
    let minute = || {
        session.rate(&write, 32, Duration::from_secs(30))?;
        relay.session.rate(&relay.echo(Payload::Plain(1024), 0), 32, Duration::from_secs(30))?;
        anyhow::Ok(Figure::Bytes(
            resident_memory(tower.pid().as_raw_pid())? + resident_memory(relay.process.0.id())?,
        ))
    };
    let minutes = (0..10).map(|_| minute()).collect::<Result<Vec<_>>>()?;
    report.compare(
        "Tower and bridge, memory after 10 minutes of load",
        minutes[9],
        "after 2",
        minutes[1],
        Target::Within(1.2),
    );
    Ok(())
}
