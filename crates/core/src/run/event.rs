//! The fifteen kinds of event, and what makes one valid.

#![expect(missing_docs, reason = "the variants and fields are the log format's own words")]

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

use super::Segment;
use super::fields::Fields;
use super::fold::misfits;
use crate::text::{MAX_MESSAGE_BYTES, check_size};
use crate::{Invalid, State};

/// Declares an enum whose variants are written in snake case everywhere.
macro_rules! words {
    ($($(#[$doc:meta])* $visibility:vis $name:ident { $($variant:ident),+ })+) => {$(
        $(#[$doc])*
        #[derive(
            Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
            strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames,
        )]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        #[schemars(inline, description = "")]
        $visibility enum $name { $($variant),+ }
    )+};
}

words! {
    /// Where a run stands.
    pub RunStatus { InProgress, Completed, Failed, NeedsManualReview }
    /// How a run may be ended.
    pub Outcome { Completed, Failed, NeedsManualReview }
    /// A stage of a run.
    pub Phase { Architecture, Planning, Implementation, Review, Simplifier, Holistic }
    /// Where a phase stands.
    pub PhaseStatus { Completed, Skipped, Failed, InProgress, Approved, NeedsManualReview }
    /// How a reviewer's work ended.
    pub ReviewerStatus { Completed, Skipped, Failed }
    /// How serious a review's findings are, least first.
    pub Criticality { None, Low, Medium, High }
    /// Why a run waits for a person.
    pub WaitReason { PermissionPrompt, ElicitationDialog, IdlePrompt }
    Kind {
        RunStarted, RunCompleted, RunFailed, PhaseDecision, PhaseStarted, PhaseCompleted,
        ReviewerDispatched, ReviewerCompleted, CoderFixStarted, CoderFixCompleted,
        ReReviewDispatched, ReReviewCompleted, ArtifactWritten, WaitingForInput, InputReceived
    }
}

/// The number of a review round, from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(inline, with = "u8", description = "")]
pub struct Iteration(u8);

impl Iteration {
    /// The highest number. The state lists every round up to the highest that was named.
    pub const MAX: u8 = 100;

    pub(super) fn index(self) -> usize {
        usize::from(self.0 - 1)
    }
}

impl TryFrom<f64> for Iteration {
    type Error = Invalid;

    fn try_from(number: f64) -> Result<Self, Invalid> {
        (1..=Self::MAX).find(|&whole| f64::from(whole) == number).map(Self).ok_or_else(|| {
            Invalid(format!("an iteration is a whole number from 1 to {}", Self::MAX))
        })
    }
}

/// What one step used.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_uses: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<Number>,
}

impl Usage {
    fn take(fields: &mut Fields<'_>) -> Self {
        let [tokens, tool_uses, duration_ms] = ["tokens", "toolUses", "durationMs"].map(|name| {
            let number: Number = fields.optional(name)?;
            if number.as_f64().is_some_and(|number| number < 0.0) {
                fields.faults.push(format!("{name}: must not be negative"));
            }
            Some(number)
        });
        Self { tokens, tool_uses, duration_ms }
    }
}

/// A file in the run's folder, and who wrote it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    /// The name of a file in the run's folder, such as 04_coder_change-summary.md
    pub filename: Segment,
    pub role: String,
    pub role_type: String,
    pub agent: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub phase: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub iteration: Option<Iteration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Artifact {
    /// The role and the type in a name of the form `<NN>_<role>_<type>.md`.
    pub fn role_and_kind(filename: &Segment) -> Option<(&str, &str)> {
        let (stem, _extension) = filename.as_str().rsplit_once('.')?;
        stem.split_once('_')?.1.split_once('_')
    }

    /// The `roleType` that `role` has by convention.
    pub fn usual_role_type(role: &str) -> &str {
        match role {
            "architect" => "analyst",
            "coder" => "author",
            _ if role.ends_with("reviewer") => "reviewer",
            _ => role,
        }
    }
}

/// Something that happened in a run.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    RunStarted,
    RunCompleted {
        status: RunStatus,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    RunFailed {
        status: RunStatus,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    PhaseDecision {
        phase: String,
        run: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    PhaseStarted {
        phase: Phase,
    },
    PhaseCompleted {
        phase: Phase,
        status: PhaseStatus,
        #[serde(skip_serializing_if = "Option::is_none")]
        data: Option<Map<String, Value>>,
        #[serde(flatten)]
        usage: Usage,
    },
    ReviewerDispatched {
        reviewer: String,
    },
    ReviewerCompleted {
        reviewer: String,
        status: ReviewerStatus,
        criticality: Criticality,
        #[serde(flatten)]
        usage: Usage,
    },
    CoderFixStarted {
        iteration: Iteration,
    },
    CoderFixCompleted {
        iteration: Iteration,
        #[serde(flatten)]
        usage: Usage,
    },
    ReReviewDispatched {
        reviewers: Vec<String>,
    },
    ReReviewCompleted {
        criticalities: BTreeMap<String, Criticality>,
        #[serde(flatten)]
        usage: Usage,
    },
    ArtifactWritten(Artifact),
    WaitingForInput {
        reason: WaitReason,
    },
    InputReceived,
}

impl Event {
    /// Reads an event that a caller emits. The second value warns of anything that won't show in the state.
    pub fn emitted(json: &str) -> Result<(Self, Option<String>), Invalid> {
        let failed = |faults: &str| Invalid(format!("Event validation failed: {faults}"));
        check_size("an event", json, MAX_MESSAGE_BYTES).map_err(|error| failed(&error.0))?;
        let mut fields = Fields::parse(json).map_err(|error| failed(&format!("event: {error}")))?;
        fields.ignore("t");
        fields.ignore("seq");
        let event = Self::take(&mut fields);
        let unknown = if event.is_some() { fields.unknown() } else { Vec::new() };
        let Some(event) = event.filter(|_| fields.faults.is_empty()) else {
            return Err(failed(&fields.faults.join("; ")));
        };
        let mut warnings = Vec::new();
        if !unknown.is_empty() {
            warnings.push(format!(
                "this event has no such field, so it was dropped: {}",
                unknown.join(", ")
            ));
        }
        match &event {
            Self::RunStarted => return Err(failed("event: only init_run starts a run")),
            Self::RunCompleted { .. } | Self::RunFailed { .. } => {
                return Err(failed(
                    "event: end a run with complete_run (`autopilot run complete`)",
                ));
            }
            Self::PhaseCompleted { phase, data: Some(data), .. } => {
                State::try_from(data.clone()).map_err(|error| failed(&format!("data: {error}")))?;
                warnings.extend(misfits(*phase, data).map(|(key, wanted)| {
                    format!("data.{key} is in the log but not in the state, which needs {wanted}")
                }));
            }
            _ => {}
        }
        Ok((event, Some(warnings.join("; ")).filter(|warning| !warning.is_empty())))
    }

    /// The event that ends a run.
    pub fn end(outcome: Outcome, reason: Option<String>) -> Self {
        match outcome {
            Outcome::Completed => Self::RunCompleted { status: RunStatus::Completed, reason },
            Outcome::Failed => Self::RunFailed { status: RunStatus::Failed, reason },
            Outcome::NeedsManualReview => {
                Self::RunCompleted { status: RunStatus::NeedsManualReview, reason }
            }
        }
    }

    /// The status that this event ends its run with.
    pub fn ending(&self) -> Option<RunStatus> {
        match self {
            Self::RunCompleted { status, .. } | Self::RunFailed { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Decides on this event for a run that has ended as `status`. Only a retry of that ending is let
    /// through, and it must not be written again.
    pub fn check_after_end(&self, status: RunStatus) -> Result<(), Invalid> {
        if self.ending() == Some(status) {
            return Ok(());
        }
        Err(Invalid(format!(
            "this run has already ended as `{status}` and can't change: start a new run for further work"
        )))
    }

    /// Takes the event's own fields. Each is taken before any is unwrapped, so that all faults are noted.
    pub(super) fn take(f: &mut Fields<'_>) -> Option<Self> {
        Some(match f.required("event")? {
            Kind::RunStarted => Self::RunStarted,
            Kind::RunCompleted => {
                Self::RunCompleted { reason: f.optional("reason"), status: f.required("status")? }
            }
            Kind::RunFailed => {
                Self::RunFailed { reason: f.optional("reason"), status: f.required("status")? }
            }
            Kind::PhaseDecision => {
                let (phase, run) = (f.required("phase"), f.required("run"));
                Self::PhaseDecision { reason: f.optional("reason"), phase: phase?, run: run? }
            }
            Kind::PhaseStarted => Self::PhaseStarted { phase: f.required("phase")? },
            Kind::PhaseCompleted => {
                let (phase, status) = (f.required("phase"), f.required("status"));
                let (data, usage) = (f.optional("data"), Usage::take(f));
                Self::PhaseCompleted { phase: phase?, status: status?, data, usage }
            }
            Kind::ReviewerDispatched => {
                Self::ReviewerDispatched { reviewer: f.required("reviewer")? }
            }
            Kind::ReviewerCompleted => {
                let (reviewer, status) = (f.required("reviewer"), f.required("status"));
                let (criticality, usage) = (f.required("criticality"), Usage::take(f));
                Self::ReviewerCompleted {
                    reviewer: reviewer?,
                    status: status?,
                    criticality: criticality?,
                    usage,
                }
            }
            Kind::CoderFixStarted => Self::CoderFixStarted { iteration: f.required("iteration")? },
            Kind::CoderFixCompleted => {
                let iteration = f.required("iteration");
                Self::CoderFixCompleted { usage: Usage::take(f), iteration: iteration? }
            }
            Kind::ReReviewDispatched => {
                Self::ReReviewDispatched { reviewers: f.required("reviewers")? }
            }
            Kind::ReReviewCompleted => {
                let criticalities = f.required("criticalities");
                Self::ReReviewCompleted { usage: Usage::take(f), criticalities: criticalities? }
            }
            Kind::ArtifactWritten => {
                let filename = f.required("filename");
                let [role, role_type, agent, kind, phase] =
                    ["role", "roleType", "agent", "type", "phase"].map(|name| f.required(name));
                Self::ArtifactWritten(Artifact {
                    iteration: f.optional("iteration"),
                    note: f.optional("note"),
                    filename: filename?,
                    role: role?,
                    role_type: role_type?,
                    agent: agent?,
                    kind: kind?,
                    phase: phase?,
                })
            }
            Kind::WaitingForInput => Self::WaitingForInput { reason: f.required("reason")? },
            Kind::InputReceived => Self::InputReceived,
        })
    }
}
