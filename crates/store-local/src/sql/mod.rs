//! SQL that is written once for SQLite and PostgreSQL. Start at [`Db`] and [`sql!`](crate::sql!).
//!
//! **Invariant:** writes are serial. Each one sees all that was committed before it, and nothing
//! changes under it, on either database and across processes.
//!
//! **Invariant:** a column is a `BIGINT`, a `TEXT` or a `BYTEA`. Text comes back exactly as it went
//! in, and sorts by its bytes.

mod bulk;
mod db;
mod schema;
pub mod sqlite;
mod statement;
mod store;
mod value;

pub use db::{Db, Executor, Failure, Sink, Source};
pub use schema::{STATE_TABLES, Schema, TEAM_TABLES};
pub use statement::{Outcome, Row, Statement};
pub use store::{Overview, SqlStore, Stored};
pub use value::{FromValue, ToValue, Value};
