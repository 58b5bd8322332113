//! Flight plans on disk.
