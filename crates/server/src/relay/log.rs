//! The call log. A call adds its line in memory, and lines reach the database in batches.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use autopilot_bridge::api::{CallQuery, CollectionId, LoggedCall, Outcome};
use autopilot_core::{Cursor, Page, StoreResult, time};
use autopilot_store_local::sql;
use autopilot_store_local::sql::{Row, Statement, ToValue, Value};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Relay;
use super::account::{Collection, Tool};
use super::replicas::Request;
use crate::{ApiError, ApiResult, Caller, UserId};

/// How much of a call's arguments, and of its result, is kept.
const MAX_PAYLOAD_BYTES: usize = 64 * 1024;

/// How much may wait in memory while the database is down.
const MAX_WAITING_BYTES: usize = 32 * 1024 * 1024;

/// A batch is written once it has this many lines, or this many bytes, so that a busy tower stays small.
const BATCH: (usize, usize) = (512, 1024 * 1024);

const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 500;
const MAX_PAGE_BYTES: usize = 8 * 1024 * 1024;

const COLUMNS: usize = 11;
const ROWS_AT_ONCE: usize = 16;

static INSERT_ONE: LazyLock<String> = LazyLock::new(|| insert(1));
static INSERT_MANY: LazyLock<String> = LazyLock::new(|| insert(ROWS_AT_ONCE));

fn insert(rows: usize) -> String {
    let row = |row| {
        (1..=COLUMNS).map(|n| format!("${}", row * COLUMNS + n)).collect::<Vec<_>>().join(", ")
    };
    format!(
        "INSERT INTO bridge_calls (owner_id, at, nonce, caller, collection, tool, laptop, duration_micros, outcome, arguments, result)
         VALUES ({}) ON CONFLICT DO NOTHING",
        (0..rows).map(row).collect::<Vec<_>>().join("), (")
    )
}

/// As much of a payload as the log keeps.
pub(super) fn payload(json: &str) -> String {
    match json.split_at_checked(json.floor_char_boundary(MAX_PAYLOAD_BYTES)) {
        Some((kept, rest)) if !rest.is_empty() => format!("{kept}… ({} more bytes)", rest.len()),
        _ => json.into(),
    }
}

#[derive(Clone)]
pub(super) struct Line {
    pub(super) at: Timestamp,
    pub(super) caller: Caller,
    pub(super) collection: Arc<Collection>,
    pub(super) tool: Arc<Tool>,
    pub(super) took: Duration,
    pub(super) outcome: Outcome,
    pub(super) arguments: Option<String>,
    pub(super) result: Option<String>,
}

impl Line {
    fn bytes(&self) -> usize {
        size_of::<Self>()
            + [&self.arguments, &self.result].into_iter().flatten().map(String::len).sum::<usize>()
    }

    fn values(&self, owner: &str, nonce: i64) -> [Value; COLUMNS] {
        [
            owner.to_value(),
            self.at.to_value(),
            nonce.to_value(),
            self.caller.name().as_str().to_value(),
            self.collection.slug.as_str().to_value(),
            self.tool.name.as_str().to_value(),
            self.tool.laptop.name.as_str().to_value(),
            i64::try_from(self.took.as_micros()).unwrap_or(i64::MAX).to_value(),
            <&str>::from(self.outcome).to_value(),
            self.arguments.as_ref().to_value(),
            self.result.as_ref().to_value(),
        ]
    }
}

#[derive(Default)]
struct Waiting {
    lines: Vec<Line>,
    bytes: usize,
    dropped: u64,
}

impl Waiting {
    fn is_full(&self) -> bool {
        self.lines.len() >= BATCH.0 || self.bytes >= BATCH.1
    }
}

struct Writer {
    /// Lines whose write failed. They keep their nonces, so a write that did commit isn't repeated.
    unwritten: Vec<Line>,
    next_nonce: i64,
    /// How many lines each owner has had since the last pruning.
    added: HashMap<UserId, u32>,
}

pub(super) struct CallLog {
    waiting: Mutex<Waiting>,
    writer: tokio::sync::Mutex<Writer>,
    /// Told when a whole batch waits.
    pub(super) filled: Notify,
}

impl CallLog {
    pub(super) fn new() -> Self {
        // Random, so that replicas' lines of the same microsecond differ.
        let next_nonce = (uuid::Uuid::new_v4().as_u64_pair().0 >> 2).cast_signed();
        let writer = Writer { unwritten: Vec::new(), next_nonce, added: HashMap::new() };
        Self { waiting: Mutex::default(), writer: writer.into(), filled: Notify::new() }
    }

    pub(super) fn add(&self, line: Line) {
        let mut waiting = self.waiting.lock();
        if waiting.bytes > MAX_WAITING_BYTES {
            waiting.dropped += 1;
            return;
        }
        let was_full = waiting.is_full();
        waiting.bytes += line.bytes();
        waiting.lines.push(line);
        if waiting.is_full() && !was_full {
            self.filled.notify_one();
        }
    }
}

impl Relay {
    /// Writes the lines that wait. If that fails, they go on waiting.
    pub(super) async fn flush_log(&self) {
        let mut writer = self.log.writer.lock().await;
        let flushed = async {
            self.write_lines(&mut writer).await?;
            let Waiting { lines, dropped, .. } = std::mem::take(&mut *self.log.waiting.lock());
            if dropped > 0 {
                tracing::error!(
                    dropped,
                    "the call log lacks calls that came while the database couldn't take them"
                );
            }
            writer.unwritten = lines;
            self.write_lines(&mut writer).await
        };
        if let Err(error) = flushed.await {
            tracing::warn!(%error, "can't write the call log: its lines wait in memory");
        }
    }

    async fn write_lines(&self, writer: &mut Writer) -> StoreResult<()> {
        if writer.unwritten.is_empty() {
            return Ok(());
        }
        let mut owners: HashMap<UserId, (String, u32)> = HashMap::new();
        let mut nonce = writer.next_nonce;
        let mut statement = |text: &'static str, lines: &[Line]| {
            let mut params = Vec::with_capacity(lines.len() * COLUMNS);
            for line in lines {
                let id = line.tool.laptop.key.owner;
                let (owner, count) = owners.entry(id).or_insert_with(|| (id.to_string(), 0));
                (*count, nonce) = (*count + 1, nonce + 1);
                params.extend(line.values(owner, nonce));
            }
            Statement::new(text, params)
        };
        let (chunks, rest) = writer.unwritten.as_chunks::<ROWS_AT_ONCE>();
        let mut statements: Vec<_> =
            chunks.iter().map(|lines| statement(&INSERT_MANY, lines)).collect();
        statements.extend(rest.chunks(1).map(|line| statement(&INSERT_ONE, line)));
        for (owner, (_, count)) in owners {
            let added = writer.added.entry(owner).or_default();
            *added += count;
            if *added > self.settings().log_calls.get() / 10 {
                *added = 0;
                statements.push(sql!(
                    "DELETE FROM bridge_calls WHERE owner_id = $1
                     AND at <= (SELECT at FROM bridge_calls WHERE owner_id = $1 ORDER BY at DESC LIMIT 1 OFFSET $2)",
                    owner.to_string(),
                    self.settings().log_calls.get()
                ));
            }
        }
        self.tower.db().write(statements).await?;
        (writer.unwritten, writer.next_nonce) = (Vec::new(), nonce);
        Ok(())
    }

    /// Deletes the lines that are past their age.
    pub(super) async fn expire_log(&self) -> StoreResult<()> {
        let age = i64::from(self.settings().log_days.get()).saturating_mul(24 * 3600 * 1_000_000);
        let expired = sql!(
            "DELETE FROM bridge_calls WHERE owner_id IN (SELECT owner_id FROM relay_accounts) AND at < $1",
            time::now().as_microsecond().saturating_sub(age)
        );
        self.tower.db().execute(expired).await.map(drop)
    }

    /// The calls of the caller's own tools, or those made through one collection.
    ///
    /// A collection's guest sees only their own calls, of the tools that are still granted to them.
    pub async fn calls(
        &self,
        caller: &Caller,
        collection: Option<CollectionId>,
        query: CallQuery,
    ) -> ApiResult<Page<LoggedCall>> {
        let shown = match collection {
            Some(id) => Some(self.visible(caller, id).await?),
            None => None,
        };
        let owner = shown.as_ref().map_or(caller.user_id(), |(account, _)| account.owner);
        let guest = (owner != caller.user_id()).then(|| caller.name().as_str());
        let (at, nonce) = query.cursor.as_ref().map_or(Ok((i64::MAX, i64::MAX)), read_cursor)?;
        let limit = query.limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE);
        tokio::join!(self.flush_log(), self.tell_replicas(Request::FlushLog));
        let lines = sql!(
            "SELECT at, nonce, caller, collection, tool, laptop, duration_micros, outcome, arguments, result
             FROM bridge_calls WHERE owner_id = $1 AND (at, nonce) < ($2, $3) AND at >= $4
             AND caller = COALESCE($5, caller) AND caller = COALESCE($6, caller) AND tool = COALESCE($7, tool)
             AND collection = COALESCE($8, collection) AND outcome = COALESCE($9, outcome)
             ORDER BY at DESC, nonce DESC LIMIT $10",
            owner.to_string(),
            at,
            nonce,
            query.since.unwrap_or(Timestamp::MIN),
            guest,
            query.caller,
            query.tool,
            shown.as_ref().map(|(_, collection)| &collection.slug),
            query.outcome.map(<&str>::from),
            limit + 1
        );
        let mut found = self
            .tower
            .db()
            .read(vec![lines.at_most_bytes(MAX_PAGE_BYTES)])
            .await?
            .pop()
            .unwrap_or_default();
        let has_more = found.is_cut || found.rows.len() > limit;
        found.rows.truncate(limit);
        let next_cursor = found.rows.last().filter(|_| has_more).map(cursor_of).transpose()?;
        let mut items = found.rows.iter().map(read_line).collect::<StoreResult<Vec<_>>>()?;
        if let (Some(_), Some((_, collection))) = (guest, &shown) {
            items.retain(|line| {
                collection.tool(&line.tool).is_some_and(|tool| tool.is_open_to(caller))
            });
        }
        Ok(Page { items, next_cursor })
    }
}

fn cursor_of(row: &Row) -> StoreResult<Cursor> {
    Ok(Cursor(format!("{}.{}", row.get::<i64>(0)?, row.get::<i64>(1)?)))
}

fn read_cursor(cursor: &Cursor) -> ApiResult<(i64, i64)> {
    let parts = cursor.0.split_once('.');
    let parts = parts.and_then(|(at, nonce)| at.parse().ok().zip(nonce.parse().ok()));
    parts.ok_or_else(|| {
        ApiError::bad_request("that cursor isn't from this listing: start again without one")
    })
}

fn read_line(row: &Row) -> StoreResult<LoggedCall> {
    Ok(LoggedCall {
        at: row.get(0)?,
        caller: row.get(2)?,
        collection: row.get(3)?,
        tool: row.get(4)?,
        laptop: row.get(5)?,
        duration_micros: row.get(6)?,
        outcome: row.parse(7)?,
        arguments: row.get(8)?,
        result: row.get(9)?,
    })
}
