//! Tests, builds and benchmarks the workspace: `cargo xtask --help`.

#![expect(clippy::print_stdout, reason = "a build tool reports on its terminal")]

mod bench;
mod demo;
mod dist;
mod prices;
mod test;
mod tools;
mod variants;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install what the tests need, then run every check and test
    Test,
    /// Install what the tests need, so that `cargo nextest run --workspace --all-features` works
    Setup,
    /// Build each variant into target/dist, with archives and checksums
    Dist(dist::Args),
    /// Rewrite the built-in prices from the newest release of genai-prices
    Prices,
    /// Time every feature beside its peers (Linux on x86-64)
    Bench(bench::Args),
    /// Start a tower that is filled with invented data
    Demo(demo::Args),
}

fn main() -> Result<()> {
    let task = Task::parse();
    let sh = Shell::new()?;
    sh.change_dir(root());
    match task {
        Task::Test => test::run(&sh),
        Task::Demo(args) => demo::run(&sh, args),
        Task::Prices => prices::run(&sh),
        Task::Bench(args) => bench::run(&sh, args),
        Task::Setup => tools::install(&sh),
        Task::Dist(args) => dist::run(&sh, &args),
    }
}

/// The top of the workspace.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Cargo's target folder.
fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// The file name of a program on this platform.
fn executable(name: &str) -> String {
    format!("{name}{}", std::env::consts::EXE_SUFFIX)
}
