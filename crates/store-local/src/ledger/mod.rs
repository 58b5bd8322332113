//! The user's own SQLite file.
