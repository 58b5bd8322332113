//! `autopilot logout`.

use autopilot_detect::{BaseUrl, Logins};
use serde_json::json;

use crate::context::Context;
use crate::error::CliResult;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  autopilot logout https://tower.example")]
pub(crate) struct Args {
    /// The tower to log out of [default: all]
    url: Option<BaseUrl>,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    let removed = Logins::remove(&ctx.env.homes, args.url.as_ref().or(ctx.global.tower.as_ref()))?;
    ctx.out.result(&json!({ "removed": removed }), |text| {
        if removed.is_empty() {
            text.line("There was no such login.");
        }
        for url in &removed {
            text.line(format_args!(
                "Logged out of {url}. The token works until it is revoked on the tower."
            ));
        }
    })
}
