//! `autopilot bridge`.

mod add;
mod grant;
mod list;
mod start;
mod status;

use autopilot_bridge::{BridgeError, Config, Paths, Status, Tower, wire};
use autopilot_core::StoreError;
use autopilot_detect::BaseUrl;
use autopilot_store_mcp::{describe_error, http_client};
use secrecy::SecretString;
use serde_json::json;

use super::{login, logout};
use crate::backend::tower::timeout;
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit, io_hint};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  autopilot bridge login https://tower.example
  autopilot bridge add files -- npx -y @modelcontextprotocol/server-filesystem ~/notes
  autopilot bridge start")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Write an empty config, if there is none
    #[command(after_help = "Example:\n  autopilot bridge init")]
    Init,
    /// Store a token for a tower
    Login(login::Args),
    /// Forget a stored token
    Logout(logout::Args),
    /// Add a stdio MCP server, or import those of another config
    Add(add::Args),
    /// Remove a server and its grants
    #[command(after_help = "Example:\n  autopilot bridge remove files")]
    Remove {
        /// The server's name
        name: String,
    },
    /// List the configured servers and grants
    #[command(after_help = "Example:\n  autopilot bridge list")]
    List,
    /// Print the config file's path
    #[command(after_help = "Example:\n  $EDITOR \"$(autopilot bridge config)\"")]
    Config,
    /// Run the servers and relay their tools, until interrupted
    Start(start::Args),
    /// Show the running bridge, its connection and its servers
    #[command(after_help = "Example:\n  autopilot bridge status")]
    Status,
    /// Let another user call a server's tools, or take that back
    Grant(grant::Args),
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    let paths = &Paths::new(&ctx.env.homes.config, &ctx.env.homes.data);
    match args.command {
        Command::Init => init(ctx, paths),
        Command::Login(args) => login::run_with(args, ctx, async |base, token| {
            Ok(tower(base, token.clone())?.check(timeout(ctx)?).await?)
        }),
        Command::Logout(args) => logout::run(args, ctx),
        Command::Add(args) => add::run(args, ctx, paths),
        Command::Remove { name } => remove(&name, ctx, paths),
        Command::List => list::run(ctx, paths),
        Command::Config => {
            let value = json!({ "path": paths.config, "exists": paths.config.exists() });
            ctx.out.result(&value, |text| {
                text.line(paths.config.display());
            })
        }
        Command::Start(args) => start::run(args, ctx, paths),
        Command::Status => status::run(ctx, paths),
        Command::Grant(args) => grant::run(args, ctx, paths),
    }
}

fn tower(base: &BaseUrl, token: SecretString) -> CliResult<Tower> {
    let url = base.join(wire::PATH);
    let client = http_client(&url)?;
    Ok(Tower { label: base.to_string(), url, token, client, describe: describe_error })
}

fn init(ctx: &Context, paths: &Paths) -> CliResult {
    let created = Config::update(&paths.config, |_| Ok(!paths.config.exists()))?;
    ctx.out.result(&json!({ "path": paths.config, "created": created }), |text| {
        let verb = if created { "Wrote" } else { "Kept" };
        text.line(format_args!("{verb} {}", paths.config.display()));
        text.line("Add a server with: autopilot bridge add NAME -- COMMAND [ARG]...");
    })
}

fn remove(name: &str, ctx: &Context, paths: &Paths) -> CliResult {
    Config::update(&paths.config, |config| config.remove(name))?;
    wait_for_reload(ctx, paths);
    ctx.out.result(&json!({ "removed": name, "path": paths.config }), |text| {
        text.line(format_args!("Removed {name}."));
    })
}

/// The running bridge, if there is one, once it has the config that was just written.
fn wait_for_reload(ctx: &Context, paths: &Paths) -> Option<Status> {
    Status::after_reload(paths).unwrap_or_else(|error| {
        ctx.out.warn(format_args!("the change is saved, but {error}"));
        None
    })
}

impl From<BridgeError> for CliError {
    fn from(error: BridgeError) -> Self {
        let (exit, hint) = match &error {
            BridgeError::Io { source, .. } => (Exit::Failed, io_hint(source).to_owned()),
            BridgeError::BadFile { .. } => {
                (Exit::Config, "nothing was changed: put the file right, then try again".into())
            }
            BridgeError::Newer { .. } => (Exit::Config, "upgrade autopilot".into()),
            BridgeError::Invalid(_) => return Self::new(Exit::Usage, error),
            BridgeError::Duplicate(_) => {
                (Exit::Failed, "choose another name, or run `autopilot bridge remove` first".into())
            }
            BridgeError::UnknownServer(_) | BridgeError::NoSuchGrant(_) => {
                (Exit::Failed, "see the servers and grants with `autopilot bridge list`".into())
            }
            BridgeError::AlreadyRunning(_) => (
                Exit::Failed,
                "it picks up changes by itself; `autopilot bridge status` shows its process".into(),
            ),
            BridgeError::Unreachable(cause) => {
                return StoreError::Unreachable(cause.clone()).into();
            }
            BridgeError::TokenRefused(cause) => {
                return Self::new(
                    Exit::TokenRefused,
                    format!("the tower refused the token: {cause}"),
                )
                .hint("ask an admin for a new one: autopilot admin token create USER --scope all")
                .hint("store it with `autopilot bridge login URL`");
            }
            BridgeError::Replaced { identity } => (
                Exit::Failed,
                format!(
                    "if {} was copied from another machine, delete it here and start again",
                    identity.display()
                ),
            ),
            BridgeError::NoWebSocket => (Exit::Config, "leave out `--transport ws`".into()),
        };
        Self::new(exit, error).hint(hint)
    }
}
