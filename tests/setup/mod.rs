//! `init` and `doctor`.

mod init;
mod doctor;
