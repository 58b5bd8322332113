//! `autopilot bridge grant`.

use autopilot_bridge::{Config, Paths, Status, user_name};
use serde_json::json;

use crate::context::Context;
use crate::error::CliResult;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "The user also needs a collection that you share with them: see `autopilot collection share`.

Examples:
  autopilot bridge grant lead files read_file list_files
  autopilot bridge grant lead --revoke"
)]
pub(crate) struct Args {
    /// The user's name on the tower
    user: String,
    /// The server [default with --revoke: all]
    #[arg(required_unless_present = "revoke")]
    server: Option<String>,
    /// Its tools, by the server's own names [default: all, now and later]
    tools: Vec<String>,
    /// Take the grant back
    #[arg(long)]
    revoke: bool,
}

pub(super) fn run(args: Args, ctx: &Context, paths: &Paths) -> CliResult {
    let Args { user, server, tools, revoke } = &args;
    let user = &user_name(user);
    let grants = Config::update(&paths.config, |config| {
        match server {
            Some(server) if !revoke => config.grant(user, server, tools)?,
            _ => config.revoke(user, server.as_deref(), tools)?,
        }
        Ok(config.grants.clone())
    })?;
    if let Some(status) = super::wait_for_reload(ctx, paths).filter(|_| !revoke) {
        warn_of_unknown_tools(&args, &status, ctx);
    }
    ctx.out.result(&json!({ "grants": grants, "path": paths.config }), |text| {
        let theirs: Vec<_> = grants.iter().filter(|grant| grant.user == *user).collect();
        if theirs.is_empty() {
            text.line(format_args!("{user} may call no tool on this laptop."));
        }
        for grant in theirs {
            let tool = grant.tool.as_deref().unwrap_or("every tool");
            text.line(format_args!("{user} may call {tool} of {}.", grant.server));
        }
    })
}

fn warn_of_unknown_tools(args: &Args, status: &Status, ctx: &Context) {
    let granted = status.servers.iter().find(|it| Some(&it.health.id) == args.server.as_ref());
    let Some(server) = granted.filter(|server| !server.tools.is_empty()) else { return };
    for tool in args.tools.iter().filter(|tool| !server.tools.contains(tool)) {
        let (id, known) = (&server.health.id, server.tools.join(", "));
        ctx.out.warn(format_args!("{id} has no tool `{tool}` now. It has: {known}"));
    }
}
