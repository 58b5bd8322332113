//! The official MCP clients.
