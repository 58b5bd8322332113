//! `autopilot admin`: works on a tower's database, whether or not the tower is running.

mod backup;
mod token;
mod user;

use std::path::{Path, PathBuf};

use autopilot_core::{PageQuery, time};
use autopilot_server::{Accounts, Actor, ApiError, Settings, UserName, database};
use autopilot_store_local::sql::Db;
use autopilot_store_local::zone;
use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde_json::json;

use super::serve::{Place, database_error, runtime};
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};
use crate::output::{Align, Table};

const EVERYTHING: PageQuery = PageQuery { limit: usize::MAX, cursor: None };

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  autopilot admin user add dev
  autopilot admin token create dev --scope bridge:connect --expires 90d")]
pub(crate) struct Args {
    #[command(flatten)]
    place: Place,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Add, list and change users
    #[command(subcommand, after_help = "Example:\n  autopilot admin user add dev")]
    User(user::Command),
    /// Create, list and revoke tokens
    #[command(subcommand, after_help = "Example:\n  autopilot admin token create dev")]
    Token(token::Command),
    /// Print a one-time link that signs a user in
    #[command(after_help = "Example:\n  autopilot admin link dev --url https://tower.example")]
    Link {
        /// The user
        #[arg(default_value = "admin")]
        name: UserName,
        /// The tower's address [default: from its settings]
        #[arg(long)]
        url: Option<autopilot_detect::BaseUrl>,
    },
    /// Show who changed users and tokens, oldest first
    #[command(after_help = "Example:\n  autopilot admin audit --limit 20")]
    Audit {
        /// How many of the newest entries to show; 0 is all
        #[arg(long, default_value_t = 50, value_name = "N")]
        limit: usize,
    },
    /// Write the whole database to a file, while the tower runs
    #[command(after_help = "Example:\n  autopilot admin backup tower.backup")]
    Backup {
        /// The file; an earlier backup there is replaced
        file: PathBuf,
    },
    /// Fill an empty database, SQLite or PostgreSQL, from a backup of either
    #[command(
        after_help = "Example:\n  autopilot admin restore tower.backup --database postgres://autopilot@db/autopilot"
    )]
    Restore {
        /// A file that `admin backup` wrote
        file: PathBuf,
    },
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    let settings = args.place.settings(ctx, json!({}))?;
    runtime()?.block_on(async {
        let accounts = async || open(ctx, &settings, false).await.map(Accounts::new);
        match args.command {
            Command::User(command) => {
                let db = open(ctx, &settings, matches!(command, user::Command::Add { .. })).await?;
                user::run(command, &Accounts::new(db), ctx).await
            }
            Command::Token(command) => token::run(command, &accounts().await?, ctx).await,
            Command::Link { name, url } => {
                let url = url.map_or_else(|| settings.base_url(), |url| url.to_string());
                let link =
                    accounts().await?.sign_in_link(Actor::Operator, &name, &url, "/").await?;
                ctx.out.result(&link, |text| {
                    text.line(link.url.expose_secret());
                })
            }
            Command::Audit { limit } => audit(&accounts().await?, limit, ctx).await,
            Command::Backup { file } => backup::backup(&file, &settings, ctx).await,
            Command::Restore { file } => backup::restore(&file, &settings, ctx).await,
        }
    })
}

/// Opens the tower's database, and says which. A mistyped path must not pass for a tower with nothing in it.
async fn open(ctx: &Context, settings: &Settings, may_create: bool) -> CliResult<Db> {
    let location = settings.database.expose_secret();
    let is_new = database::is_path(location) && !Path::new(location).exists();
    if is_new && !may_create {
        return Err(CliError::new(
            Exit::Config,
            format!("there is no tower's database at {location}"),
        )
        .hint("give the `--database` or `--config` that `autopilot serve` was given"));
    }
    let db = database::open(location).await.map_err(database_error)?;
    ctx.out.notice(match is_new {
        true => format!("Made a new tower's database at {location}"),
        false => format!("Database: {}", database::describe(location)),
    });
    Ok(db)
}

async fn audit(accounts: &Accounts, limit: usize, ctx: &Context) -> CliResult {
    let page = if limit == 0 { EVERYTHING } else { PageQuery::first(limit) };
    let mut entries = accounts.audit_log(Actor::Operator, &page).await?.items;
    entries.reverse();
    ctx.out.result(&json!({ "entries": entries }), |text| {
        let mut table = table(["Time", "Who", "Action", "Target"]);
        for entry in &entries {
            let who = entry.actor.as_deref().unwrap_or("(command line)");
            table.row([&when(Some(entry.at)), who, &entry.action, &entry.target]);
        }
        table.render(text);
    })
}

fn table<const N: usize>(headings: [&str; N]) -> Table {
    Table::new(&headings.map(|heading| (heading, Align::Left)))
}

fn when(at: Option<Timestamp>) -> String {
    at.map_or_else(|| "never".to_owned(), |at| time::display(at, &zone::local()))
}

impl From<ApiError> for CliError {
    fn from(error: ApiError) -> Self {
        match error.status.as_u16() {
            400 => Self::new(Exit::Usage, error),
            503 => database_error(autopilot_core::StoreError::Database(error.message)),
            _ => Self::new(Exit::Failed, error),
        }
    }
}
