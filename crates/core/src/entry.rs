//! The log: progress and activity.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::{MAX_MESSAGE_BYTES, MAX_NAME_BYTES, check_size, excerpt};
use crate::{Invalid, Stamp};

/// How far a task has come.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(inline, description = "")]
#[expect(
    missing_docs,
    reason = "the names say it, and doc comments would swell the tools' schemas"
)]
pub enum Status {
    Pending,
    InProgress,
    Completed,
    Failed,
    Skipped,
}

/// Reads a status in any letter case, with `-` or a space for `_`.
impl FromStr for Status {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let fold =
            |byte: u8| if matches!(byte, b'-' | b' ') { b'_' } else { byte.to_ascii_lowercase() };
        let word = text.trim().bytes().map(fold);
        let is_named = |status: &Self| <&str>::from(status).bytes().eq(word.clone());
        <Self as strum::VariantArray>::VARIANTS.iter().copied().find(is_named).ok_or_else(|| {
            Invalid(format!(
                "`{}` is not a status: use pending, in_progress, completed, failed or skipped",
                excerpt(text)
            ))
        })
    }
}

/// What an entry tells, beside its message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum EntryKind {
    /// A task's status changed.
    Progress {
        /// The task's phase.
        phase: String,
        /// The task.
        task: String,
        /// Its new status.
        status: Status,
    },
    /// Something happened.
    Activity,
}

/// One entry in a project's log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// Its identity.
    #[serde(flatten)]
    pub stamp: Stamp,
    /// Progress or activity.
    #[serde(flatten)]
    pub kind: EntryKind,
    /// What happened.
    pub message: String,
}

impl Entry {
    pub(crate) fn check(&self) -> Result<(), Invalid> {
        match &self.kind {
            EntryKind::Progress { phase, task, .. } => {
                check_size("a phase", phase, MAX_NAME_BYTES)?;
                check_size("a task", task, MAX_NAME_BYTES)?;
            }
            EntryKind::Activity if self.message.trim().is_empty() => {
                return Err(Invalid("an activity needs a message that says what happened".into()));
            }
            EntryKind::Activity => {}
        }
        check_size("a message", &self.message, MAX_MESSAGE_BYTES)
    }
}
