//! Records that wait for a tower.
