//! One command at a time, beside GSD's state tool.

use anyhow::Result;
use serde_json::json;

use super::project;
use crate::Bench;
use crate::clients::{Call, StdioMcp};
use crate::measure::{self, peak_memory_of, race, resident_memory};
use crate::report::{Figure, Report, Target};
use crate::support::{Sandbox, Tower};

const GSD: &str = "get-shit-done-cc/get-shit-done/bin/gsd-tools.cjs";

/// Each command's name, its arguments, and what it must print.
const WRITES: [(&str, &[&str], &str); 4] = [
    ("activity", &["activity", "Chose cursors for paging"], ""),
    (
        "progress",
        &[
            "progress",
            "--phase",
            "03-api",
            "--task",
            "03.2",
            "--status",
            "completed",
            "Paging works",
        ],
        "",
    ),
    (
        "cost record",
        &[
            "cost",
            "record",
            "--model",
            "claude-sonnet-4-5",
            "--input-tokens",
            "900",
            "--output-tokens",
            "80",
        ],
        "",
    ),
    (
        "checkpoint save",
        &["checkpoint", "save", "--phase", "03-api", "--task", "03.2", "--decision", "Use cursors"],
        "",
    ),
];
const READS: [(&str, &[&str], &str); 5] = [
    ("checkpoint load", &["checkpoint", "load"], "Use cursors"),
    ("cockpit", &["cockpit"], "Use cursors"),
    ("log", &["log"], "Paging works"),
    ("cost report", &["cost", "report"], "claude-sonnet-4-5"),
    ("altitude", &["altitude"], "03-api"),
];

pub(super) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (local, heavy, host) = (project(), heavy_user()?, project());
    let tower = Tower::start(&host);
    report.size("An idle tower", resident_memory(tower.pid().as_raw_pid())?, 20_000_000);
    let remote = tower.client(&host, &tower.admin_token);
    local.write(
        ".planning/STATE.md",
        "# Project State\n\n## Current Position\n\n**Current Phase:** 03\n**Status:** Planning\n",
    );
    let mut update = bench.node(&local, GSD);
    update.args(["state", "update", "Status", "In progress"]);
    let mut load = bench.node(&local, GSD);
    load.args(["state", "load"]);

    for (commands, peer, name, answer) in [
        (&WRITES[..], &mut update, "GSD `state update`", "true"),
        (&READS, &mut load, "GSD `state load`", "In progress"),
    ] {
        let [theirs] = race(30, [&mut || measure::run(peer, answer)])?;
        for (command, args, expected) in commands {
            let side = |sandbox: &Sandbox| {
                let mut command = sandbox.command(args);
                move || measure::run(&mut command, expected)
            };
            let [on_files, on_tower, when_heavy] =
                race(200, [&mut side(&local), &mut side(&remote), &mut side(&heavy)])?;
            report.compare(
                &format!("`{command}`, local"),
                on_files,
                name,
                theirs,
                Target::Better(20.0),
            );
            report.compare(
                &format!("`{command}`, on a tower"),
                on_tower,
                name,
                theirs,
                Target::Better(10.0),
            );
            report.compare(
                &format!("`{command}`, 5 MB `.claude.json`, 100,000 entries"),
                when_heavy,
                "ours, small",
                on_files,
                Target::Within(1.5),
            );
        }
    }
    let (ours, theirs) = (peak_memory_of(&local.command(WRITES[3].1))?, peak_memory_of(&update)?);
    report.compare(
        "`checkpoint save`, memory",
        Figure::Bytes(ours),
        "GSD `state update`",
        Figure::Bytes(theirs),
        Target::None,
    );
    Ok(())
}

/// Somebody with a long log, and years of projects in Claude Code's config.
fn heavy_user() -> Result<Sandbox> {
    let sandbox = project();
    let history: Vec<_> = (0..100).map(|turn| json!({ "display": format!("Please fix failing test number {turn} in the API"), "pastedContents": {} })).collect();
    let projects: serde_json::Map<_, _> = (0..650)
        .map(|number| {
            (
                format!("/home/dev/code/project-{number}"),
                json!({ "history": history, "mcpServers": {} }),
            )
        })
        .collect();
    sandbox
        .write("~/.claude.json", json!({ "numStartups": 4000, "projects": projects }).to_string());
    let mut server = StdioMcp::start(&mut sandbox.command(&["mcp"]))?;
    for number in 0..100_000 {
        let (phase, message) =
            (number / 10_000, format!("Finished step {number} of the long migration"));
        let progress = json!({ "phase": format!("{phase}"), "task": format!("{phase}.{}", number % 7), "status": "completed", "message": message });
        server.call(&match number % 5 {
            0 => Call::new("progress_update", progress, "id"),
            _ => Call::new("activity_log", json!({ "message": message }), "id"),
        })?;
    }
    Ok(sandbox)
}
