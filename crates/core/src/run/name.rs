//! The names of runs, tickets and artifacts.

use std::fmt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Invalid;
use crate::text::excerpt;

/// The name of one file or folder. Joined to a path, it stays directly inside it, on any system.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String", description = "")]
pub struct Segment(String);

impl Segment {
    /// The longest name, in bytes.
    pub const MAX_BYTES: usize = 255;

    /// Checks `name`. `what` starts the error, as in "projectSlug".
    pub fn new(what: &str, name: &str) -> Result<Self, Invalid> {
        let unfit =
            |c: char| c.is_control() || matches!(c, '/' | '\\') || (cfg!(windows) && c == ':');
        // Listings skip names that start with a dot, and that rule covers `..` too.
        if name.trim().is_empty()
            || name.starts_with('.')
            || name.contains(unfit)
            || name.len() > Self::MAX_BYTES
        {
            return Err(Invalid(format!(
                "{what} `{}` must be a plain name of 1 to {} bytes, with no `/` or `\\` and no `.` at its start",
                excerpt(name),
                Self::MAX_BYTES
            )));
        }
        Ok(Self(name.to_owned()))
    }

    /// A ticket's id without its leading `#`, or a new one for a run that starts at `now`.
    pub fn ticket(given: Option<&str>, now: Timestamp) -> Result<Self, Invalid> {
        let Some(given) = given else {
            let [a, b, ..] = uuid::Uuid::new_v4().into_bytes();
            return Ok(Self(format!("{}-{a:02x}{b:02x}", now.strftime("%Y%m%d"))));
        };
        Self::new("ticketId", given.trim().trim_start_matches('#'))
    }

    /// The id of a run that starts at `now`. From the second `attempt` on, it holds that number.
    pub(super) fn run_id(now: Timestamp, attempt: u32, tracked: bool) -> Self {
        let number = if attempt > 1 { format!("-{attempt}") } else { String::new() };
        let suffix = if tracked { "" } else { "-orchestrated" };
        Self(format!("{}{number}{suffix}", file_timestamp(now)))
    }

    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Segment {
    type Error = Invalid;

    fn try_from(name: String) -> Result<Self, Invalid> {
        Self::new("the name", &name)
    }
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A run's place under any base folder.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunName {
    /// The project.
    pub project_slug: Segment,
    /// The ticket.
    pub ticket_id: Segment,
    /// The run.
    pub run_id: Segment,
}

impl RunName {
    /// The base folder, unless the caller or the preferences name another.
    pub const DEFAULT_BASE: &str = "~/.ai";

    /// The run's folder under `base`.
    pub fn folder(&self, base: &Path) -> PathBuf {
        base.join(self.to_string())
    }

    /// Reads the name from the end of a run folder's path, which may be another system's.
    pub fn of_folder(folder: &str) -> Result<Self, Invalid> {
        let parts: Vec<_> = folder.rsplit(['/', '\\']).filter(|part| !part.is_empty()).collect();
        let [run, ticket, "tickets", slug, "projects", ..] = parts[..] else {
            return Err(Invalid(format!(
                "`{}` is not a run's folder: give the runDir that init_run returned",
                crate::text::shorten(folder, 300)
            )));
        };
        Ok(Self {
            project_slug: Segment::new("projectSlug", slug)?,
            ticket_id: Segment::new("ticketId", ticket)?,
            run_id: Segment::new("runId", run)?,
        })
    }
}

/// The path below the base folder.
impl fmt::Display for RunName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "projects/{}/tickets/{}/{}", self.project_slug, self.ticket_id, self.run_id)
    }
}

/// `time` as runs record it: UTC, with milliseconds.
pub fn timestamp(time: Timestamp) -> String {
    format!("{time:.3}")
}

/// `time` as it starts the names of runs and files: `YYYYMMDD-HHMMSSZ`.
pub fn file_timestamp(time: Timestamp) -> String {
    time.strftime("%Y%m%d-%H%M%SZ").to_string()
}

/// Sorts artifacts by the number or time that their names start with, so that `100` follows `99`.
pub fn artifact_order(filename: &str) -> (u128, &str) {
    let prefix = filename.split('_').next().unwrap_or_default();
    let digits: String = prefix.chars().filter(char::is_ascii_digit).collect();
    (digits.parse().unwrap_or(0), filename)
}

/// The ticket that a branch names: a key such as `abc-12` anywhere, else digits at the start, after `prefix`.
pub fn ticket_in_branch(branch: &str, prefix: Option<&str>) -> Option<String> {
    let digits = |text: &str| text.chars().take_while(char::is_ascii_digit).collect::<String>();
    let keyed = branch.match_indices('-').find_map(|(at, _)| {
        let (before, after) = (branch.get(..at)?, branch.get(at + 1..)?);
        let key = before.rsplit(|c: char| !c.is_ascii_alphabetic()).next()?;
        let number = digits(after);
        (key.len() >= 2 && !number.is_empty())
            .then(|| format!("{}-{number}", key.to_ascii_uppercase()))
    });
    keyed.or_else(|| {
        let number = Some(digits(branch)).filter(|number| !number.is_empty())?;
        Some(format!("{}{number}", prefix.filter(|&prefix| prefix != "#").unwrap_or_default()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_may_name_its_ticket() {
        assert_eq!(ticket_in_branch("feat/web-12-search", None).unwrap(), "WEB-12");
        assert_eq!(ticket_in_branch("41-search", Some("#")).unwrap(), "41");
        assert_eq!(ticket_in_branch("41/search", Some("WEB-")).unwrap(), "WEB-41");
        assert_eq!(ticket_in_branch("a-1/main", None), None);
    }

    #[test]
    fn a_name_is_read_from_any_systems_path() {
        let name = RunName::of_folder(r"C:\ai\projects\notes\tickets\41\20260402-081530Z\");
        assert_eq!(name.unwrap().to_string(), "projects/notes/tickets/41/20260402-081530Z");
        assert!(RunName::of_folder("/ai/projects/notes/tickets/../x").is_err());
    }
}
