//! Captured usage.
