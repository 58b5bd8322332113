//! What the tests stand on.

pub(crate) mod authority;
pub(crate) mod clients;
pub(crate) mod postgres;
pub(crate) mod proxy;
pub(crate) mod records;
pub(crate) mod redis;
mod sandbox;
pub(crate) mod store;
mod terminal;
pub(crate) mod tower;

pub(crate) use sandbox::{Outcome, Sandbox, free_port, wait_for};
pub(crate) use terminal::Terminal;

/// The binary under test.
pub(crate) fn binary() -> &'static str {
    env!("CARGO_BIN_EXE_autopilot")
}
