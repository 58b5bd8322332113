//! Flight state in a project's `.autopilot/` folder. Start at [`LocalStore`].
//!
//! **Invariant:** the files alone are enough to save and resume. The ledger adds history.
//!
//! **Invariant:** text that we don't understand is never dropped.

mod checkpoint;
mod clearance;
mod folder;
mod log;
mod mark;
pub mod markdown;
mod store;
pub mod values;

pub use clearance::Clearance;
pub(crate) use folder::sync_parent;
pub use folder::{Lock, Staged, StateDir};
pub use store::{LocalStore, Site};
