//! Both ends of Autopilot's MCP tool contract.
//!
//! [`tools`] serves any [`Store`](autopilot_core::Store) as tools, [`TowerStore`] is a `Store` that
//! calls them, and [`protocol`] speaks MCP for any server that offers tools.
//!
//! **Invariant:** each tool is written once. `autopilot mcp` and the tower differ only in their
//! [`Caller`](tools::Caller).
//!
//! **Invariant:** the HTTP front keeps nothing between requests, so any replica can answer any of them.
//!
//! **Invariant:** a token goes only to the origin that it was given for, and no error's text holds one.

mod client;
mod contract;
mod network;
pub mod protocol;
pub mod tools;

pub use client::{TowerOptions, TowerStore, check_token};
pub use contract::Identity;
pub use network::{HttpClientError, describe_error, http_client};
