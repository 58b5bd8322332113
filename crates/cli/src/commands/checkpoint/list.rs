//! `autopilot checkpoint list`.

use autopilot_core::text::shorten;
use autopilot_core::{Checkpoint, Lane, PageQuery};
use serde_json::json;

use crate::backend::{self, Backend};
use crate::context::Context;
use crate::error::CliResult;
use crate::output::checkpoint::saved_at;
use crate::output::{Align, Table, style};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  autopilot checkpoint list --limit 5")]
pub(crate) struct Args {
    /// How many of the newest to show; 0 is all
    #[arg(long, short = 'n', default_value_t = 100, value_name = "N", value_parser = crate::args::limit)]
    limit: usize,
}

pub(crate) fn run(Args { limit }: Args, ctx: &Context) -> CliResult {
    backend::with(ctx, async |backend| {
        let mut checkpoints = search(backend, limit.saturating_add(1), |_| true).await?;
        let has_more = checkpoints.len() > limit;
        checkpoints.truncate(limit);
        let result =
            json!({ "source": backend.source(), "checkpoints": checkpoints, "has_more": has_more });
        ctx.out.result(&result, |text| {
            if checkpoints.is_empty() {
                text.line("No checkpoints");
                return;
            }
            let columns = ["ID", "SAVED", "BY", "LANE", "PHASE", "TASK", "NAME"];
            let mut table = Table::new(&columns.map(|name| (name, Align::Left)));
            for checkpoint in &checkpoints {
                let Checkpoint { stamp, state, name, hold, .. } = checkpoint;
                let cell = |value: Option<&str>| shorten(value.unwrap_or("-"), 30).into_owned();
                let name = [name.as_deref(), hold.then_some("(hold)")].into_iter().flatten();
                table.row([
                    stamp.id.to_string(),
                    saved_at(checkpoint),
                    cell(stamp.author.as_deref()),
                    cell(stamp.lane.as_ref().map(Lane::as_str)),
                    cell(state.phase().as_deref()),
                    cell(state.task().as_deref()),
                    name.collect::<Vec<_>>().join(" "),
                ]);
            }
            table.render(text);
            if has_more {
                text.styled(style::DIM, "(older ones are left out: --limit 0 shows all)").line("");
            }
        })
    })
}

/// The newest `limit` checkpoints that are `wanted`, newest first.
pub(super) async fn search(
    backend: &Backend,
    limit: usize,
    wanted: impl Fn(&Checkpoint) -> bool,
) -> CliResult<Vec<Checkpoint>> {
    let mut found = Vec::new();
    let Some(project) = backend.project().await? else { return Ok(found) };
    let mut query = PageQuery::first(limit.max(10));
    loop {
        let page = backend.store.checkpoint_list(project, &query).await?;
        let room = limit - found.len();
        found.extend(page.items.into_iter().filter(&wanted).take(room));
        if found.len() == limit || page.next_cursor.is_none() {
            return Ok(found);
        }
        query = PageQuery { limit: query.limit.saturating_mul(4), cursor: page.next_cursor };
    }
}
