//! `autopilot cost import`.

use std::path::PathBuf;

use autopilot_core::StoreError;
use autopilot_core::text::{counted, thousands};
use autopilot_store_local::ledger::Ledger;
use autopilot_store_local::transcripts::{self, Problem, Transcript};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::backend;
use crate::capture::{Capture, Summary, Tags, agent_dirs};
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};
use crate::output::{Text, style};

/// An import of less than this is over before a bar could be seen.
const BYTES_FOR_A_BAR: u64 = 32 * 1024 * 1024;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  autopilot cost import
  autopilot cost import ~/backups/claude/projects")]
pub(crate) struct Args {
    /// Transcripts, or folders to search for them [default: the agents' own folders]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Imported {
    source: &'static str,
    transcripts: u64,
    #[serde(flatten)]
    summary: Summary,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    let is_named = !args.paths.is_empty();
    let places = if is_named { args.paths } else { agent_dirs(&ctx.env).folders() };
    let found = find(&places, is_named)?;
    let transcripts = found.iter().flatten().count() as u64;
    let result = backend::with(ctx, async |backend| {
        let mut capture = Capture::new(ctx, backend, Ledger::open(&ctx.env.homes.data)?, found)?;
        capture.owns_unplaced = is_named;
        let bar = (capture.bytes() >= BYTES_FOR_A_BAR).then(|| bar(capture.bytes()));
        let tags = Tags { lane: ctx.global.lane.clone(), phase: None };
        let summary = capture.run(&tags, |bytes| bar.iter().for_each(|bar| bar.inc(bytes))).await;
        bar.iter().for_each(ProgressBar::finish_and_clear);
        Ok(Imported { source: backend.source(), transcripts, summary: summary? })
    })?;
    result.summary.warnings.iter().for_each(|warning| ctx.out.warn(warning));
    ctx.out.result(&result, |text| render(text, &result, &places))?;
    match result.summary.unreadable {
        0 => Ok(()),
        count => Err(CliError::new(
            Exit::Failed,
            format!("{count} file(s) or folder(s) could not be read. All others were imported"),
        )
        .hint("see the warnings above, put them right, and import again")),
    }
}

fn find(places: &[PathBuf], must_exist: bool) -> CliResult<Vec<Result<Transcript, Problem>>> {
    let mut found = Vec::new();
    for place in places {
        let path = std::path::absolute(place).map_err(StoreError::io(place))?;
        if must_exist {
            path.metadata().map_err(StoreError::io(place))?;
        }
        found.extend(if path.is_dir() {
            transcripts::find(&path)
        } else {
            transcripts::of_session(&path)
        });
    }
    Ok(found)
}

/// A bar on stderr, if that is a terminal.
fn bar(bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("Importing {bar:30} {bytes} of {total_bytes}");
    ProgressBar::new(bytes).with_style(style.expect("the template is valid"))
}

fn render(text: &mut Text, Imported { transcripts, summary, .. }: &Imported, places: &[PathBuf]) {
    if *transcripts == 0 {
        text.line("No transcripts (*.jsonl, *.jsonl.zst) in:");
        for place in places {
            text.line(format_args!("  {}", place.display()));
        }
        return;
    }
    let files = counted(*transcripts, "transcript", "transcripts");
    if summary.imported + summary.queued == 0 {
        text.line(format_args!("Nothing new in {files}"));
        return;
    }
    text.styled(
        style::GOOD,
        format_args!("Imported {}", counted(summary.imported, "reply", "replies")),
    );
    text.line(format_args!(" from {files}"));
    for (number, what) in [
        (summary.duplicates, "known already, and counted once"),
        (summary.queued, "in the outbox: `autopilot sync` sends them"),
        (
            summary.other_projects,
            "of other projects: see `autopilot cost report --global --by project`",
        ),
        (summary.unpriced, "without a price: `autopilot cost report --global` names the models"),
    ] {
        if number > 0 {
            text.line(format_args!("  {} {what}", thousands(number)));
        }
    }
}
