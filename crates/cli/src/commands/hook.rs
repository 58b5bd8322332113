//! `autopilot hook`.

use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_args: Args, _ctx: &Context) -> CliResult {
    Err(CliError::new(Exit::Failed, "`hook` is not built yet"))
}

/// The events that `init` registers this command for.
pub(crate) const EVENTS: &[autopilot_detect::setup::HookEvent] = {
    use autopilot_detect::setup::HookEvent;
    &[
        HookEvent { name: "SessionStart", matcher: None },
        HookEvent { name: "UserPromptSubmit", matcher: None },
        HookEvent { name: "PostToolUse", matcher: Some("TodoWrite|TaskCreate|TaskUpdate") },
        HookEvent { name: "PreCompact", matcher: None },
        HookEvent { name: "Stop", matcher: None },
        HookEvent { name: "SubagentStop", matcher: None },
        HookEvent { name: "SessionEnd", matcher: None },
    ]
};
