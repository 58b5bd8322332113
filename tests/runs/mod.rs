//! Guarded runs.
