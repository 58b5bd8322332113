//! Running statements on one connection.

use autopilot_core::{StoreError, StoreResult};
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{CachedStatement, Connection, ErrorCode, ToSql, TransactionBehavior};

use crate::sql::{Failure, Outcome, Row, Sink, Source, Statement, Value};

/// Words SQLite's error for the one who will read it.
pub(super) type Describe<'a> = &'a dyn Fn(&rusqlite::Error) -> StoreError;

impl ToSql for Value {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Null(_) => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        }))
    }
}

fn row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Row> {
    let count = row.as_ref().column_count();
    let mut values = Vec::with_capacity(count);
    for column in 0..count {
        values.push(match row.get_ref(column)? {
            ValueRef::Null => Value::NULL,
            ValueRef::Text(_) => Value::Text(row.get(column)?),
            ValueRef::Blob(bytes) => Value::Bytes(bytes.to_vec()),
            ValueRef::Integer(_) | ValueRef::Real(_) => Value::Integer(row.get(column)?),
        });
    }
    Ok(Row(values))
}

fn prepare<'a>(connection: &'a Connection, text: &str) -> rusqlite::Result<CachedStatement<'a>> {
    // To SQLite `$2` is a name, numbered by where it first appears. `?2` is the second parameter.
    connection.prepare_cached(&text.replace('$', "?"))
}

/// Runs statements in order, within whatever transaction is open.
pub(super) fn all(
    connection: &Connection,
    statements: &[Statement],
) -> rusqlite::Result<Vec<Outcome>> {
    let mut outcomes = Vec::with_capacity(statements.len());
    for alike in statements.chunk_by(|a, b| a.text == b.text) {
        let mut prepared = prepare(connection, &alike[0].text)?;
        let writes = !prepared.readonly();
        for statement in alike {
            let mut outcome = Outcome::default();
            let mut rows = prepared.query(rusqlite::params_from_iter(&statement.params))?;
            while let Some(next) = rows.next()?.filter(|_| !outcome.is_cut) {
                outcome.push(row(next)?, statement.max_bytes);
            }
            outcome.changed = if writes { connection.changes() } else { 0 };
            outcomes.push(outcome);
        }
    }
    Ok(outcomes)
}

pub(super) fn read(
    connection: &mut Connection,
    queries: &[Statement],
) -> rusqlite::Result<Vec<Outcome>> {
    match queries {
        [_] => all(connection, queries),
        _ => all(&*connection.transaction()?, queries),
    }
}

pub(super) fn write(
    connection: &mut Connection,
    statements: &[Statement],
) -> rusqlite::Result<Vec<Outcome>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let outcomes = all(&transaction, statements)?;
    transaction.commit()?;
    Ok(outcomes)
}

pub(super) fn failure(error: &rusqlite::Error, describe: Describe<'_>) -> Failure {
    match error.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation) => Failure::Constraint(describe(error)),
        _ => Failure::Other(describe(error)),
    }
}

pub(super) fn export(
    connection: &mut Connection,
    queries: &[Statement],
    sink: Sink<'_>,
    describe: Describe<'_>,
) -> StoreResult<()> {
    let failed = |error| describe(&error);
    let snapshot = connection.transaction().map_err(failed)?;
    for (position, query) in queries.iter().enumerate() {
        let mut prepared = prepare(&snapshot, &query.text).map_err(failed)?;
        let params = rusqlite::params_from_iter(&query.params);
        for next in prepared.query_map(params, row).map_err(failed)? {
            sink(position, next.map_err(failed)?)?;
        }
    }
    Ok(())
}

pub(super) fn import(
    connection: &mut Connection,
    source: Source<'_>,
    describe: Describe<'_>,
) -> StoreResult<()> {
    let failed = |error| describe(&error);
    let transaction =
        connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(failed)?;
    for statement in source {
        all(&transaction, &[statement?]).map_err(failed)?;
    }
    transaction.commit().map_err(failed)
}
