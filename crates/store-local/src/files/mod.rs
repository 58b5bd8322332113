//! Flight state in a project's `.autopilot/` folder. Start at [`LocalStore`].
//!
//! **Invariant:** the files alone are enough to save and resume. The ledger adds history.
//!
//! **Invariant:** text that we don't understand is never dropped.

mod checkpoint;
mod clearance;
mod folder;
pub(crate) mod front_matter;
mod log;
mod mark;
pub(crate) mod markdown;
mod store;
pub(crate) mod values;

pub use clearance::description;
pub use folder::StateDir;
use folder::{Lock, Staged};
pub use store::{LocalStore, Site};
