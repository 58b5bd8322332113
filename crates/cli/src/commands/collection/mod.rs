//! `autopilot collection`.

mod alerts;
mod client;
mod laptops;
mod log;
mod manage;
mod tools;

use autopilot_bridge::api::ALL;

use self::client::Client;
use crate::backend::tower::runtime;
use crate::context::Context;
use crate::error::CliResult;
use crate::remote::Remote;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  autopilot collection create notes
  autopilot collection add notes files read_file list_files
  autopilot collection url notes")]
pub(crate) struct Args {
    #[command(flatten)]
    remote: Remote,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Make an empty, private collection
    Create(manage::Create),
    /// List your collections, and those shared with you
    #[command(after_help = "Example:\n  autopilot collection list")]
    List,
    /// List a collection's tools
    #[command(after_help = "Example:\n  autopilot collection show all")]
    Show {
        /// The collection; another user's is OWNER/NAME
        #[arg(default_value = ALL)]
        collection: String,
    },
    /// Change a collection's name, description or listing of offline tools
    Edit(manage::Edit),
    /// Delete a collection; its tools stay on their laptops
    #[command(after_help = "Example:\n  autopilot collection delete notes")]
    Delete {
        /// The collection
        collection: String,
    },
    /// Add tools to a collection
    Add(tools::Add),
    /// Take tools out of a collection
    #[command(after_help = "Example:\n  autopilot collection remove notes files delete_file")]
    Remove(tools::Selection),
    /// Let another user use a collection; its tools also need `autopilot bridge grant`
    #[command(after_help = "Example:\n  autopilot collection share notes lead")]
    Share(manage::Share),
    /// Take a share back, at once
    #[command(after_help = "Example:\n  autopilot collection unshare notes lead")]
    Unshare(manage::Share),
    /// Print a collection's MCP address, and the line that adds it to an agent
    #[command(after_help = "Example:\n  autopilot collection url notes")]
    Url {
        /// The collection; another user's is OWNER/NAME
        #[arg(default_value = ALL)]
        collection: String,
    },
    /// Show the calls of your tools
    Log(log::Args),
    /// Set a webhook that hears when one of your laptops goes stale, and when it returns
    Alerts(alerts::Args),
    /// List your laptops, as the tower sees them
    #[command(after_help = "Example:\n  autopilot collection laptops")]
    Laptops,
    /// Drop a laptop that you no longer use, and free its tools' names
    #[command(after_help = "Example:\n  autopilot collection forget old-desk")]
    Forget {
        /// Its name or id
        laptop: String,
    },
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    let (url, token) = args.remote.resolve(ctx)?;
    let (tower, out) = (&Client::new(url, token)?, ctx.out);
    runtime()?.block_on(async {
        match args.command {
            Command::Create(args) => manage::create(args, tower, out).await,
            Command::List => manage::list(tower, out).await,
            Command::Show { collection } => tools::show(&collection, tower, out).await,
            Command::Edit(args) => manage::edit(args, tower, out).await,
            Command::Delete { collection } => manage::delete(&collection, tower, out).await,
            Command::Add(args) => tools::add(args, tower, out).await,
            Command::Remove(args) => tools::remove(args, tower, out).await,
            Command::Share(args) => manage::share(args, true, tower, out).await,
            Command::Unshare(args) => manage::share(args, false, tower, out).await,
            Command::Url { collection } => manage::url(&collection, tower, out).await,
            Command::Log(args) => log::run(args, tower, out).await,
            Command::Alerts(args) => alerts::run(args, tower, out).await,
            Command::Laptops => laptops::list(tower, out).await,
            Command::Forget { laptop } => laptops::forget(&laptop, tower, out).await,
        }
    })
}
