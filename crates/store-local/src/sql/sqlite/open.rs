//! Opening a SQLite file and bringing its schema up to date.

use std::fs::{DirBuilder, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use crate::sql::Schema;

/// Creates the file, and the folders above it, for their owner alone. SQLite gives its journals the file's mode.
pub(super) fn create(path: &Path) -> io::Result<()> {
    let (mut folders, mut file) = (DirBuilder::new(), File::options());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folders.mode(0o700);
        file.mode(0o600);
    }
    if let Some(folder) = path.parent() {
        folders.recursive(true).create(folder)?;
    }
    match file.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Waits a moment for another process's lock, and says whether to try again: for about 20 s in all.
///
/// SQLite's own handler backs off to 100 ms, which starves whoever has waited longest.
pub(super) fn wait_for_lock(attempts: i32) -> bool {
    std::thread::sleep(Duration::from_micros(if attempts < 10 { 200 } else { 1000 }));
    attempts < 20_000
}

/// Connects to a file that exists.
pub(super) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(wait_for_lock))?;
    connection.set_prepared_statement_cache_capacity(128);
    // `fullfsync` is for macOS, where a plain sync stops at the drive's cache.
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY",
    )?;
    Ok(connection)
}

/// Brings the schema up to date. A newer database, or one of another kind, is refused untouched.
pub(super) fn migrate(connection: &mut Connection, schema: &Schema) -> io::Result<()> {
    let pragma = |connection: &Connection, name| {
        connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0))
    };
    let version = |connection: &Connection| -> rusqlite::Result<Option<usize>> {
        let is_ours = pragma(connection, "application_id")? == i64::from(schema.application_id)
            || pragma(connection, "schema_version")? == 0;
        Ok(usize::try_from(pragma(connection, "user_version")?).ok().filter(|_| is_ours))
    };
    let mut attempt = || -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        if version(&*connection.transaction()?)? == Some(schema.version()) {
            return Ok(());
        }
        // Another process may be doing the same, so look again under the write lock.
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let found = version(&transaction)?.ok_or_else(|| {
            format!("it is a SQLite database, but not {}. Nothing was changed", schema.name)
        })?;
        transaction.execute_batch(&schema.upgrade(found)?)?;
        transaction.execute_batch(&format!(
            "PRAGMA application_id = {}; PRAGMA user_version = {}",
            schema.application_id,
            schema.version()
        ))?;
        Ok(transaction.commit()?)
    };
    attempt().map_err(io::Error::other)
}

/// A table of a schema.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Table {
    /// Its name.
    pub name: String,
    /// Each column's name and type.
    pub columns: Vec<(String, String)>,
}

/// The tables that `schema` makes, in the order in which it makes them.
pub fn tables(schema: &Schema) -> io::Result<Vec<Table>> {
    let mut connection = Connection::open_in_memory().map_err(io::Error::other)?;
    migrate(&mut connection, schema)?;
    let list = || {
        let mut names = connection
            .prepare("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY rowid")?;
        let mut columns = connection.prepare("SELECT name, type FROM pragma_table_info(?1)")?;
        let tables = names.query_map([], |row| {
            let name: String = row.get(0)?;
            let columns = columns.query_map([&name], |row| row.try_into())?;
            Ok(Table { columns: columns.collect::<Result<_, _>>()?, name })
        })?;
        tables.collect::<rusqlite::Result<_>>()
    };
    list().map_err(io::Error::other)
}
