//! `autopilot detect`.

use autopilot_detect::{Source, Tower};
use serde_json::json;

use crate::backend;
use crate::context::Context;
use crate::error::CliResult;
use crate::output::style;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "It makes no connection: `autopilot doctor` does.\n\nExample:\n  autopilot detect --json"
)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args, ctx: &Context) -> CliResult {
    let detection = ctx.detect(&ctx.flags())?;
    let tower = detection.tower.as_ref();
    let result = json!({
        "available": tower.is_some(),
        "source": backend::source(&detection),
        "serverName": tower.and_then(|tower| tower.source.entry()),
        "configPath": tower.and_then(|tower| tower.source.path()).map(|path| path.to_string_lossy()),
        "forced": detection.forced,
        "tower": tower.map(|tower| &tower.label),
        "root": ctx.workspace.root().to_string_lossy(),
        "passedOver": detection.passed_over,
    });
    ctx.out.result(&result, |text| {
        match tower {
            Some(Tower { label, source, .. }) => {
                text.styled(style::STRONG, "Control Tower").line(format_args!(": {label}"));
                text.line(format_args!("Decided by {}.", source.place()));
                if !matches!(source, Source::File { .. }) {
                    text.line("That outranks every config file, so none was read.");
                }
            }
            None => {
                text.styled(style::STRONG, "Local files")
                    .line(format_args!(": {}", ctx.workspace.state_dir().display()));
                text.line(match detection.forced {
                    true => "Decided by --local or AUTOPILOT_LOCAL, so no config file was read.",
                    false => "No flag, variable or config file names a tower.",
                });
            }
        }
        if !detection.passed_over.is_empty() {
            text.line("\nPassed over, in order:");
        }
        for step in &detection.passed_over {
            text.line(format_args!("  {}: {}", step.place, step.finding));
        }
    })
}
