//! The databases under strain: crashes, outages, newer schemas, backups.

mod backup;
mod crashes;
mod disk;
mod ledger;
mod load;
mod overview;
mod schema;
mod tls;
