//! Builds the benchmark and its peers, and runs it apart from the network.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::tools;
use crate::variants::Variant;
use crate::{dist, target};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Time this binary, instead of building the `full` variant
    #[arg(long)]
    binary: Option<PathBuf>,
    /// `--seed N`, and the sections to run: floors, commands, long-logs, plans, stdio, runs, usage, bridge, writes, scale, soak
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    rest: Vec<String>,
}

pub(crate) fn run(sh: &Shell, Args { binary, rest }: Args) -> Result<()> {
    tools::services(sh, &[("time", "time"), ("ip", "iproute2"), ("unshare", "util-linux")])?;
    let peers = tools::folder().with_file_name("bench-peers");
    tools::npm_packages(sh, Path::new("xtask/bench/peers"), &peers)?;
    tools::python_packages(sh, Path::new("xtask/bench/peers"), &peers)?;
    let binary = binary
        .map_or_else(|| dist::build(sh, Variant::Full), |path| Ok(std::path::absolute(path)?))?;
    cmd!(sh, "cargo build --release --locked --package autopilot-bench").run()?;

    // One peer listens on every interface, so the whole run gets a network with nothing but loopback.
    let as_user =
        if tools::is_root(sh)? { &[][..] } else { &["--map-current-user", "--keep-caps"] };
    let (bench, script) =
        (target().join("release/autopilot-bench"), r#"ip link set lo up && exec "$@""#);
    let run = cmd!(
        sh,
        "unshare --net {as_user...} sh -c {script} sh {bench} run --peers {peers} {rest...}"
    );
    Ok(run.env("AUTOPILOT_BINARY", binary).quiet().run()?)
}
