//! Flight state, guarded runs and an MCP bridge for people who run coding agents.

fn main() {}
