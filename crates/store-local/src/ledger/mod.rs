//! The ledger: one SQLite file for each user, with checkpoint history, captured usage, the outbox and caches.
//!
//! **Invariant:** any number of processes may use it at once, from its creation on. Opening it writes nothing.

use std::path::Path;
use std::sync::Arc;

use autopilot_core::{CostRecord, ProjectId, StoreResult};
use pollster::block_on;

use crate::sql;
use crate::sql::sqlite::Inline;
use crate::sql::{Db, Outcome, Row, STATE_TABLES, Schema, SqlStore, Statement, Stored};

const SCHEMA: Schema = Schema {
    name: "Autopilot's ledger",
    application_id: i32::from_be_bytes(*b"APld"),
    migrations: &[&[STATE_TABLES, include_str!("cache.sql"), include_str!("outbox.sql")]],
};

/// The open ledger. Clones share one connection, and every failure is a `StoreError::Io` that names the file.
#[derive(Debug, Clone)]
pub struct Ledger(Arc<Inline>);

impl Ledger {
    /// The file's name within the user's data folder.
    pub const FILE_NAME: &str = "ledger.db";

    /// Opens the ledger in the user's data folder. Both are created, for their owner alone, if they are missing.
    pub fn open(data_folder: &Path) -> StoreResult<Self> {
        Ok(Self(Arc::new(Inline::open(&data_folder.join(Self::FILE_NAME), &SCHEMA)?)))
    }

    /// Opens the ledger if there is one.
    pub fn open_existing(data_folder: &Path) -> StoreResult<Option<Self>> {
        data_folder.join(Self::FILE_NAME).exists().then(|| Self::open(data_folder)).transpose()
    }

    /// The file.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The ledger as a database, whose futures are ready at once.
    pub fn db(&self) -> Db {
        Db::new(self.0.clone())
    }

    /// The flight state that it holds. Its futures are ready at once.
    pub fn store(&self) -> SqlStore {
        SqlStore::personal(self.db())
    }

    /// Stores cost records of registered projects, and puts `cursors` in the cache, as one write.
    ///
    /// The records may come in any order and may repeat an id. There is an outcome for each.
    pub fn capture(
        &self,
        records: Vec<(ProjectId, CostRecord)>,
        cursors: Vec<(String, String)>,
    ) -> StoreResult<Vec<Stored>> {
        records.iter().try_for_each(|(_, record)| record.check())?;
        let cursors = cursors.into_iter().map(|(key, value)| put(key, value)).collect();
        Ok(block_on(self.store().write_with_costs(cursors, records))?.1)
    }

    /// Does `work` on the connection itself. `work` must not use this ledger in any other way.
    pub fn with<T>(
        &self,
        work: impl FnOnce(&mut rusqlite::Connection) -> rusqlite::Result<T>,
    ) -> StoreResult<T> {
        self.0.with(work)
    }

    /// A query's rows.
    pub fn rows(&self, query: Statement) -> StoreResult<Vec<Row>> {
        block_on(self.db().rows(query))
    }

    /// Commits statements as a whole or not at all.
    pub fn write(&self, statements: Vec<Statement>) -> StoreResult<Vec<Outcome>> {
        block_on(self.db().write(statements))
    }

    /// What the cache holds under `key`.
    pub fn get(&self, key: &str) -> StoreResult<Option<String>> {
        let rows = self.rows(sql!("SELECT value FROM cache WHERE key = $1", key))?;
        rows.first().map(|row| row.get(0)).transpose()
    }

    /// The cache's keys that start with `prefix`, in order, with their values.
    pub fn with_prefix(&self, prefix: &str) -> StoreResult<Vec<(String, String)>> {
        let text = "SELECT key, value FROM cache WHERE key >= $1 AND key < $2 ORDER BY key";
        let rows = self.rows(sql!(text, prefix, format!("{prefix}{}", char::MAX)))?;
        rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect()
    }

    /// Puts `value` in the cache. If it is there already, nothing is written.
    pub fn put(&self, key: &str, value: &str) -> StoreResult<()> {
        self.write(vec![put(key.to_owned(), value.to_owned())]).map(drop)
    }
}

fn put(key: String, value: String) -> Statement {
    sql!(
        "INSERT INTO cache VALUES ($1, $2)
         ON CONFLICT (key) DO UPDATE SET value = excluded.value WHERE value <> excluded.value",
        key,
        value
    )
}
