//! `autopilot bridge start`.

use autopilot_bridge::{Bridge, Paths};
use serde_json::json;

use crate::backend::tower;
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};
use crate::logging;
use crate::remote::Remote;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  autopilot bridge start
  AUTOPILOT_TOKEN=... autopilot bridge start --url https://tower.example --transport poll")]
pub(crate) struct Args {
    #[command(flatten)]
    remote: Remote,
    /// How to connect
    #[arg(long, value_enum, default_value_t = Transport::Auto)]
    transport: Transport,
    /// Log each call
    #[arg(long, short)]
    verbose: bool,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Transport {
    /// WebSocket, and long polling where that is blocked
    Auto,
    /// WebSocket alone
    Ws,
    /// Long polling alone
    Poll,
}

pub(super) fn run(args: Args, ctx: &Context, paths: &Paths) -> CliResult {
    let filter =
        if args.verbose { "warn,autopilot_bridge=debug" } else { "warn,autopilot_bridge=info" };
    logging::start(&ctx.env, filter, false)?;
    crate::memory::keep_large_buffers();
    let (base, token) = args.remote.resolve(ctx)?;
    let env = ctx.env.clone();
    let bridge = Bridge {
        paths: paths.clone(),
        tower: super::tower(&base, token)?,
        transport: match args.transport {
            Transport::Auto => autopilot_bridge::Transport::Auto,
            Transport::Ws => autopilot_bridge::Transport::WebSocket,
            Transport::Poll => autopilot_bridge::Transport::Poll,
        },
        host_name: whoami::hostname().unwrap_or_else(|_| "laptop".into()),
        expand: Box::new(move |text| env.expand(text)),
    };
    let failed = |error| CliError::new(Exit::Failed, format!("can't start the bridge: {error}"));
    // One thread: a call is a few microseconds of work, and handing it to another costs more.
    let run = async { CliResult::Ok(bridge.run(interrupted().map_err(failed)?).await?) };
    tower::runtime()?.block_on(run)?;
    ctx.out.result(&json!({ "stopped": true }), |_| {})
}

/// Listens from now on, so that no signal ends the bridge without its servers.
#[cfg(unix)]
fn interrupted() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Under `nohup`, which takes stderr off the terminal, a hang-up must change nothing.
    let on_terminal = std::io::IsTerminal::is_terminal(&std::io::stderr());
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv(), if on_terminal => {}
        }
    })
}

#[cfg(windows)]
fn interrupted() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
