//! `autopilot sync`.

mod history;

use autopilot_core::StoreResult;
use autopilot_core::text::{shorten, thousands};
use autopilot_core::time;
use autopilot_store_local::outbox::{Courier, Delivery, Outbox};
use autopilot_store_local::zone;
use serde_json::json;

use crate::backend::{self, Backend};
use crate::context::Context;
use crate::error::{CliError, CliResult, DISCARD, Exit};
use crate::output::{Align, Table};

/// More reasons than this would bury the result.
const MAX_REASONS: usize = 10;

#[derive(Debug, clap::Args)]
#[command(after_help = "It is safe to run again: the tower keeps each record once.

Example:
  autopilot sync
  autopilot sync --list")]
pub(crate) struct Args {
    /// Show what is in the outbox, and send nothing
    #[arg(long, conflicts_with_all = ["retry", "discard"])]
    list: bool,
    /// Also offer again what the tower rejected, and all local history
    #[arg(long)]
    retry: bool,
    /// Delete these entries of `--list` for good, and send nothing
    #[arg(long, value_name = "ID", num_args = 1.., conflicts_with = "retry")]
    discard: Vec<i64>,
}

#[derive(Default)]
struct Done {
    delivery: Delivery,
    /// Runs whose folders got their index and log, from the outbox or from the tower.
    runs_written: usize,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    let outbox = Outbox::new(&ctx.env.homes.data);
    if args.list {
        return list(ctx, &outbox);
    }
    if !args.discard.is_empty() {
        let count = outbox.discard(&args.discard)?;
        return ctx.out.result(&json!({ "discarded": count }), |text| {
            text.line(format_args!("Discarded {count} of {}.", args.discard.len()));
        });
    }
    backend::with(ctx, async |backend| {
        let detection = &backend.detection;
        if detection.tower.is_none() && !detection.forced && detection.own_server.is_none() {
            return Err(CliError::new(
                Exit::Config,
                "no Control Tower is configured, so there is nowhere to send to",
            )
            .hint("name one with `autopilot init --tower URL`, or pass `--tower URL`")
            .hint("`autopilot sync --local` gives untracked runs their record in their folders"));
        }
        if args.retry {
            outbox.retry(detection.tower.as_ref().map(|tower| tower.identity()).as_deref())?;
        }
        let mut done = Done::default();
        let outcome = sync(ctx, backend, args.retry, &mut done).await;
        report(ctx, backend, done, outcome)
    })
}

async fn sync(ctx: &Context, backend: &Backend, afresh: bool, done: &mut Done) -> CliResult {
    let (root, courier) = (ctx.workspace.key().path, backend.courier.as_ref());
    // This comes first since it also learns who the user is, and so whose the runs below become.
    if let Some(courier) = courier {
        drain(courier, &mut done.delivery).await?;
    }
    let (adopted, rejected) = backend.outbox.adopt_unbound(&root, courier)?;
    done.runs_written += adopted;
    done.delivery.rejected.extend(rejected);
    let Some(courier) = courier else { return Ok(()) };
    if adopted > 0 {
        drain(courier, &mut done.delivery).await?;
    }
    history::carry(ctx, backend, courier, afresh, &mut done.delivery).await?;
    #[cfg(feature = "guard")]
    {
        let (project, bases) = (ctx.workspace.key(), super::run::bases(ctx)?);
        courier.carry_runs(&project, &bases, &mut done.delivery).await?;
        done.runs_written += courier.fetch_runs(&project, &bases).await?;
    }
    Ok(())
}

async fn drain(courier: &Courier, so_far: &mut Delivery) -> StoreResult<()> {
    let Delivery { sent, rejected, stopped } = courier.drain().await;
    so_far.sent += sent;
    so_far.rejected.extend(rejected);
    stopped.map_or(Ok(()), Err)
}

fn report(ctx: &Context, backend: &Backend, done: Done, outcome: CliResult) -> CliResult {
    let Delivery { sent, mut rejected, .. } = done.delivery;
    let waiting = backend.waiting()?;
    let newly_rejected = rejected.len();
    rejected.dedup();
    for reason in rejected.iter().take(MAX_REASONS) {
        ctx.out.warn(format_args!("rejected: {reason}"));
    }
    let (sent_count, pending) = (thousands(sent as u64), thousands(waiting.pending));
    outcome.map_err(|error| {
        let is_refused = error.exit == Exit::TokenRefused && waiting.pending > 0;
        let error = error
            .hint(format!("nothing is lost: {sent_count} sent, and {pending} still in the outbox"));
        if is_refused { error.hint(DISCARD) } else { error }
    })?;
    let result = json!({
        "source": backend.source(),
        "sent": sent,
        "pending": waiting.pending,
        "rejected": waiting.rejected,
        "elsewhere": waiting.elsewhere,
        "runs_written": done.runs_written,
    });
    ctx.out.result(&result, |text| {
        match (&backend.detection.tower, sent) {
            (None, _) => text.line("No tower is in use, so nothing was sent."),
            (Some(tower), 0) => text.line(format_args!("Nothing new to send to {}.", tower.label)),
            (Some(tower), _) => text.line(format_args!("Sent {sent_count} to {}.", tower.label)),
        };
        if done.runs_written > 0 {
            text.line(format_args!("Run folders brought up to date: {}", done.runs_written));
        }
        for sentence in waiting.sentences() {
            text.line(sentence);
        }
    })?;
    if newly_rejected == 0 {
        return Ok(());
    }
    Err(CliError::new(
        Exit::Failed,
        format!("{newly_rejected} could not be stored, and stay on this machine; the rest went up"),
    )
    .hint("`autopilot sync --list` shows what is set aside, and `--retry` offers it again"))
}

fn list(ctx: &Context, outbox: &Outbox) -> CliResult {
    let entries = outbox.list()?;
    ctx.out.result(&json!({ "entries": entries }), |text| {
        if entries.is_empty() {
            text.line("The outbox is empty.");
            return;
        }
        let columns = ["Id", "Queued", "Kind", "For", "Project", "State"];
        let (mut table, zone) =
            (Table::new(&columns.map(|name| (name, Align::Left))), zone::local());
        for entry in &entries {
            let tower = entry.tower.as_deref().unwrap_or("no tower yet");
            table.row([
                entry.id.to_string(),
                time::display(entry.queued_at, &zone),
                entry.kind.clone(),
                entry
                    .user
                    .as_ref()
                    .map_or_else(|| tower.to_owned(), |user| format!("{user} at {tower}")),
                entry.project.clone(),
                entry
                    .rejected
                    .as_ref()
                    .map_or("waiting".into(), |why| format!("set aside: {}", shorten(why, 200))),
            ]);
        }
        table.render(text);
        text.line("\n`--json` shows each entry's content.");
    })
}
