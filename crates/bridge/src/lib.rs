//! The relay's wire types and the laptop's end of the bridge.

pub mod api;
pub mod wire;
