//! Flight state in a project's `.autopilot/` folder.
