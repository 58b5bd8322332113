//! `autopilot checkpoint diff`.

use autopilot_core::{Change, Checkpoint};
use serde_json::json;

use super::list::search;
use super::load::named;
use crate::backend::{self, Backend};
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};
use crate::output::checkpoint::{saved_at, title};
use crate::output::{Text, style};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  autopilot checkpoint diff\n  autopilot checkpoint diff before-refactor"
)]
pub(crate) struct Args {
    /// The earlier checkpoint's id or name [default: the one before the latest]
    a: Option<String>,
    /// The later one's [default: the latest]
    b: Option<String>,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    backend::with(ctx, async |backend| {
        let too_few = || {
            CliError::new(Exit::Failed, "there are not two checkpoints to compare")
                .hint("save another with `autopilot checkpoint save`")
        };
        let later = match &args.b {
            Some(name) => named(backend, name).await?,
            None => backend.load(ctx.lane()?.as_ref()).await?.ok_or_else(too_few)?,
        };
        let earlier = match &args.a {
            Some(name) => named(backend, name).await?,
            None => previous(backend, &later).await?.ok_or_else(too_few)?,
        };
        let changes = earlier.state.diff(&later.state);
        let result = json!({ "source": backend.source(), "checkpoints": [earlier, later], "changes": changes });
        ctx.out.result(&result, |text| {
            for (end, checkpoint) in [("From", &earlier), ("To  ", &later)] {
                text.styled(
                    style::DIM,
                    format_args!("{end} {}  {}", checkpoint.stamp.id, saved_at(checkpoint)),
                )
                .line("");
            }
            text.line(if changes.is_empty() { "\nNo changes" } else { "" });
            changes.iter().for_each(|change| render(text, change));
        })
    })
}

/// The checkpoint before `later` in its lane, else in any.
async fn previous(backend: &Backend, later: &Checkpoint) -> CliResult<Option<Checkpoint>> {
    let is_before = |other: &Checkpoint| {
        (other.stamp.created_at, other.stamp.id) < (later.stamp.created_at, later.stamp.id)
    };
    match search(backend, 1, |other| is_before(other) && other.stamp.lane == later.stamp.lane)
        .await?
        .pop()
    {
        None => Ok(search(backend, 1, is_before).await?.pop()),
        found => Ok(found),
    }
}

fn render(text: &mut Text, change: &Change) {
    text.styled(style::STRONG, format_args!("{}:", title(&change.key))).line("");
    for (sign, colour, values) in
        [('-', style::BAD, &change.removed), ('+', style::GOOD, &change.added)]
    {
        for value in values {
            let shown = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            text.styled(colour, format_args!("  {sign} {}", shown.replace('\n', "\n    ")))
                .line("");
        }
    }
}
