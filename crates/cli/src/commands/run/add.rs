//! `autopilot run event`, `artifact` and `complete`.

use std::io::Read;
use std::path::Path;

use autopilot_core::run::{Artifact, Event, Iteration, Outcome, Segment};
use autopilot_core::text::{self, MAX_MESSAGE_BYTES};
use autopilot_core::{Invalid, StoreError};
use autopilot_store_mcp::tools::runs::Recorded;

use super::{explain, path, tracker};
use crate::backend;
use crate::context::Context;
use crate::error::CliResult;

#[derive(Debug, clap::Args)]
#[command(after_help = r#"Example:
  autopilot run event "$dir" '{"event":"phase_completed","phase":"planning","status":"completed"}'"#)]
pub(crate) struct EventArgs {
    /// The run's folder
    run_dir: String,
    /// The event, or `-` to read it from stdin
    event_json: String,
}

#[derive(Debug, clap::Args)]
#[command(
    after_help = r#"The role and the type default to those in a name such as 04_coder_change-summary.md.

Example:
  autopilot run artifact "$dir" 04_coder_change-summary.md --phase implementation"#
)]
pub(crate) struct ArtifactArgs {
    /// The run's folder
    run_dir: String,
    /// The file, which must be in that folder
    file: String,
    /// Who wrote it, such as coder
    #[arg(long)]
    role: Option<String>,
    /// The kind of role, such as author [default: the usual one for the role]
    #[arg(long)]
    role_type: Option<String>,
    /// The agent's name [default: the role]
    #[arg(long)]
    agent: Option<String>,
    /// What it is, such as change-summary
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    /// The phase that it belongs to
    #[arg(long)]
    phase: String,
    /// Its review round, from 1
    #[arg(long, value_name = "N")]
    iteration: Option<u32>,
    /// A remark
    #[arg(long)]
    note: Option<String>,
}

#[derive(Debug, clap::Args)]
#[command(after_help = r#"Example:
  autopilot run complete "$dir" --status failed --reason "The tests still fail""#)]
pub(crate) struct CompleteArgs {
    /// The run's folder
    run_dir: String,
    /// completed, failed or needs_manual_review
    #[arg(long, value_parser = |word: &str| word.parse::<Outcome>().or(Err("use completed, failed or needs_manual_review")))]
    status: Outcome,
    /// Why
    #[arg(long)]
    reason: Option<String>,
}

fn add(ctx: &Context, run_dir: &str, event: &Event, warning: Option<String>) -> CliResult {
    let folder = path(ctx, run_dir);
    let mut warnings = backend::with(ctx, async |backend| {
        tracker(backend).append(&folder, event).await.map_err(explain)
    })?;
    warnings.extend(warning);
    warnings.iter().for_each(|warning| ctx.out.warn(warning));
    ctx.out.result(&Recorded::success(&warnings), |_| {})
}

pub(super) fn event(args: &EventArgs, ctx: &Context) -> CliResult {
    let mut json = args.event_json.clone().into_bytes();
    if json == b"-" {
        json.clear();
        let mut stdin = std::io::stdin().take(2 * MAX_MESSAGE_BYTES as u64);
        stdin.read_to_end(&mut json).map_err(StoreError::io(Path::new("stdin")))?;
    }
    let json = text::decode_exactly(&json)
        .map_err(|error| Invalid(format!("stdin:{}: {error}", error.line)))?;
    let (event, warning) = Event::emitted(&json)?;
    add(ctx, &args.run_dir, &event, warning)
}

pub(super) fn artifact(args: ArtifactArgs, ctx: &Context) -> CliResult {
    // A shell completes a file to its path, which is fine as long as that is in the run's folder.
    let whole = path(ctx, &args.file);
    let name = whole.strip_prefix(path(ctx, &args.run_dir)).ok().and_then(Path::to_str);
    let filename = Segment::new("filename", name.unwrap_or(&args.file))?;
    let (named_role, named_kind) = Artifact::role_and_kind(&filename).unzip();
    let or_named = |given: Option<String>, named: Option<&str>, flag: &str| {
        given.or(named.map(str::to_owned)).ok_or_else(|| {
            Invalid(format!("give {flag}, or name the file as in 04_coder_change-summary.md"))
        })
    };
    let role = or_named(args.role, named_role, "--role")?;
    let artifact = Artifact {
        kind: or_named(args.kind, named_kind, "--type")?,
        role_type: args.role_type.unwrap_or_else(|| Artifact::usual_role_type(&role).to_owned()),
        agent: args.agent.unwrap_or_else(|| role.clone()),
        role,
        filename,
        phase: args.phase,
        iteration: args
            .iteration
            .map(|number| Iteration::try_from(f64::from(number)))
            .transpose()?,
        note: args.note,
    };
    add(ctx, &args.run_dir, &Event::ArtifactWritten(artifact), None)
}

pub(super) fn complete(args: CompleteArgs, ctx: &Context) -> CliResult {
    add(ctx, &args.run_dir, &Event::end(args.status, args.reason), None)
}
