//! Everything that Autopilot keeps on disk.
//!
//! **Invariant:** a write that returns `Ok` has been synced. Appends are locked, and rewrites are atomic.
//!
//! **Invariant:** nothing here needs an async runtime.

mod durable;
pub mod files;
pub mod ledger;
pub mod outbox;
pub mod plan;
pub mod runs;
pub mod sql;
pub mod transcripts;
pub mod zone;
