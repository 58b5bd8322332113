//! The tower's end of the bridge.
