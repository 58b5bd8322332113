//! `autopilot trust`.

use autopilot_store_local::files::StateDir;
use serde_json::json;

use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};

#[derive(Debug, clap::Args)]
#[command(after_help = "Trust lasts until the entry changes.\n\nExample:\n  autopilot trust")]
pub(crate) struct Args {
    /// Take back the trust given to this project
    #[arg(long)]
    revoke: bool,
    /// Instead of the towers, trust the folder that .autopilot is a symbolic link to, so that state is written there
    #[arg(long)]
    link: bool,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    if args.link {
        return link(ctx, !args.revoke);
    }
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

fn link(ctx: &Context, trust: bool) -> CliResult {
    let Some(folder) = StateDir::of(ctx.workspace.root()).trust_link(trust)? else {
        let cause = format!("{} is not a symbolic link", ctx.workspace.state_dir().display());
        return Err(CliError::new(Exit::Usage, cause).hint("to trust a tower, leave `--link` out"));
    };
    let folder = folder.to_string_lossy();
    ctx.out.result(&json!({ "link": folder, "writable": trust }), |text| {
        let verb = if trust { "is now" } else { "is no longer" };
        text.line(format_args!("This project's flight state {verb} written to {folder}."));
    })
}
