//! Flight state in a project's `.autopilot/` folder.

mod clearance;
mod folder;
pub mod markdown;
pub mod values;

pub use clearance::Clearance;
pub use folder::{Lock, Staged, StateDir};
