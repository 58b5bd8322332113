//! Outages and `sync`.
