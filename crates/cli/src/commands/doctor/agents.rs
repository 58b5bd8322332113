//! Whether the user's agents will really use Autopilot.

use autopilot_detect::{Detection, setup};

use super::Checks;
use crate::commands::hook;
use crate::context::Context;
use crate::error::{CliError, Exit};

const INIT: &str = "run `autopilot init`, then restart the agent";

pub(super) fn check(ctx: &Context, detection: Option<&Detection>, checks: &mut Checks) {
    if cfg!(feature = "mcp") {
        registration(ctx, detection, checks);
    }
    match setup::missing_hooks(&ctx.env, ctx.workspace.root(), hook::EVENTS) {
        Ok(missing) if missing.is_empty() => {
            checks.ok("hooks", "Claude Code runs `autopilot hook`")
        }
        Ok(missing) => checks.warn(
            "hooks",
            format_args!("Claude Code doesn't run `autopilot hook` on {}", missing.join(", ")),
            INIT,
        ),
        Err(error) => checks.fail("hooks", error),
    }
    program(ctx, checks);
}

fn registration(ctx: &Context, detection: Option<&Detection>, checks: &mut Checks) {
    let source =
        detection.and_then(|detection| detection.tower.as_ref()).map(|tower| &tower.source);
    let unread = ctx.env.claude_dir().join("settings.local.json");
    if source.is_some_and(|source| source.path() == Some(&unread)) {
        let detail =
            format!("Claude Code itself doesn't load MCP servers from {}", unread.display());
        checks.warn(
            "agents",
            detail,
            "move the entry to .mcp.json or ~/.claude.json, or run `autopilot init`",
        );
    }
    let agents = setup::registered_with(&ctx.env, &ctx.workspace);
    let never = "the MCP server is not registered with any agent, so their runs are not tracked";
    match source {
        _ if !agents.is_empty() => checks
            .ok("agents", format_args!("the MCP server is registered with {}", agents.join(", "))),
        // A flag or a variable is how scripts and CI name a tower, and they have no agent to register with.
        Some(source) if source.path().is_none() => checks.warn("agents", never, INIT),
        _ => checks.fail("agents", CliError::new(Exit::Failed, never).hint(INIT)),
    }
}

/// Agents start `autopilot` by name, so the one on the `PATH` is the one that counts.
fn program(ctx: &Context, checks: &mut Checks) {
    let version = env!("CARGO_PKG_VERSION");
    let name = format!("autopilot{}", std::env::consts::EXE_SUFFIX);
    let folders = std::env::split_paths(ctx.env.var("PATH").unwrap_or_default());
    let on_path = folders
        .filter_map(|folder| folder.join(&name).canonicalize().ok())
        .find(|path| path.is_file());
    let this = std::env::current_exe().and_then(|path| path.canonicalize()).unwrap_or_default();
    let fix = format!("put {} first on your PATH", this.parent().unwrap_or(&this).display());
    match on_path {
        Some(path) if path == this => {
            checks.ok("version", format_args!("{version}, at {}", this.display()))
        }
        Some(path) => checks.warn(
            "version",
            format_args!("this is {version}, but agents will start {}", path.display()),
            fix,
        ),
        None => checks.warn(
            "version",
            format_args!("this is {version}, but it isn't on the PATH, so agents can't start it"),
            fix,
        ),
    }
}
