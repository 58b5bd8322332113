//! The docs, the help and the builds.

mod builds;
mod help;
mod pages;
