//! A real tower.
