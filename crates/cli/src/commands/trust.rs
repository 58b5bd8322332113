//! `autopilot trust`.

use serde_json::json;

use crate::context::Context;
use crate::error::CliResult;

#[derive(Debug, clap::Args)]
#[command(after_help = "Trust lasts until the entry changes.\n\nExample:\n  autopilot trust")]
pub(crate) struct Args {
    /// Take back the trust given to this project
    #[arg(long)]
    revoke: bool,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    let trusted = autopilot_detect::trust_project(&ctx.env, &ctx.workspace, !args.revoke)?;
    ctx.out.result(&json!({ "trusted": trusted }), |text| {
        if args.revoke {
            text.line("None of this project's entries is trusted now.");
        } else if trusted.is_empty() {
            text.line("This project's files name no tower, so there is nothing to trust.");
        }
        for entry in &trusted {
            let risk = entry.risk.as_ref().map(|risk| format!(" It {risk}.")).unwrap_or_default();
            text.line(format_args!("Trusted {}.{risk}", entry.place));
        }
    })
}
