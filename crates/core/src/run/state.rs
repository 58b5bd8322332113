//! A run's state, as `get_run_state` gives it. A field that is not set is left out, never null.

#![expect(missing_docs, reason = "the fields are the state format's own words")]

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Artifact, Criticality, Damage, Phase, RunContext, RunStatus, Segment, Usage, WaitReason,
    artifact_order,
};

/// Declares a struct whose fields in the second group are optional. Keys of older runs that have no
/// field are kept in `details`.
macro_rules! shape {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty),* }
        optional { $($(#[$optional_doc:meta])* $optional:ident: $inner:ty),* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub struct $name {
            $($(#[$meta])* pub $field: $type,)*
            $(
                $(#[$optional_doc])*
                #[serde(default, skip_serializing_if = "Option::is_none")]
                pub $optional: Option<$inner>,
            )*
            /// All other keys.
            #[serde(flatten)]
            pub details: Map<String, Value>,
        }
    };
}

shape! {
    /// Where a run stands. Its `details` are the typed keys of its config.
    RunState {
        #[serde(flatten)]
        context: RunContext,
        status: RunStatus,
        /// By [`Phase::key`].
        #[serde(default)]
        phases: BTreeMap<String, PhaseState>,
        #[serde(default)]
        phase_decisions: BTreeMap<String, Decision>,
        #[serde(default)]
        artifacts: Vec<ArtifactEntry>
    }
    optional {
        completed_at: String,
        reason: String,
        waiting_for_input: WaitReason,
        /// False while the run's record waits in the outbox, and else absent.
        tracked: bool,
        /// How many lines of the log could not be read.
        damaged_lines: usize,
        /// The first of those lines.
        damage: Vec<Damage>
    }
}

shape! {
    /// One phase. Statuses are text, since older runs hold any.
    #[derive(Default)]
    PhaseState {}
    optional {
        status: String,
        started_at: String,
        completed_at: String,
        usage: Usage,
        reviewers: BTreeMap<String, ReviewerState>,
        iterations: Vec<ReviewRound>,
        selective_re_review: ReReview
    }
}

shape! {
    #[derive(Default)]
    ReviewerState {}
    optional {
        ran: bool,
        status: String,
        criticality: Criticality,
        re_review_criticality: Criticality,
        usage: Usage
    }
}

shape! {
    /// One round of reviews, and the fix that followed.
    #[derive(Default)]
    ReviewRound {
        #[serde(default)]
        reviewers: Vec<String>
    }
    optional {
        dispatched_at: String,
        reviews_completed_at: String,
        coder_fix_started_at: String,
        coder_fix_completed_at: String,
        usage: Usage,
        re_review_usage: Usage
    }
}

shape! {
    /// Whether a phase was to run.
    Decision { run: bool }
    optional { reason: String }
}

/// The latest round of re-reviews.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReReview {
    pub ran: bool,
    pub reviewers_dispatched: Vec<String>,
    pub additional_fix_cycle_ran: bool,
}

/// A registered artifact.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ArtifactEntry {
    #[serde(flatten)]
    pub artifact: Artifact,
    pub created_at: String,
}

impl Phase {
    /// Every phase, in the order in which a run takes them.
    pub const ALL: [Self; 6] = [
        Self::Architecture,
        Self::Planning,
        Self::Implementation,
        Self::Review,
        Self::Simplifier,
        Self::Holistic,
    ];

    /// The phase's key in [`RunState::phases`].
    pub fn key(self) -> &'static str {
        match self {
            Self::Review => "parallelReview",
            Self::Simplifier => "codeSimplifier",
            Self::Holistic => "holisticReview",
            plain => plain.into(),
        }
    }
}

impl RunState {
    /// The phases, in the order in which a run takes them.
    pub fn phases_in_order(&self) -> Vec<(&str, &PhaseState)> {
        let mut phases: Vec<_> =
            self.phases.iter().map(|(key, phase)| (key.as_str(), phase)).collect();
        let place = |key: &str| {
            Phase::ALL.iter().position(|&phase| key == phase.key() || key == <&str>::from(phase))
        };
        phases.sort_by_key(|(key, _)| place(key).unwrap_or(usize::MAX));
        phases
    }

    /// The newest change summary among `files`, the names in the run's folder: the one registered last,
    /// unless a later `*_coder_change-summary.md` was never registered.
    pub fn change_summary<'a>(state: Option<&Self>, files: &'a [String]) -> Option<&'a str> {
        let summaries = state.into_iter().flat_map(|state| &state.artifacts);
        let registered: Vec<&Segment> = summaries
            .filter(|entry| entry.artifact.kind == "change-summary")
            .map(|entry| &entry.artifact.filename)
            .collect();
        let present = |name: &&Segment| files.iter().find(|file| *file == name.as_str());
        let unregistered = files.iter().filter(|file| {
            file.ends_with("_coder_change-summary.md")
                && registered.iter().all(|name| name.as_str() != *file)
        });
        let candidates = unregistered.chain(registered.iter().rev().find_map(present));
        candidates.map(String::as_str).max_by_key(|file| artifact_order(file))
    }
}
