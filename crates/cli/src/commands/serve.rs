//! `autopilot serve`.

use std::path::{Path, PathBuf};

use autopilot_server::{LogFormat, Server, Settings, Sources, StartError, database};
use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};

use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};
use crate::logging;
use crate::output::style;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  autopilot serve
  autopilot serve --listen 0.0.0.0:3443 --tls-cert tower.pem --tls-key tower.key
  autopilot serve --database postgres://autopilot@db/autopilot --public-url https://tower.example")]
pub(crate) struct Args {
    /// The address to listen on; port 0 takes a free one [default: 127.0.0.1:3000]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    #[command(flatten)]
    place: Place,
    /// The Redis or Valkey that replicas share
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
    /// Where users find the tower, such as a proxy's https:// address
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// Another host name that the tower goes by; may be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Option<Vec<String>>,
    /// Speak TLS with this certificate chain (PEM)
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<String>,
    /// The certificate's private key (PEM)
    #[arg(long, value_name = "FILE")]
    tls_key: Option<String>,
    /// Bridged calls a second for each token; 0 is no limit
    #[arg(long, value_name = "N")]
    rate_limit: Option<u32>,
    /// The form of the log on stderr [default: text]
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "json"])]
    log_format: Option<String>,
}

// The flags by which `serve` and `admin` find the same tower. A doc comment would become their help.
#[derive(Debug, clap::Args)]
pub(super) struct Place {
    /// A SQLite file or a postgres:// URL [default: tower.db in the data folder]
    #[arg(long, global = true, value_name = "PATH|URL")]
    database: Option<String>,
    /// The tower's settings [default: tower.toml in the config folder, if it is there]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Place {
    /// The tower's settings, under these flags and `flags`, in which a null is a flag that wasn't given.
    pub(super) fn settings(&self, ctx: &Context, mut flags: Value) -> CliResult<Settings> {
        flags["database"] = json!(self.database);
        Ok(Settings::load(Sources {
            file: self.config.as_deref(),
            config_folder: &ctx.env.homes.config,
            data_folder: &ctx.env.homes.data,
            flags: given(flags).unwrap_or_else(|| json!({})),
        })?)
    }

    /// These flags as words for a shell in any folder, with no password.
    fn words(&self) -> Vec<String> {
        let absolute = |path: &Path| {
            std::path::absolute(path).as_deref().unwrap_or(path).display().to_string()
        };
        let database = self.database.as_deref().map(|location| match database::is_path(location) {
            true => absolute(Path::new(location)),
            false => database::without_password(location).unwrap_or_else(|| "URL".to_owned()),
        });
        let flags = [("--database", database), ("--config", self.config.as_deref().map(absolute))];
        let words = |(flag, value): (&str, Option<String>)| {
            Some([flag.to_owned(), shlex::try_quote(&value?).ok()?.into_owned()])
        };
        flags.into_iter().filter_map(words).flatten().collect()
    }
}

fn given(flags: Value) -> Option<Value> {
    match flags {
        Value::Null => None,
        Value::Object(flags) => {
            let flags = flags.into_iter().filter_map(|(key, flag)| Some((key, given(flag)?)));
            Some(flags.collect::<Map<_, _>>()).filter(|flags| !flags.is_empty()).map(Value::Object)
        }
        flag => Some(flag),
    }
}

impl From<StartError> for CliError {
    fn from(error: StartError) -> Self {
        let (exit, hint) = match error {
            StartError::Database(error) => return database_error(error),
            StartError::Settings(_) => (
                Exit::Config,
                "correct it; `autopilot serve --help` and config/tower.toml list the settings",
            ),
            StartError::Listen { .. } => (
                Exit::Failed,
                "give a free address of this machine, as in `--listen 127.0.0.1:3001`",
            ),
            StartError::Service(_) => {
                (Exit::Unavailable, "check its address, and that it is running")
            }
        };
        Self::new(exit, error).hint(hint)
    }
}

/// A database that doesn't open is a matter of this command's settings, and not of a tower's.
pub(super) fn database_error(error: autopilot_core::StoreError) -> CliError {
    let exit = if error.is_outage() { Exit::Unavailable } else { Exit::Config };
    CliError::new(exit, error).hint("check `--database`, and that you may read and write there")
}

/// Workers on half of the cores. The database has threads of its own, and on two cores a second
/// worker adds a third to a call's time, in waking the first, and nothing to the rate.
pub(super) fn runtime() -> CliResult<tokio::runtime::Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.div_ceil(2))
        .enable_all()
        .build()
        .map_err(|error| CliError::new(Exit::Failed, format!("can't start threads: {error}")))
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    crate::memory::keep_large_buffers();
    let flags = json!({
        "listen": args.listen,
        "redis": args.redis,
        "public_url": args.public_url,
        "allowed_hosts": args.allow_host,
        "tls": { "cert": args.tls_cert, "key": args.tls_key },
        "rate_limit": args.rate_limit,
        "log_format": args.log_format,
    });
    let settings = args.place.settings(ctx, flags)?;
    logging::start(&ctx.env, "warn,autopilot_server=info", settings.log_format == LogFormat::Json)?;
    let database = database::describe(settings.database.expose_secret());
    let runtime = runtime()?;
    let outcome = runtime.block_on(async {
        let server = Server::start(settings).await?;
        // Caught before the tower says that it is ready, since a signal may follow at once.
        let mut signals = Signals::catch().map_err(|error| CliError::new(Exit::Failed, error))?;
        announce(ctx, &server, &database, &args.place)?;
        let (stop, told) = tokio::sync::oneshot::channel::<()>();
        let impatience = async {
            signals.next().await;
            drop(stop);
            signals.next().await;
        };
        tokio::select! {
            () = server.run(async { drop(told.await) }) => Ok(()),
            () = impatience => Err(CliError::new(Exit::Failed, "stopped before requests had drained")),
        }
    });
    // What is still running has had its time.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    outcome
}

fn announce(ctx: &Context, server: &Server, database: &str, place: &Place) -> CliResult {
    let (url, listening) = (server.url(), server.listening());
    let link = server.first_link().map(|link| link.url.expose_secret());
    let started =
        json!({ "url": url, "listening": listening, "database": database, "sign_in_url": link });
    ctx.out.result(&started, |text| {
        text.styled(style::STRONG, "Control Tower").line(format_args!(" at {url}"));
        if listening != url {
            text.line(format_args!("Listening on {listening}"));
        }
        text.line(format_args!("Database: {database}"));
        if let Some(link) = link {
            text.line("\nSign in as `admin` (works once, for 30 minutes):");
            text.push("  ").styled(style::ACCENT, link).line("\n\nThen add the team:");
            text.push("  autopilot admin user add NAME");
            text.line(place.words().iter().flat_map(|word| [" ", word]).collect::<String>());
        }
    })
}

/// Requests to stop: Ctrl-C, and SIGTERM where there is one.
struct Signals {
    #[cfg(unix)]
    streams: (tokio::signal::unix::Signal, tokio::signal::unix::Signal),
    #[cfg(windows)]
    streams: (tokio::signal::windows::CtrlC, tokio::signal::windows::CtrlShutdown),
}

impl Signals {
    fn catch() -> std::io::Result<Self> {
        #[cfg(unix)]
        let streams = {
            use tokio::signal::unix::{SignalKind, signal};
            // Once this is caught, a write past `ulimit -f` fails as on a full disk, and the tower lives.
            drop(signal(SignalKind::from_raw(signal_hook::consts::SIGXFSZ))?);
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
        };
        #[cfg(windows)]
        let streams = (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_shutdown()?);
        Ok(Self { streams })
    }

    async fn next(&mut self) {
        let (interrupt, terminate) = &mut self.streams;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
