//! The Control Tower.

pub mod database;
