//! `init` and `doctor`.

mod init;
