//! The relay's [`wire`] types, and the laptop's end: [`Bridge`] runs the servers of a [`Config`]
//! and relays their tools to a tower.
//!
//! A call goes from `link` to `laptop`, which checks it, to its server's task in `servers`. Its
//! result waits in `calls` until the link has delivered it.
//!
//! **Invariant:** a call runs at most once, and its result is kept until the tower has it.
//!
//! **Invariant:** only the config starts a program or grants a tool. Nothing from the tower does.
//!
//! **Invariant:** a server's variables and output never go to the tower, nor the token to a server.

pub mod api;
mod calls;
mod config;
mod error;
mod files;
mod laptop;
mod link;
mod run;
mod servers;
mod status;
mod vigil;
pub mod wire;

pub use config::{Candidate, Config, EnvValue, Limits, ServerConfig, read_candidates, user_name};
pub use error::BridgeError;
pub use files::Paths;
pub use link::{Tower, Transport};
pub use run::Bridge;
pub use servers::Expand;
pub use status::{LinkStatus, ServerStatus, Status, Via};
