//! What the tests stand on.

pub(crate) mod clients;
pub(crate) mod postgres;
pub(crate) mod redis;
mod sandbox;
pub(crate) mod tower;

pub(crate) use sandbox::{Outcome, Sandbox, free_port, wait_for};
