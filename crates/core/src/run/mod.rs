//! Orchestrated runs: their events, and the state that those fold into.
//!
//! A run is a [`RunIndex`], which says what it is, and a log of [`Event`]s. [`RunState::fold`] makes
//! one picture of the two, the same from a folder as from a tower's [`RunStore`].
//!
//! **Invariant:** what is accepted for writing can be read again, and shows in the state.
//!
//! **Invariant:** a name that becomes part of a path is a [`Segment`], so it can't leave its folder.

mod event;
mod fields;
mod fold;
mod index;
mod log;
mod name;
mod state;
mod store;

pub use event::{
    Artifact, Criticality, Event, Iteration, Outcome, Phase, PhaseStatus, ReviewerStatus,
    RunStatus, Usage, WaitReason,
};
pub use index::{AnyIndex, NewRun, RunConfig, RunContext, RunIndex, Tracking};
pub use log::{Damage, Line, Log, Logged, Seq, Writer};
pub use name::{RunName, Segment, artifact_order, file_timestamp, ticket_in_branch, timestamp};
pub use state::{
    ArtifactEntry, Decision, PhaseState, ReReview, ReviewRound, ReviewerState, RunState,
};
pub use store::{
    Pushed, RunHead, RunKey, RunPush, RunQuery, RunStore, RunSummary, StoredRun, Which,
};
