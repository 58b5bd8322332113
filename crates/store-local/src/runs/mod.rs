//! Run folders, and keeping a run's record wherever it belongs. Start at [`Tracker`].
//!
//! **Invariant:** a tracked run's event is in its folder before a tower hears of it, and nothing that
//! the tower does can then fail the call.
//!
//! **Invariant:** adding an event reads only the index and the end of the log.
//!
//! **Invariant:** the log is only ever appended to, and an index appears only once its log is whole.

mod folder;
mod listing;
mod log_file;
mod sync;
mod tracker;

pub use folder::RunFolder;
pub use listing::{FoundRun, find_runs};
pub use tracker::{Noted, Started, Tracker};
