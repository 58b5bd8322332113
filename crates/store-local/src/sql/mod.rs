//! The store on SQL, for SQLite and PostgreSQL alike.
