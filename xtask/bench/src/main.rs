//! Times every feature through every interface, beside its peers. `cargo xtask bench` builds and runs it.
//!
//! **Invariant:** both sides of a ratio are measured in the same run, by the same client, and their answers are checked.

#![expect(
    clippy::print_stdout,
    clippy::print_stderr,
    reason = "a benchmark reports on its terminal"
)]

mod clients;
mod echo;
mod measure;
mod report;
mod sections;
mod support;
mod transcripts;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::report::Report;
use crate::sections::Section;

#[derive(Debug, Parser)]
enum Task {
    /// Run the benchmark
    Run(Bench),
    /// Be the trivial MCP server that every relay is given
    Echo,
}

/// What every section is given.
#[derive(Debug, clap::Args)]
struct Bench {
    /// The folder that the peers are installed in
    #[arg(long)]
    peers: PathBuf,
    /// The seed of the generated inputs [default: a new one]
    #[arg(long, default_value_t = rand::random(), hide_default_value = true)]
    seed: u64,
    /// The sections to run [default: all but `soak`]
    sections: Vec<Section>,
}

fn main() -> Result<()> {
    let bench = match Task::parse() {
        Task::Run(bench) => bench,
        Task::Echo => return echo::serve(),
    };
    let all: Vec<_> = Section::value_variants()
        .iter()
        .copied()
        .filter(|&section| section != Section::Soak)
        .collect();
    let mut report = Report::start(bench.seed);
    for section in if bench.sections.is_empty() { &all } else { &bench.sections } {
        section.run(&bench, &mut report)?;
    }
    report.finish();
    Ok(())
}
