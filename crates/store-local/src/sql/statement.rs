//! A statement, and what running it gives.

use std::borrow::Cow;
use std::str::FromStr;

use autopilot_core::{StoreError, StoreResult};
use serde::Deserialize;

use super::{FromValue, Value};

/// Makes a [`Statement`]: `sql!("SELECT name FROM projects WHERE id = $1", id)`.
///
/// The text holds no `$` but those of its parameters, and never a caller's input.
#[macro_export]
macro_rules! sql {
    ($text:expr $(, $param:expr)* $(,)?) => {
        $crate::sql::Statement::new($text, vec![$($crate::sql::ToValue::to_value($param)),*])
    };
}

/// One SQL statement with its parameters.
#[derive(Debug, Clone)]
pub struct Statement {
    /// The SQL, with `$1`, `$2` and so on.
    pub text: Cow<'static, str>,
    /// Their values.
    pub params: Vec<Value>,
    /// Once the rows hold this many bytes, the rest are left out.
    pub max_bytes: usize,
}

impl Statement {
    /// A statement whose rows are all kept.
    pub fn new(text: impl Into<Cow<'static, str>>, params: Vec<Value>) -> Self {
        Self { text: text.into(), params, max_bytes: usize::MAX }
    }

    /// Bounds the memory that its rows may take. See [`Outcome::is_cut`].
    pub fn at_most_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }
}

/// What a statement did.
#[derive(Debug, Clone, Default)]
pub struct Outcome {
    /// How many rows an `INSERT`, `UPDATE` or `DELETE` changed.
    pub changed: u64,
    /// The rows of a `SELECT` or of `RETURNING`.
    pub rows: Vec<Row>,
    /// Whether rows were left out to stay within [`Statement::max_bytes`].
    pub is_cut: bool,
    bytes: usize,
}

impl Outcome {
    /// Adds a row, unless there are `max_bytes` already.
    pub fn push(&mut self, row: Row, max_bytes: usize) {
        self.is_cut = self.bytes >= max_bytes;
        if !self.is_cut {
            self.bytes += row.size();
            self.rows.push(row);
        }
    }
}

/// One row of a result. Columns are counted from 0.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row(pub Vec<Value>);

impl Row {
    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        self.0.iter().map(Value::size).sum()
    }

    /// A column's value.
    pub fn get<'a, T: FromValue<'a>>(&'a self, column: usize) -> StoreResult<T> {
        self.0.get(column).and_then(T::from_value).ok_or_else(|| unreadable::<T>(column))
    }

    /// A text column, parsed.
    pub fn parse<T: FromStr>(&self, column: usize) -> StoreResult<T> {
        self.get::<&str>(column)?.parse().map_err(|_| unreadable::<T>(column))
    }

    /// A text column that holds JSON.
    pub fn json<'a, T: Deserialize<'a>>(&'a self, column: usize) -> StoreResult<T> {
        serde_json::from_str(self.get(column)?).map_err(|_| unreadable::<T>(column))
    }
}

fn unreadable<T>(column: usize) -> StoreError {
    let wanted = std::any::type_name::<T>();
    StoreError::Database(format!("column {column} of a stored row can't be read as {wanted}"))
}
