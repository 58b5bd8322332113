//! The laptop's end of the bridge, and the rig that the tower's end is tested with too.

pub(crate) mod caller;
pub(crate) mod laptop;
pub(crate) mod rig;
pub(crate) mod stand_in;

mod calls;
