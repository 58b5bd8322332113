//! The interface between SQL and the database that runs it.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use autopilot_core::{StoreError, StoreResult};

use super::{Outcome, Row, Statement};

/// Why a write was not committed.
#[derive(Debug)]
pub enum Failure {
    /// A constraint refused it.
    Constraint(StoreError),
    /// Anything else.
    Other(StoreError),
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        let (Failure::Constraint(error) | Failure::Other(error)) = failure;
        error
    }
}

/// Takes each row of an export, with the position of the query that gave it.
pub type Sink<'a> = &'a mut (dyn FnMut(usize, Row) -> StoreResult<()> + Send);

/// Gives the statements of an import. An error undoes them all.
pub type Source<'a> = &'a mut (dyn Iterator<Item = StoreResult<Statement>> + Send);

/// Runs statements on one kind of database.
#[async_trait]
pub trait Executor: Send + Sync {
    /// Runs queries on one snapshot.
    async fn read(&self, queries: Vec<Statement>) -> StoreResult<Vec<Outcome>>;

    /// Runs statements as a whole or not at all. They are on disk when this returns.
    async fn write(&self, statements: Vec<Statement>) -> Result<Vec<Outcome>, Failure>;

    /// Like `read`, for more rows than fit in memory. It may block the thread.
    async fn export(&self, queries: Vec<Statement>, sink: Sink<'_>) -> StoreResult<()>;

    /// Like `write`, for more statements than fit in memory. It may block the thread.
    async fn import(&self, source: Source<'_>) -> StoreResult<()>;

    /// Whether other machines may be using this database too.
    fn is_postgres(&self) -> bool {
        false
    }
}

/// An open database. Clones share it.
#[derive(Clone)]
pub struct Db(Arc<dyn Executor>);

impl Db {
    /// The database that `executor` reaches.
    pub fn new(executor: Arc<dyn Executor>) -> Self {
        Self(executor)
    }

    /// Runs queries on one snapshot, and gives an outcome for each.
    pub async fn read(&self, queries: Vec<Statement>) -> StoreResult<Vec<Outcome>> {
        self.0.read(queries).await
    }

    /// A query's rows.
    pub async fn rows(&self, query: Statement) -> StoreResult<Vec<Row>> {
        Ok(self.read(vec![query]).await?.pop().unwrap_or_default().rows)
    }

    /// A query's first row.
    pub async fn row(&self, query: Statement) -> StoreResult<Option<Row>> {
        Ok(self.rows(query).await?.into_iter().next())
    }

    /// Commits statements as a whole or not at all, and gives an outcome for each.
    pub async fn write(&self, statements: Vec<Statement>) -> StoreResult<Vec<Outcome>> {
        Ok(self.0.write(statements).await?)
    }

    /// Like [`Db::write`], but gives `None` if a constraint refused the write.
    pub async fn try_write(&self, statements: Vec<Statement>) -> StoreResult<Option<Vec<Outcome>>> {
        match self.0.write(statements).await {
            Ok(outcomes) => Ok(Some(outcomes)),
            Err(Failure::Constraint(_)) => Ok(None),
            Err(Failure::Other(error)) => Err(error),
        }
    }

    /// Commits one statement, and gives the number of rows that it changed.
    pub async fn execute(&self, statement: Statement) -> StoreResult<u64> {
        Ok(self.write(vec![statement]).await?.pop().unwrap_or_default().changed)
    }

    /// Whether this is PostgreSQL, which replicas may share.
    pub fn is_postgres(&self) -> bool {
        self.0.is_postgres()
    }

    /// The executor, for an export or an import.
    pub fn executor(&self) -> &dyn Executor {
        &*self.0
    }
}

impl fmt::Debug for Db {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_postgres() { "Db(PostgreSQL)" } else { "Db(SQLite)" })
    }
}
