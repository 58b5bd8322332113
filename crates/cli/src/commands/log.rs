//! `autopilot log`.

use std::collections::HashSet;
use std::time::Duration;

use autopilot_core::{Entry, EntryKind, Lane, LogQuery, PageQuery, RecordId, Status, time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::recording::parse_time;
use crate::backend::{self, Backend};
use crate::context::Context;
use crate::error::CliResult;
use crate::output::{Text, style};

const POLL: Duration = Duration::from_millis(300);

/// An entry is stamped before it is stored, so it may turn up behind a newer one.
const LATENESS: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  autopilot log --since today --grep paging\n  autopilot log --follow"
)]
pub(crate) struct Args {
    /// How many of the newest entries to show; 0 is all
    #[arg(long, short = 'n', default_value_t = 50, value_name = "N", value_parser = crate::args::limit)]
    limit: usize,
    /// Only entries from this time on: 2026-03-10, today, or an age such as 2h
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only entries whose message, phase or task holds this text, in any letter case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Go on showing entries as they come (with --json, one object to a line)
    #[arg(long, short)]
    follow: bool,
}

#[derive(Serialize)]
struct Shown<'a> {
    at: Timestamp,
    #[serde(flatten)]
    kind: &'a EntryKind,
    message: &'a str,
    id: RecordId,
    lane: Option<&'a Lane>,
    author: Option<&'a str>,
}

impl<'a> From<&'a Entry> for Shown<'a> {
    fn from(Entry { stamp, kind, message }: &'a Entry) -> Self {
        let (lane, author) = (stamp.lane.as_ref(), stamp.author.as_deref());
        Self { at: stamp.created_at, kind, message, id: stamp.id, lane, author }
    }
}

#[derive(Serialize)]
struct Listing<'a> {
    source: &'a str,
    entries: Vec<Shown<'a>>,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    let page = PageQuery::first(args.limit);
    let query = LogQuery { since: parse_time(args.since.as_deref())?, grep: args.grep, page };
    backend::with(ctx, async |backend| {
        if args.follow {
            return follow(ctx, backend, query).await;
        }
        let (entries, has_more) = fetch(backend, query).await?;
        let listing = Listing {
            source: backend.source(),
            entries: entries.iter().map(Shown::from).collect(),
        };
        ctx.out.result(&listing, |text| {
            if has_more {
                text.styled(style::DIM, "(older entries are left out: --limit 0 shows all)")
                    .line("");
            } else if entries.is_empty() {
                text.line("No entries");
            }
            let (zone, user) = (autopilot_store_local::zone::local(), backend.user(ctx));
            entries.iter().for_each(|entry| render(text, entry, &zone, user.as_deref()));
        })
    })
}

/// The newest entries that `query` asks for, oldest first, and whether there are older ones.
async fn fetch(backend: &Backend, mut query: LogQuery) -> CliResult<(Vec<Entry>, bool)> {
    let (mut entries, limit) = (Vec::new(), query.page.limit);
    let Some(project) = backend.project().await? else { return Ok((entries, false)) };
    loop {
        let page = backend.store.log(project, &query).await?;
        entries.extend(page.items);
        query.page =
            PageQuery { limit: limit.saturating_sub(entries.len()), cursor: page.next_cursor };
        if query.page.limit == 0 || query.page.cursor.is_none() {
            entries.reverse();
            return Ok((entries, query.page.cursor.is_some()));
        }
    }
}

async fn follow(ctx: &Context, backend: &Backend, query: LogQuery) -> CliResult {
    let from = |time: Timestamp| LogQuery {
        since: time.checked_sub(LATENESS).ok().max(query.since),
        page: PageQuery::first(usize::MAX),
        ..query.clone()
    };
    let ids =
        |entries: &[Entry]| entries.iter().map(|entry| entry.stamp.id).collect::<HashSet<_>>();
    let mut reached = time::now();
    // What `--limit` leaves out at the start must not come as news a moment later.
    let mut seen = ids(&fetch(backend, from(reached)).await?.0);
    let (mut fresh, _) = fetch(backend, query.clone()).await?;
    seen.extend(ids(&fresh));
    let (zone, user) = (autopilot_store_local::zone::local(), backend.user(ctx));
    loop {
        for entry in &fresh {
            ctx.out
                .result(&Shown::from(entry), |text| render(text, entry, &zone, user.as_deref()))?;
        }
        std::thread::sleep(POLL);
        (fresh, _) = fetch(backend, from(reached)).await?;
        reached = fresh
            .last()
            .map_or(reached, |newest| newest.stamp.created_at.min(time::now()).max(reached));
        let before = std::mem::replace(&mut seen, ids(&fresh));
        fresh.retain(|entry| !before.contains(&entry.stamp.id));
    }
}

/// Adds one entry. Its author is named unless that is `user`.
fn render(text: &mut Text, entry: &Entry, zone: &TimeZone, user: Option<&str>) {
    const INDENT: &str = "\n                     ";
    let at = entry.stamp.created_at;
    let at = if time::is_undated(at) { "(undated)".to_owned() } else { time::display(at, zone) };
    text.styled(style::DIM, format_args!("{at:19}  "));
    if let EntryKind::Progress { phase, task, status } = &entry.kind {
        let colour = match status {
            Status::Completed => style::GOOD,
            Status::Failed => style::BAD,
            Status::InProgress => style::ACCENT,
            Status::Pending | Status::Skipped => style::DIM,
        };
        text.styled(colour, format_args!("[{status}]"));
        text.styled(style::STRONG, format!(" {phase}/{task} ").replace('\n', INDENT));
    }
    text.push(entry.message.replace('\n', INDENT));
    if let Some(author) = entry.stamp.author.as_deref().filter(|author| Some(*author) != user) {
        text.styled(style::DIM, format_args!("  ({author})"));
    }
    text.line("");
}
