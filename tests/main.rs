//! End-to-end tests, through the built binary.

mod bridge;
mod contract;
mod dashboard;
mod detect;
mod formats;
mod hook;
mod manual;
mod mcp;
mod outbox;
mod relay;
mod runs;
mod setup;
mod state;
mod storage;
mod support;
mod takeoff;
mod tower;
mod usage;
