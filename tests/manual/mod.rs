//! The docs and the help.
