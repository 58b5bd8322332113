//! The laptop's end of the bridge, and the rig that the tower's end is tested with too.

pub(crate) mod caller;
pub(crate) mod laptop;
pub(crate) mod rig;
pub(crate) mod stand_in;

mod calls;
mod config;
mod link;
mod network;
mod outages;
mod real_peers;
mod servers;
mod stand_in_tower;
