//! Every check and test.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::tools;
use crate::variants::{Variant, cargo_args};

pub(crate) fn run(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    tools::install(sh)?;
    // Advisories are left out: they need the network, and can fail a commit that hasn't changed.
    cmd!(sh, "cargo deny --all-features --locked check bans licenses sources").run()?;
    cmd!(sh, "cargo clippy --locked --workspace --all-features --all-targets -- --deny warnings")
        .run()?;
    let shipped = Variant::value_variants().iter().filter(|&&variant| variant != Variant::Full);
    for features in shipped.map(|variant| variant.features()).chain(["mcp", "server"]) {
        let args = cargo_args(features);
        cmd!(sh, "cargo clippy {args...} -- --deny warnings").run()?;
    }
    minimal_has_no_network_code(sh)?;
    cmd!(sh, "cargo doc --locked --workspace --all-features --no-deps")
        .env("RUSTDOCFLAGS", "--deny warnings")
        .run()?;
    cmd!(sh, "cargo nextest run --locked --workspace --all-features --no-fail-fast").run()?;
    Ok(())
}

fn minimal_has_no_network_code(sh: &Shell) -> Result<()> {
    let args = cargo_args(Variant::Minimal.features());
    let tree = cmd!(sh, "cargo tree {args...} --edges normal --prefix none").read()?;
    for name in tree.lines().filter_map(|line| line.split(' ').next()) {
        ensure!(
            !["tokio", "rustls", "hyper", "socket2"].contains(&name),
            "the minimal build depends on {name}"
        );
    }
    Ok(())
}
