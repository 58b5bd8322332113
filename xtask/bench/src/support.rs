//! The sandbox and servers that the end-to-end tests use.

#![allow(dead_code, reason = "the tests use the rest")]

#[path = "../../../tests/support/postgres.rs"]
mod postgres;
#[path = "../../../tests/support/redis.rs"]
mod redis;
#[path = "../../../tests/support/sandbox.rs"]
mod sandbox;
#[path = "../../../tests/support/tower.rs"]
mod tower;

pub(crate) use postgres::Postgres;
pub(crate) use redis::Redis;
pub(crate) use sandbox::{Outcome, Sandbox, free_port, wait_for};
pub(crate) use tower::Tower;

/// The binary under test.
fn binary() -> String {
    std::env::var("AUTOPILOT_BINARY").expect("`cargo xtask bench` names the binary")
}
