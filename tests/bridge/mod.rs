//! The laptop's end of the bridge.
