//! The Control Tower.
