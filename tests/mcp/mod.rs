//! The MCP tools and the tower client.
