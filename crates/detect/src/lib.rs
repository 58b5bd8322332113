//! What the surroundings say: which project this is, and whether a Control Tower keeps its state.
//!
//! Read the [`Environment`], find the [`Workspace`], and let [`detect`] choose the back end.
//!
//! **Invariant:** nothing here opens a connection. Only [`setup`] changes an agent's config, and only in the project.
//!
//! **Invariant:** a config that may name a tower is never skipped. If it can't be read, that is an error.
//!
//! **Invariant:** a file that came with a repository starts no program and gets no secret until it is trusted.

mod agent_config;
mod choose;
mod entry;
mod environment;
mod error;
mod expand;
mod files;
mod git;
mod logins;
mod settings;
pub mod setup;
mod tower;
mod trust;
mod workspace;

pub use choose::{Detection, Flags, Step, detect};

pub use environment::{Environment, Homes};
pub use error::DetectError;
pub use files::{Access, replace_file};
pub use logins::{Login, Logins, check_transport, token_for};
pub use settings::{Settings, plugin_budget};
pub use tower::{BaseUrl, Source, Tower};
pub use trust::{Trusted, trust_project, trust_settings};
pub use workspace::Workspace;
