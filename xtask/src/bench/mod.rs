//! The benchmark and its inputs.

pub(crate) mod transcripts;
