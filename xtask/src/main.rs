//! Tests, builds and benchmarks the workspace.

fn main() {}
