//! Versioned schemas.

/// The tables of flight state, which the ledger and a tower both have.
pub const STATE_TABLES: &str = include_str!("state.sql");

/// What a tower adds to them.
pub const TEAM_TABLES: &str = include_str!("team.sql");

/// What a kind of database holds, and how each version came from the one before.
#[derive(Debug)]
pub struct Schema {
    /// What messages call it, such as "a ledger".
    pub name: &'static str,
    /// Marks a SQLite file as this kind of database.
    pub application_id: i32,
    /// For each version from 1, the scripts that make it. A released one never changes.
    pub migrations: &'static [&'static [&'static str]],
}

impl Schema {
    /// The version that this build writes.
    pub fn version(&self) -> usize {
        self.migrations.len()
    }

    /// The script that brings a database up from version `found`, or why that can't be done.
    pub fn upgrade(&self, found: usize) -> Result<String, String> {
        let steps = self.migrations.get(found..).ok_or_else(|| {
            format!(
                "its schema is version {found}, and this Autopilot knows up to {}: upgrade Autopilot. Nothing was changed",
                self.version()
            )
        })?;
        Ok(steps.concat().join("\n"))
    }
}
