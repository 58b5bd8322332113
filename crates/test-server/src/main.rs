//! A small stdio MCP server for trying the bridge.

fn main() {}
