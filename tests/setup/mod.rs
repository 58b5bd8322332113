//! `init` and `doctor`.

mod doctor;
mod init;
