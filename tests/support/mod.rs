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

pub(crate) use clients::repository;
pub(crate) use sandbox::{Outcome, Sandbox, free_port, wait_for};
pub(crate) use terminal::Terminal;

/// The binary under test.
pub(crate) fn binary() -> &'static str {
    env!("CARGO_BIN_EXE_autopilot")
}

/// Asserts that a generated file of the repository is `current`. With `UPDATE_DOCS` set, it is made so.
#[track_caller]
pub(crate) fn assert_generated(file: &str, current: &str) {
    let path = repository().join(file);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, current).expect("the file is written");
    }
    let is_current = std::fs::read_to_string(path).is_ok_and(|kept| kept == current);
    assert!(is_current, "{file} is stale: run this test with UPDATE_DOCS=1");
}
