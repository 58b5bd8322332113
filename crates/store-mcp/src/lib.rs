//! Both ends of Autopilot's MCP tool contract.
