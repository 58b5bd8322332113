//! Reading transcripts, beside ccusage, and the hooks.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::project;
use crate::measure::{self, median, once, peak_memory_of, race};
use crate::report::{Report, Target};
use crate::support::{Outcome, Sandbox};
use crate::{Bench, transcripts};

pub(super) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    import(bench, report, 258)?;
    import(bench, report, 2_580)?;
    hooks(report)
}

fn import(bench: &Bench, report: &mut Report, megabytes: u64) -> Result<()> {
    let sandbox = Sandbox::new();
    let days = transcripts::generate(&sandbox.home, megabytes * 1_000_000, bench.seed)?;
    // Writing them back to disk would slow whichever side syncs first.
    rustix::fs::sync();
    let expected: Vec<_> =
        days.iter().map(|(date, day)| json!([date, day.input_tokens, day.output_tokens])).collect();
    let check = |who: &str, rows: &Value, fields: [&str; 3]| {
        let found: Vec<_> = rows
            .as_array()
            .context("a list")?
            .iter()
            .map(|row| json!(fields.map(|field| &row[field])))
            .collect();
        ensure!(found == expected, "{who} has other daily totals than the transcripts hold");
        Ok(())
    };
    let program = bench.peers.join("node_modules/@ccusage/ccusage-linux-x64/bin/ccusage");
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755))?;
    let mut ccusage = sandbox.program(program);
    ccusage.args(["claude", "daily", "--offline", "--json"]);
    let ours = || {
        sandbox.run(&["cost", "import"]).ok();
        check(
            "ours",
            &sandbox.json(&["cost", "report", "--global", "--by", "day"])["rows"],
            ["key", "input_tokens", "output_tokens"],
        )
    };
    let (mut first, mut next, mut theirs) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..5 {
        first.push(once(ours)?.0);
        next.push(once(ours)?.0);
        std::fs::remove_dir_all(sandbox.path("~/autopilot"))?;
        let (time, output) = once(|| Ok(ccusage.output()?))?;
        check(
            "ccusage",
            &Outcome::from(output).ok().json()["daily"],
            ["date", "inputTokens", "outputTokens"],
        )?;
        theirs.push(time);
    }
    let theirs = median(theirs);
    report.compare(
        &format!("First `cost import` and report, {megabytes} MB"),
        median(first),
        "ccusage",
        theirs,
        Target::Better(2.0),
    );
    report.compare("The next one", median(next), "ccusage", theirs, Target::Better(10.0));
    report.size(
        &format!("`cost import`, memory, {megabytes} MB"),
        peak_memory_of(&sandbox.command(&["cost", "import"]))?,
        100_000_000,
    );
    Ok(())
}

fn hooks(report: &mut Report) -> Result<()> {
    let sandbox = project();
    sandbox
        .run(&[
            "checkpoint",
            "save",
            "--phase",
            "03-api",
            "--task",
            "03.2",
            "--decision",
            "Use cursors",
        ])
        .ok();
    let path = sandbox.write("~/.claude/projects/app/session.jsonl", "");
    let mut transcript = std::fs::File::options().append(true).open(&path)?;
    let mut replies = 0;
    let mut reply = || {
        replies += 1;
        let usage =
            json!({ "input_tokens": 10, "output_tokens": 400, "cache_read_input_tokens": 20_000 });
        let message = json!({ "id": format!("msg_{replies}"), "model": "claude-sonnet-4-5", "content": "word ".repeat(2_000), "usage": usage });
        let line = json!({ "type": "assistant", "cwd": sandbox.project, "timestamp": jiff::Timestamp::now(), "message": message });
        transcript.write_all(format!("{line}\n").as_bytes())
    };
    (0..10_000).try_for_each(|_| reply())?;
    rustix::fs::sync();
    let side = |args: &[&str], event: &str, expected: &'static str| {
        let input = json!({ "hook_event_name": event, "source": "startup", "session_id": "session", "transcript_path": path, "cwd": sandbox.project });
        let (input, mut command) =
            (sandbox.write(&format!("~/{event}.json"), input.to_string()), sandbox.command(args));
        move || measure::run(command.stdin(std::fs::File::open(&input)?), expected)
    };
    let mut stop = side(&["hook"], "Stop", "");
    let [bare, capture, resume, status] = race(
        200,
        [
            &mut side(&["activity", "Chose cursors"], "None", ""),
            &mut || reply().map_err(Into::into).and_then(|()| stop()),
            &mut side(&["hook"], "SessionStart", "Use cursors"),
            &mut side(&["statusline"], "Status", "03-api"),
        ],
    )?;
    ensure!(
        sandbox.json(&["cost", "report"])["total"]["records"] == replies,
        "the hook missed some replies"
    );
    report.compare(
        "`hook`, one new reply in 100 MB",
        capture,
        "`activity`",
        bare,
        Target::Within(2.0),
    );
    report.compare("`hook`, session start", resume, "`activity`", bare, Target::None);
    report.compare("`statusline`", status, "`activity`", bare, Target::None);
    Ok(())
}
