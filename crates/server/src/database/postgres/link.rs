//! One connection to PostgreSQL.
//!
//! sqlx waits for each bound statement before it sends the next. To send many in one round trip,
//! each text is prepared once with `PREPARE`, and a message is a script of `EXECUTE`s.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::Duration;

use autopilot_store_local::sql::{Row, Statement, Value};
use futures::TryStreamExt;
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Either, PgConnection};

use super::dialect;

/// Short enough for a client to hear of the outage before it gives up on the tower.
const PATIENCE: Duration = Duration::from_secs(4);

/// A script gets another millisecond for each of these many bytes.
const BYTES_PER_MILLISECOND: u64 = 100;

/// A plan is kept as long as its connection, so one that was made for an empty table must not scan it.
/// Parallel workers would take longer to start than a query takes to run.
const SESSION: &str = "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;
    SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off;
    SET max_parallel_workers_per_gather = 0;
    SET bytea_output = hex; SET client_min_messages = error;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(super) struct Link {
    connection: PgConnection,
    /// The name of each prepared statement, by its text and its parameters' types.
    prepared: HashMap<(Cow<'static, str>, Vec<&'static str>), String>,
    /// How long the server may stay silent.
    pub(super) patience: Duration,
}

/// Gives up on `work` after `limit`.
pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let silence = |_| std::io::Error::other(format!("no answer within {} s", limit.as_secs()));
    tokio::time::timeout(limit, work).await.map_err(silence)?
}

impl Link {
    pub(super) async fn connect(options: &PgConnectOptions) -> sqlx::Result<Self> {
        let connection = options.connect().await?;
        let mut link = Self { connection, prepared: HashMap::new(), patience: PATIENCE };
        link.script(SESSION.into()).await?;
        Ok(link)
    }

    pub(super) async fn ping(&mut self) -> sqlx::Result<()> {
        self.connection.ping().await
    }

    /// Runs SQL that has no parameters, and gives all its rows.
    pub(super) async fn script(&mut self, script: String) -> sqlx::Result<Vec<Row>> {
        let mut rows = Vec::new();
        let keep = |_, row| {
            rows.push(row);
            Ok(())
        };
        self.send(script, keep).await?;
        Ok(rows)
    }

    /// Runs `opening` and then `statements`, as one transaction unless one is open already.
    ///
    /// `take` gets each row with its statement's position. The result is each statement's count of rows.
    pub(super) async fn run(
        &mut self,
        opening: &str,
        statements: &[&Statement],
        mut take: impl FnMut(usize, Row) -> sqlx::Result<()>,
    ) -> sqlx::Result<Vec<u64>> {
        let mut script = opening.to_owned();
        for statement in statements {
            script.extend([";EXECUTE ", &self.prepare(statement).await?]);
            for (position, value) in statement.params.iter().enumerate() {
                script.push(if position == 0 { '(' } else { ',' });
                dialect::push_literal(&mut script, value);
            }
            if !statement.params.is_empty() {
                script.push(')');
            }
        }
        let take =
            |position: usize, row| position.checked_sub(1).map_or(Ok(()), |at| take(at, row));
        Ok(self.send(script, take).await?.into_iter().skip(1).collect())
    }

    async fn prepare(&mut self, statement: &Statement) -> sqlx::Result<String> {
        let key = (statement.text.clone(), statement.params.iter().map(Value::sql_type).collect());
        if let Some(name) = self.prepared.get(&key) {
            return Ok(name.clone());
        }
        let name = format!("s{}", self.prepared.len());
        let types = if key.1.is_empty() { String::new() } else { format!("({})", key.1.join(",")) };
        self.script(format!("PREPARE {name}{types} AS {}", statement.text)).await?;
        self.prepared.insert(key, name.clone());
        Ok(name)
    }

    /// Reads to the very end, since the commit comes after the last statement's answer, and may fail.
    async fn send(
        &mut self,
        script: String,
        mut take: impl FnMut(usize, Row) -> sqlx::Result<()>,
    ) -> sqlx::Result<Vec<u64>> {
        let limit =
            self.patience + Duration::from_millis(script.len() as u64 / BYTES_PER_MILLISECOND);
        let mut answers = sqlx::raw_sql(AssertSqlSafe(script)).fetch_many(&mut self.connection);
        let mut counts = Vec::new();
        while let Some(answer) = within(limit, answers.try_next()).await? {
            match answer {
                Either::Left(done) => counts.push(done.rows_affected()),
                Either::Right(row) => take(counts.len(), dialect::row(&row)?)?,
            }
        }
        Ok(counts)
    }
}
