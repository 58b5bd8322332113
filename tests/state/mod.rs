//! Flight state.
