//! SQLite: [`Inline`] for a command that lives for a moment, and [`Shared`] for a tower.

mod inline;
mod open;
mod run;
mod shared;

pub use inline::Inline;
pub use open::{Table, tables};
pub use shared::Shared;
