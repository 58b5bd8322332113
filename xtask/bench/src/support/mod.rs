//! The sandbox and servers that the end-to-end tests use. The files are links, which `cargo package` follows.

#![allow(dead_code, reason = "the tests use the rest")]

mod postgres;
mod redis;
mod sandbox;
mod tower;

pub(crate) use postgres::Postgres;
pub(crate) use redis::Redis;
pub(crate) use sandbox::{Outcome, Sandbox, free_port, wait_for};
pub(crate) use tower::Tower;

/// The binary under test.
fn binary() -> String {
    std::env::var("AUTOPILOT_BINARY").expect("`cargo xtask bench` names the binary")
}
