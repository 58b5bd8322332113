//! The databases under strain: crashes, outages, newer schemas, backups.

mod backup;
mod crashes;
mod ledger;
mod load;
mod overview;
mod schema;
