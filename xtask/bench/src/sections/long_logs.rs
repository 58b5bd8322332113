//! Commands that may have to read a whole log, beside `grep` reading the same file.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::project;
use crate::clients::{Call, StdioMcp};
use crate::measure::{self, race};
use crate::report::{Report, Target};
use crate::support::Sandbox;

const RECORDS: i32 = 100_000;

/// The time that the records are spread over.
const PERIOD: SignedDuration = SignedDuration::from_hours(90 * 24);

pub(super) fn run(report: &mut Report) -> Result<()> {
    let sandbox = project();
    fill(&sandbox, "activity_log", |step| json!({ "message": format!("Finished step {step}.") }))?;
    sandbox.run(&["activity", "Met a zebra"]).ok();
    let cost = json!({ "model": "claude-sonnet-4-5", "input_tokens": 900, "output_tokens": 80 });
    fill(&sandbox, "cost_record", |_| cost.clone())?;
    let reads: [(_, &[&str], _, _); 5] = [
        ("log --grep zebra", &["log", "--grep", "zebra"], "Met a zebra", "progress.md"),
        ("log --grep 'step 7.'", &["log", "--grep", "step 7."], "Finished step 7.", "progress.md"),
        ("cost report", &["cost", "report", "--csv"], "90000000", "token-usage.md"),
        ("altitude", &["altitude"], "$390", "token-usage.md"),
        ("statusline", &["statusline"], "$390", "token-usage.md"),
    ];
    for (name, args, expected, log) in reads {
        let (mut ours, mut grep) = (sandbox.command(args), sandbox.program("grep"));
        grep.args(["--count", "--ignore-case", "id", &format!(".autopilot/{log}")]);
        let [ours, floor] = race(
            20,
            [&mut || measure::run(&mut ours, expected), &mut || measure::run(&mut grep, "1000")],
        )?;
        let work = format!("`{name}`, 100,000 lines of `{log}`");
        report.compare(&work, ours, "`grep` on that file", floor, Target::None);
    }
    Ok(())
}

fn fill(sandbox: &Sandbox, tool: &str, arguments: impl Fn(i32) -> Value) -> Result<()> {
    let mut server = StdioMcp::start(&mut sandbox.command(&["mcp"]))?;
    let start = Timestamp::now() - PERIOD;
    (0..RECORDS).try_for_each(|step| {
        let mut arguments = arguments(step);
        arguments["created_at"] = json!(start + PERIOD / RECORDS * step);
        server.call(&Call::new(tool, arguments, "id"))
    })
}
