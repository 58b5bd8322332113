//! The relay's wire types and the laptop's end of the bridge.

pub mod wire;
