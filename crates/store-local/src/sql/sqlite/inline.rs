//! SQLite on the caller's own thread.

use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use autopilot_core::{StoreError, StoreResult};
use parking_lot::Mutex;
use rusqlite::Connection;

use super::{open, run};
use crate::sql::{Executor, Failure, Outcome, Schema, Sink, Source, Statement};

/// One connection, with no thread and no runtime. Its futures are ready at once.
///
/// It keeps a rollback journal, not a write-ahead log: a process that opens a log must first read
/// all of it, and one that closes it must copy it back. A journal costs a reader nothing, and works
/// in a read-only folder and on a network drive.
#[derive(Debug)]
pub struct Inline {
    connection: Mutex<Connection>,
    path: PathBuf,
}

impl Inline {
    /// Opens the file, which is created if it is missing.
    pub fn open(path: &Path, schema: &Schema) -> StoreResult<Self> {
        let connect = || {
            if !path.exists() {
                open::create(path)?;
            }
            let mut connection = open::connect(path).map_err(io::Error::other)?;
            open::migrate(&mut connection, schema)?;
            // The cache is a ceiling, which lets an import sort its pages in memory.
            let settings = "PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = 1048576;
                PRAGMA cache_size = -65536";
            connection.execute_batch(settings).map_err(io::Error::other)?;
            Ok(connection)
        };
        let connection = connect().map_err(StoreError::io(path))?;
        Ok(Self { connection: Mutex::new(connection), path: path.to_owned() })
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Does `work` on the connection itself.
    pub fn with<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> StoreResult<T> {
        work(&mut self.connection.lock()).map_err(|error| self.describe(&error))
    }

    fn describe(&self, error: &rusqlite::Error) -> StoreError {
        StoreError::io(&self.path)(io::Error::other(error.to_string()))
    }
}

#[async_trait]
impl Executor for Inline {
    async fn read(&self, queries: Vec<Statement>) -> StoreResult<Vec<Outcome>> {
        self.with(|connection| run::read(connection, &queries))
    }

    async fn write(&self, statements: Vec<Statement>) -> Result<Vec<Outcome>, Failure> {
        run::write(&mut self.connection.lock(), &statements)
            .map_err(|error| run::failure(&error, &|error| self.describe(error)))
    }

    async fn export(&self, queries: Vec<Statement>, sink: Sink<'_>) -> StoreResult<()> {
        run::export(&mut self.connection.lock(), &queries, sink, &|error| self.describe(error))
    }

    async fn import(&self, source: Source<'_>) -> StoreResult<()> {
        run::import(&mut self.connection.lock(), source, &|error| self.describe(error))
    }
}
