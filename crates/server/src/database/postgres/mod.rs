//! PostgreSQL, on the same SQL as SQLite.
//!
//! Writes that wait together go as one message and one commit. Each commit takes one advisory lock,
//! so writes are serial across replicas, as they are in SQLite, and cannot deadlock.

mod address;
mod dialect;
mod link;
mod pool;

use std::time::Duration;

use async_trait::async_trait;
use autopilot_core::{StoreError, StoreResult};
use autopilot_store_local::sql::{Executor, Failure, Outcome, Schema, Sink, Source, Statement};
use tokio::sync::{mpsc, oneshot};

use self::link::Link;
use self::pool::Pool;

/// Takes the writers' lock until the transaction ends. The number spells `APtw`.
const LOCK: &str = "SELECT pg_advisory_xact_lock(1095791735)";

const SNAPSHOT: &str = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY";

/// The most writes in one commit.
const MAX_GROUP: usize = 256;

/// How many statements of an import go in one message.
const IMPORT_BATCH: usize = 500;

/// How long a migration, a backup or a restore may go without an answer.
const LONG_PATIENCE: Duration = Duration::from_mins(10);

struct Job {
    statements: Vec<Statement>,
    reply: oneshot::Sender<Result<Vec<Outcome>, Failure>>,
}

pub(super) struct Postgres {
    readers: Pool,
    writes: mpsc::UnboundedSender<Job>,
}

impl Postgres {
    /// Connects, and brings the schema up to date.
    pub(super) async fn open(url: &str, schema: &Schema) -> StoreResult<Self> {
        let (readers, writer) = (Pool::new(url, 8)?, Pool::new(url, 1)?);
        let mut lease = writer.lease().await.map_err(|error| writer.describe(&error))?;
        migrate(&mut lease.link, schema).await.map_err(|error| writer.describe(&error))?;
        lease.release();
        let (writes, queue) = mpsc::unbounded_channel();
        tokio::spawn(write_groups(writer, queue));
        Ok(Self { readers, writes })
    }

    /// A connection for a long job, which must not hold up the pool.
    async fn own_link(&self) -> sqlx::Result<Link> {
        let mut link = self.readers.lease().await?.link;
        link.patience = LONG_PATIENCE;
        Ok(link)
    }
}

async fn migrate(link: &mut Link, schema: &Schema) -> sqlx::Result<()> {
    let refuse = |reason: String| sqlx::Error::InvalidArgument(reason);
    let usual = std::mem::replace(&mut link.patience, LONG_PATIENCE);
    // Replicas that start together queue at the lock, and all but the first find nothing to do.
    let found = link
        .script(format!(
            "BEGIN; {LOCK}; CREATE TABLE IF NOT EXISTS autopilot_schema (version BIGINT NOT NULL);
             SELECT COALESCE(MAX(version), 0), current_setting('server_encoding') FROM autopilot_schema"
        ))
        .await?;
    let (version, encoding) = found
        .last()
        .and_then(|row| row.get::<usize>(0).ok().zip(row.get::<&str>(1).ok()))
        .ok_or_else(|| refuse("its table autopilot_schema is not Autopilot's".into()))?;
    if encoding != "UTF8" {
        return Err(refuse(format!("its encoding is {encoding}: create it with ENCODING 'UTF8'")));
    }
    let mut script = dialect::schema(&schema.upgrade(version).map_err(refuse)?);
    if version < schema.version() {
        script += &format!("\n; INSERT INTO autopilot_schema VALUES ({})", schema.version());
    }
    link.script(script + "; COMMIT").await?;
    link.patience = usual;
    Ok(())
}

/// Runs statements in one round trip and one transaction, after `opening`.
async fn run(pool: &Pool, opening: &str, statements: &[&Statement]) -> sqlx::Result<Vec<Outcome>> {
    let mut lease = pool.lease().await?;
    let mut outcomes = vec![Outcome::default(); statements.len()];
    let keep = |position: usize, row| {
        outcomes[position].push(row, statements[position].max_bytes);
        Ok(())
    };
    let changed = lease.link.run(opening, statements, keep).await;
    // After any other error the server may be another by now, so the next call connects afresh.
    if changed.as_ref().err().is_none_or(is_constraint) {
        lease.release();
    }
    outcomes.iter_mut().zip(changed?).for_each(|(outcome, changed)| outcome.changed = changed);
    Ok(outcomes)
}

fn has_code(error: &sqlx::Error, classes: &[&str]) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    code.is_some_and(|code| classes.iter().any(|class| code.starts_with(class)))
}

fn is_constraint(error: &sqlx::Error) -> bool {
    has_code(error, &["23"])
}

/// Whether a statement was refused for what it says or holds, so that nothing was committed.
fn is_one_writes_fault(error: &sqlx::Error) -> bool {
    has_code(error, &["21", "22", "23", "42", "54"])
}

async fn write_groups(pool: Pool, mut queue: mpsc::UnboundedReceiver<Job>) {
    let mut group = Vec::new();
    while queue.recv_many(&mut group, MAX_GROUP).await > 0 {
        let mut parts = vec![std::mem::take(&mut group)];
        while let Some(mut part) = parts.pop() {
            let statements: Vec<_> = part.iter().flat_map(|job| &job.statements).collect();
            match run(&pool, LOCK, &statements).await {
                // Halving finds the write at fault, and the others still share their commits.
                Err(error) if part.len() > 1 && is_one_writes_fault(&error) => {
                    let later = part.split_off(part.len() / 2);
                    parts.extend([later, part]);
                }
                result => answer(part, result, &pool),
            }
        }
    }
}

fn answer(group: Vec<Job>, result: sqlx::Result<Vec<Outcome>>, pool: &Pool) {
    let mut result = result.map(Vec::into_iter);
    for Job { statements, reply } in group {
        // A caller that has gone away needs no answer.
        drop(reply.send(match &mut result {
            Ok(outcomes) => Ok(outcomes.take(statements.len()).collect()),
            Err(error) if is_constraint(error) => Err(Failure::Constraint(pool.describe(error))),
            Err(error) => Err(Failure::Other(pool.describe(error))),
        }));
    }
}

#[async_trait]
impl Executor for Postgres {
    async fn read(&self, queries: Vec<Statement>) -> StoreResult<Vec<Outcome>> {
        let queries: Vec<_> = queries.iter().collect();
        run(&self.readers, SNAPSHOT, &queries).await.map_err(|error| self.readers.describe(&error))
    }

    async fn write(&self, statements: Vec<Statement>) -> Result<Vec<Outcome>, Failure> {
        let stopped = || Failure::Other(StoreError::Database("the tower is stopping".into()));
        let (reply, answer) = oneshot::channel();
        self.writes.send(Job { statements, reply }).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }

    async fn export(&self, queries: Vec<Statement>, sink: Sink<'_>) -> StoreResult<()> {
        let failed = |error| self.readers.describe(&error);
        let queries: Vec<_> = queries.iter().collect();
        let mut refusal = None;
        let pass_on = |position, row| {
            refusal = sink(position, row).err();
            refusal.as_ref().map_or(Ok(()), |_| Err(sqlx::Error::PoolClosed))
        };
        let ran = self.own_link().await.map_err(failed)?.run(SNAPSHOT, &queries, pass_on).await;
        refusal.map_or_else(|| ran.map(drop).map_err(failed), Err)
    }

    async fn import(&self, source: Source<'_>) -> StoreResult<()> {
        let failed = |error| self.readers.describe(&error);
        let mut link = self.own_link().await.map_err(failed)?;
        link.script("BEGIN".into()).await.map_err(failed)?;
        loop {
            let batch = source.take(IMPORT_BATCH).collect::<StoreResult<Vec<_>>>()?;
            let batch: Vec<_> = batch.iter().collect();
            link.run(LOCK, &batch, |_, _| Ok(())).await.map_err(failed)?;
            if batch.len() < IMPORT_BATCH {
                // The planner would otherwise take these tables for empty.
                link.script("COMMIT; ANALYZE".into()).await.map_err(failed)?;
                return Ok(());
            }
        }
    }

    fn is_postgres(&self) -> bool {
        true
    }
}
