//! `autopilot bridge add`.

use std::path::{Path, PathBuf};

use autopilot_bridge::{BridgeError, Config, Paths, ServerConfig, read_candidates};
use serde_json::json;

use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("source").required(true).args(["program", "command", "from"])))]
#[command(override_usage = "autopilot bridge add [OPTIONS] <NAME> -- <COMMAND>...
       autopilot bridge add [OPTIONS] [NAME] --from <FILE>")]
#[command(after_help = "Examples:
  autopilot bridge add files -- npx -y @modelcontextprotocol/server-filesystem ~/notes
  autopilot bridge add db --env 'DB_PASSWORD=${DB_PASSWORD}' -- db-mcp --read-only
  autopilot bridge add --from .mcp.json")]
pub(crate) struct Args {
    /// The server's name. With --from, the one server to import
    #[arg(required_unless_present = "from")]
    name: Option<String>,
    /// The program and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    program: Vec<String>,
    /// The program, if it isn't given after --
    #[arg(long, value_name = "PROGRAM")]
    command: Option<String>,
    /// The arguments of --command, with commas between them
    #[arg(long, value_name = "A,B", value_delimiter = ',', allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["program", "from"])]
    args: Vec<String>,
    /// A variable for the server. '${VAR}' in its value is expanded when the server starts
    #[arg(long, short, value_name = "NAME=VALUE", conflicts_with = "from")]
    env: Vec<String>,
    /// The folder to start it in [default: the current one]
    #[arg(long, value_name = "FOLDER", conflicts_with = "from")]
    cwd: Option<PathBuf>,
    /// Import the stdio servers of an .mcp.json, a Claude or VS Code config, or a bridge.json
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

/// The names that were added, and those that were not, each with the reason.
type Outcome = (Vec<String>, Vec<(String, String)>);

pub(super) fn run(args: Args, ctx: &Context, paths: &Paths) -> CliResult {
    let (added, skipped) = match &args.from {
        Some(file) => import(&ctx.env.cwd.join(file), args.name.as_deref(), ctx, paths)?,
        None => {
            let server = described(args, ctx)?;
            let id = server.id.clone();
            Config::update(&paths.config, |config| config.add(server))?;
            (vec![id], Vec::new())
        }
    };
    let running = super::wait_for_reload(ctx, paths).is_some();
    let reasons: Vec<_> =
        skipped.iter().map(|(id, reason)| json!({ "id": id, "reason": reason })).collect();
    ctx.out.result(&json!({ "added": added, "skipped": reasons, "path": paths.config }), |text| {
        for id in &added {
            text.line(format_args!("Added {id}."));
        }
        for (id, reason) in &skipped {
            text.line(format_args!("Skipped {id}: {reason}."));
        }
        if !added.is_empty() {
            text.line(match running {
                true => "The running bridge has the change. See: autopilot bridge status",
                false => "Start the bridge with: autopilot bridge start",
            });
        }
    })
}

fn described(args: Args, ctx: &Context) -> CliResult<ServerConfig> {
    // Not a value parser, since clap would quote the value, which may be a secret.
    let env = args.env.iter().map(|pair| {
        pair.split_once('=').map(|(name, value)| (name.to_owned(), value.into())).ok_or_else(|| {
            CliError::new(Exit::Usage, "--env takes NAME=VALUE")
                .hint("a server inherits the bridge's variables, so a name alone needs no --env")
        })
    });
    let mut words = args.command.into_iter().chain(args.args).chain(args.program);
    Ok(ServerConfig {
        id: args.name.unwrap_or_default(),
        command: words.next().unwrap_or_default(),
        args: words.collect(),
        env: env.collect::<CliResult<_>>()?,
        cwd: Some(args.cwd.map_or_else(|| ctx.env.cwd.clone(), |cwd| ctx.env.cwd.join(cwd))),
        ..ServerConfig::default()
    })
}

fn import(file: &Path, only: Option<&str>, ctx: &Context, paths: &Paths) -> CliResult<Outcome> {
    let mut candidates = read_candidates(file, ctx.workspace.root())?;
    candidates.retain(|candidate| only.is_none_or(|name| name == candidate.id));
    if let (Some(name), []) = (only, &candidates[..]) {
        return Err(CliError::new(
            Exit::Failed,
            format!("{} has no server `{name}`", file.display()),
        )
        .hint("leave out the name to import all of its servers"));
    }
    let (mut added, mut skipped, mut present) = (Vec::new(), Vec::new(), false);
    Config::update(&paths.config, |config| {
        for candidate in candidates {
            let reason = match (candidate.server, config.server(&candidate.id)) {
                (Err(reason), _) => reason,
                (Ok(new), _) if only.is_none() && is_ours(&new) => "it is autopilot itself".into(),
                (Ok(new), Some(old)) if new == *old => {
                    present = true;
                    "it is there already".into()
                }
                (Ok(_), Some(_)) => "another server has that name".into(),
                (Ok(new), None) => {
                    config.add(new)?;
                    added.push(candidate.id);
                    continue;
                }
            };
            skipped.push((candidate.id, reason));
        }
        Ok::<_, BridgeError>(())
    })?;
    if added.is_empty() && !present {
        let reasons: String = skipped.iter().map(|(id, why)| format!("\n  {id}: {why}")).collect();
        let cause = format!("no server in {} can be added:{reasons}", file.display());
        return Err(CliError::new(Exit::Failed, cause)
            .hint("add one by hand: autopilot bridge add NAME -- COMMAND [ARG]..."));
    }
    Ok((added, skipped))
}

fn is_ours(server: &ServerConfig) -> bool {
    Path::new(&server.command).file_stem().is_some_and(|name| name == "autopilot")
}
