//! Decides whether an orchestrated run may go on untracked.
//!
//! [`Preferences::load`] reads the user's and the project's `preferences.yaml`, and [`decide`] is the guard.
//!
//! ```
//! use autopilot_policy::{Answer, McpPolicy, Probe, Verdict, decide};
//!
//! assert_eq!(decide(McpPolicy::Prompt, Probe::Unavailable, Answer::NotAsked), Verdict::Ask);
//! ```
//!
//! **Invariant:** the guard reads no file, socket or clock. Callers pass in the facts, so a command and a
//! tool reach the same verdict.
//!
//! **Invariant:** a preference that can't be read is an error, never a reason to try the next source.

mod guard;
mod preferences;

pub use guard::{Abort, Answer, McpPolicy, Probe, QUESTION, Verdict, decide};
pub use preferences::{Overrides, PolicySource, Preferences, PreferencesError, resolve_path};
