//! `autopilot run init`, and the guard that it shares with the `init_run` tool.

use std::path::Path;

use autopilot_core::StoreError;
use autopilot_core::run::{NewRun, ticket_in_branch};
use autopilot_detect::Workspace;
use autopilot_policy::{
    Abort, Answer, McpPolicy, Preferences, Probe, QUESTION, Verdict, decide, resolve_path,
};
use autopilot_store_mcp::protocol::Peer;
use autopilot_store_mcp::tools::runs::{InitRun, RunStarted, one_warning};
use serde_json::{Map, Value};

use super::{path, preferences, tracker};
use crate::backend::{self, Backend, local};
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};
use crate::output::style;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "If the run can't be tracked, the MCP policy decides: ask (the default), abort, or go on.

Example:
  autopilot run init --task \"Add search\" --ticket 41 --json"
)]
pub(crate) struct Args {
    /// What the run is to do
    #[arg(long)]
    task: String,
    /// Its ticket [default: the date and four hex digits]
    #[arg(long, value_name = "ID")]
    ticket: Option<String>,
    /// Take the ticket from the branch's name, if that holds one
    #[arg(long, conflicts_with = "ticket")]
    ticket_from_branch: bool,
    /// If MCP is unavailable, go on untracked without asking, unless the policy is `required`
    #[arg(long)]
    without_mcp: bool,
    /// required, optional or prompt [env: AUTOPILOT_MCP_POLICY]
    #[arg(long, value_name = "POLICY")]
    mcp_policy: Option<McpPolicy>,
    /// The project's folder under the base [default: project.slug, else the project's folder name]
    #[arg(long)]
    slug: Option<String>,
    /// The run's branch [default: the one that is checked out]
    #[arg(long)]
    branch: Option<String>,
    /// Where runs are kept [default: artifacts.base_dir, else ~/.ai]
    #[arg(long, value_name = "DIR")]
    base_dir: Option<String>,
    /// The orchestrator's settings, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = |json: &str| serde_json::from_str::<Map<String, Value>>(json))]
    config: Option<Map<String, Value>>,
}

/// Who answers the guard's question.
#[derive(Clone, Copy)]
pub(super) enum Asker<'a> {
    /// `--without-mcp` has answered it.
    Nobody,
    Terminal,
    Client(&'a Peer),
}

pub(super) fn run(args: Args, ctx: &Context) -> CliResult {
    let root = ctx.workspace.root();
    let preferences = preferences(ctx, root, args.mcp_policy)?;
    let checked_out = || ctx.workspace.branch().map(|branch| branch.to_string());
    let branch = args.branch.or_else(checked_out).unwrap_or_default();
    let in_branch = ticket_in_branch(&branch, preferences.ticket_prefix.as_deref());
    let request = InitRun {
        project_slug: args.slug.unwrap_or_else(|| slug(ctx, &preferences)),
        project_root: root.to_string_lossy().into_owned(),
        branch,
        task: args.task,
        ticket_id: args.ticket.or(in_branch.filter(|_| args.ticket_from_branch)),
        base_dir: args.base_dir.map(|base| path(ctx, &base).to_string_lossy().into_owned()),
        config: args.config,
        ..InitRun::default()
    };
    let run = request.new_run()?;
    let asker = if args.without_mcp { Asker::Nobody } else { Asker::Terminal };
    let started = backend::with(ctx, async |backend| {
        start(ctx, backend, &preferences, &request, &run, asker).await
    })?;
    started.warning.iter().for_each(|warning| ctx.out.warn(warning));
    ctx.out.result(&started, |text| {
        text.push("Run ").styled(style::STRONG, &started.run_id);
        let tracking = if started.tracked { "tracked" } else { "untracked" };
        text.line(format_args!(" started for ticket {}, {tracking}", started.ticket_id));
        text.line(&started.run_dir);
    })
}

/// The project's folder under the base. All worktrees of a project share it.
pub(super) fn slug(ctx: &Context, preferences: &Preferences) -> String {
    preferences.slug.clone().unwrap_or_else(|| {
        let main_root = ctx.workspace.key().path;
        let name = Path::new(&main_root).file_name().and_then(|name| name.to_str());
        name.unwrap_or("project").trim_start_matches('.').to_owned()
    })
}

/// Puts `run` before the guard, and starts it unless the guard aborts.
pub(super) async fn start(
    ctx: &Context,
    backend: &Backend,
    preferences: &Preferences,
    request: &InitRun,
    run: &NewRun,
    asker: Asker<'_>,
) -> CliResult<RunStarted> {
    let unavailable = probe(backend, run, asker).await?;
    let cause = unavailable.as_deref().unwrap_or_default();
    let probe = if unavailable.is_some() { Probe::Unavailable } else { Probe::Available };
    let mut answer = Answer::NotAsked;
    let tracked = loop {
        match decide(preferences.mcp_policy, probe, answer) {
            Verdict::Track => break true,
            Verdict::GoUntracked => break false,
            Verdict::Abort(why) => return Err(aborted(why, cause, preferences, asker)),
            Verdict::Ask => answer = ask(ctx, cause, asker).await,
        }
    };
    // Someone may have taken a while to answer.
    let run = &NewRun { now: autopilot_core::time::now(), ..run.clone() };
    let root = path(ctx, &run.project_root);
    let given = request.base_dir.as_deref().filter(|base| !base.trim().is_empty());
    let base = given.map_or_else(
        || preferences.base_dir.clone(),
        |base| resolve_path(base, &root, &ctx.env.homes.user),
    );
    let project = local::describe(&Workspace::find(&root, &ctx.env.homes));
    let mut started = tracker(backend).start(&base, run, project, tracked).await?;
    if !tracked {
        started.warnings.push(format!(
            "MCP server unavailable: {cause}. This run is untracked until `autopilot sync`"
        ));
    }
    let run_dir = started.value.folder.path().to_string_lossy().into_owned();
    let warning = one_warning(&started.warnings);
    Ok(RunStarted { tracked, warning, ..RunStarted::new(run, started.value.name, run_dir) })
}

/// Why MCP is unavailable, if it is. A refused token or a bad argument is no matter of policy.
async fn probe(backend: &Backend, run: &NewRun, asker: Asker<'_>) -> CliResult<Option<String>> {
    let Some(client) = &backend.client else {
        let is_own_server =
            matches!(asker, Asker::Client(_)) || backend.detection.own_server.is_some();
        let cause = "no tower is configured, and `autopilot mcp` is not registered with the agent";
        return Ok((!is_own_server && !backend.detection.forced).then(|| cause.to_owned()));
    };
    match client.probe_run(run).await {
        Ok(()) => Ok(None),
        Err(StoreError::MissingTool(_)) => {
            Ok(Some("the configured server lacks Autopilot's `init_run` tool".into()))
        }
        Err(error) if error.is_outage() || matches!(error, StoreError::Protocol(_)) => {
            Ok(Some(error.to_string()))
        }
        Err(error) => Err(error.into()),
    }
}

async fn ask(ctx: &Context, cause: &str, asker: Asker<'_>) -> Answer {
    let said = match asker {
        Asker::Nobody => Some(true),
        Asker::Terminal => {
            ctx.out.confirm(format_args!("Can't track this run: {cause}.\n{QUESTION}"))
        }
        Asker::Client(peer) => peer.confirm(&format!("{QUESTION} ({cause})")).await,
    };
    said.map_or(Answer::NobodyToAsk, |yes| if yes { Answer::Yes } else { Answer::No })
}

fn aborted(why: Abort, cause: &str, preferences: &Preferences, asker: Asker<'_>) -> CliError {
    let Preferences { mcp_policy, policy_source, .. } = preferences;
    let (reason, way_on) = match (why, asker) {
        (Abort::Required, _) => (
            "",
            "or set `orchestration.mcp_policy` to `prompt` or `optional`; `--without-mcp` does not override `required`",
        ),
        (Abort::Declined, _) => {
            (", and the answer was no", "or pass `--local` to track the run in its files alone")
        }
        (Abort::NobodyToAsk, Asker::Client(_)) => (
            ", and this client can't ask its user",
            "or ask the user, then run `autopilot run init` with `--without-mcp` to go on untracked, or with `--local` to track in files alone",
        ),
        (Abort::NobodyToAsk, _) => (
            ", and there is nobody to ask",
            "or pass `--without-mcp` to go on untracked, or `--local` to track the run in its files alone",
        ),
    };
    let cause = format!(
        "run aborted, and nothing was created. MCP server unavailable: {cause}. The MCP policy is `{mcp_policy}` (from {policy_source}){reason}"
    );
    CliError::new(Exit::Aborted, cause)
        .hint("to configure MCP, run `autopilot init`; to find out why a tower doesn't answer, `autopilot doctor`")
        .hint(way_on)
}
