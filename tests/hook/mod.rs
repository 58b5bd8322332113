//! Hooks and the status line.
