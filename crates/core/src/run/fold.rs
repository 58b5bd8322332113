//! Folds a run's events into its state.
//!
//! No valid event is refused here for coming early or twice. That is what lets a writer accept one
//! without reading the log, and still promise that it will show.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    ArtifactEntry, Criticality, Decision, Event, Log, Logged, Phase, PhaseState, PhaseStatus,
    ReReview, ReviewRound, ReviewerState, RunIndex, RunState, RunStatus, Segment, Usage,
};

impl RunState {
    /// The state of the run that `index` describes, after the log whose text this is.
    pub fn of_log(index: &RunIndex, text: &str) -> Self {
        let mut log = Log::new(text);
        let mut state = Self::fold(index, &mut log);
        // That is rare, and keeping every event for it would slow all other runs.
        if !log.in_order {
            state = Self::fold(index, Log::new(text).sorted());
        }
        if log.damaged_lines > 0 {
            (state.damaged_lines, state.damage) = (Some(log.damaged_lines), Some(log.damage));
        }
        state
    }

    /// The state of the run that `index` describes, after `events`.
    pub fn fold<'a>(index: &RunIndex, events: impl IntoIterator<Item = Logged<'a>>) -> Self {
        let mut fold = Fold {
            state: Self {
                context: index.context.clone(),
                status: RunStatus::InProgress,
                phases: BTreeMap::new(),
                phase_decisions: BTreeMap::new(),
                artifacts: Vec::new(),
                completed_at: None,
                reason: None,
                waiting_for_input: None,
                tracked: None,
                damaged_lines: None,
                damage: None,
                details: index.config.shown(),
            },
            phases: Default::default(),
            artifact_places: HashMap::new(),
            review: Review::default(),
        };
        for Logged { t, event, .. } in events {
            fold.apply(&t, event);
        }
        fold.finish()
    }
}

struct Fold {
    state: RunState,
    /// In the order of [`Phase::ALL`].
    phases: [Option<PhaseState>; 6],
    artifact_places: HashMap<Segment, usize>,
    review: Review,
}

/// What the six review events have said.
#[derive(Default)]
struct Review {
    reviewers: BTreeMap<String, ReviewerState>,
    rounds: Vec<ReviewRound>,
    in_first_round: HashSet<String>,
    re_review: Option<ReReview>,
    fix_ran: bool,
}

impl Review {
    fn round(&mut self, index: usize) -> &mut ReviewRound {
        if self.rounds.len() <= index {
            self.rounds.resize_with(index + 1, ReviewRound::default);
        }
        &mut self.rounds[index]
    }

    fn reviewer(&mut self, name: String) -> &mut ReviewerState {
        let ran = || ReviewerState { ran: Some(true), ..ReviewerState::default() };
        self.reviewers.entry(name).or_insert_with(ran)
    }

    fn join_first_round(&mut self, name: &str) -> &mut ReviewRound {
        if !self.in_first_round.contains(name) {
            self.in_first_round.insert(name.to_owned());
            self.round(0).reviewers.push(name.to_owned());
        }
        self.round(0)
    }

    fn fixing(&mut self, index: usize) -> &mut ReviewRound {
        self.fix_ran = true;
        if let Some(re_review) = self.re_review.as_mut().filter(|_| index > 0) {
            re_review.additional_fix_cycle_ran = true;
        }
        self.round(index)
    }

    /// Adds itself to the phase. What `phase_completed` gave stands; the rest is worked out.
    fn finish(self, phase: &mut PhaseState) {
        let latest = |one: &ReviewerState| one.re_review_criticality.or(one.criticality);
        if let Some(worst) = self.reviewers.values().filter_map(latest).max() {
            phase.details.entry("aggregatedCriticality").or_insert(<&str>::from(worst).into());
        }
        let used = self.rounds.iter().filter(|round| !round.reviewers.is_empty()).count();
        phase.details.entry("reviewRoundsUsed").or_insert(used.into());
        phase.details.insert("coderFixCycleRan".into(), self.fix_ran.into());
        phase.reviewers = Some(self.reviewers);
        phase.iterations = Some(self.rounds);
        phase.selective_re_review = self.re_review;
    }
}

impl Fold {
    fn phase(&mut self, phase: Phase) -> &mut PhaseState {
        self.phases[phase as usize].get_or_insert_default()
    }

    /// The review, which its first event starts if `phase_started` hasn't.
    fn review(&mut self, t: &str) -> &mut Review {
        if self.phases[Phase::Review as usize].is_none() {
            self.apply(t, Event::PhaseStarted { phase: Phase::Review });
        }
        &mut self.review
    }

    fn apply(&mut self, t: &str, event: Event) {
        match event {
            Event::RunStarted => {}
            Event::RunCompleted { status, reason } | Event::RunFailed { status, reason } => {
                self.state.status = status;
                self.state.reason = reason;
                set(&mut self.state.completed_at, t);
            }
            Event::WaitingForInput { reason } => self.state.waiting_for_input = Some(reason),
            Event::InputReceived => self.state.waiting_for_input = None,
            Event::PhaseDecision { phase, run, reason } => {
                let decision = Decision { run, reason, details: Map::new() };
                self.state.phase_decisions.insert(phase, decision);
            }
            Event::ArtifactWritten(artifact) => {
                let artifacts = &mut self.state.artifacts;
                let place = self.artifact_places.entry(artifact.filename.clone());
                let place = *place.or_insert(artifacts.len());
                let entry = ArtifactEntry { artifact, created_at: t.to_owned() };
                match artifacts.get_mut(place) {
                    Some(earlier) => *earlier = entry,
                    None => artifacts.push(entry),
                }
            }
            Event::PhaseStarted { phase } => {
                let entry = self.phase(phase);
                set(&mut entry.status, PhaseStatus::InProgress.into());
                entry.started_at.get_or_insert_with(|| t.to_owned());
                entry.completed_at = None;
                if phase == Phase::Review {
                    // The review goes on, so its totals are worked out again.
                    entry.details.clear();
                }
            }
            Event::PhaseCompleted { phase, status, data, usage } => {
                let entry = self.phase(phase);
                set(&mut entry.status, status.into());
                set(&mut entry.completed_at, t);
                set_usage(&mut entry.usage, usage);
                let fits = |(key, value): &(String, Value)| {
                    wanted(phase, key, value).is_some_and(|(_, fits)| fits)
                };
                entry.details.extend(data.into_iter().flatten().filter(fits));
            }
            Event::ReviewerDispatched { reviewer } => {
                let review = self.review(t);
                let round = review.join_first_round(&reviewer);
                round.dispatched_at.get_or_insert_with(|| t.to_owned());
                review.reviewers.remove(&reviewer);
                review.reviewer(reviewer);
            }
            Event::ReviewerCompleted { reviewer, status, criticality, usage } => {
                let review = self.review(t);
                set(&mut review.join_first_round(&reviewer).reviews_completed_at, t);
                let reviewer = review.reviewer(reviewer);
                set(&mut reviewer.status, status.into());
                reviewer.criticality = Some(criticality);
                set_usage(&mut reviewer.usage, usage);
            }
            Event::CoderFixStarted { iteration } => {
                set(&mut self.review(t).fixing(iteration.index()).coder_fix_started_at, t);
            }
            Event::CoderFixCompleted { iteration, usage } => {
                let round = self.review(t).fixing(iteration.index());
                set(&mut round.coder_fix_completed_at, t);
                set_usage(&mut round.usage, usage);
            }
            Event::ReReviewDispatched { reviewers } => {
                let review = self.review(t);
                let re_review = review.re_review.get_or_insert_default();
                re_review.ran = true;
                re_review.reviewers_dispatched.clone_from(&reviewers);
                let round = review.round(review.rounds.len().max(1));
                round.reviewers = reviewers;
                set(&mut round.dispatched_at, t);
            }
            Event::ReReviewCompleted { criticalities, usage } => {
                let review = self.review(t);
                for (name, criticality) in criticalities {
                    review.reviewer(name).re_review_criticality = Some(criticality);
                }
                let round = review.round(review.rounds.len().saturating_sub(1));
                set(&mut round.reviews_completed_at, t);
                set_usage(&mut round.re_review_usage, usage);
            }
        }
    }

    fn finish(mut self) -> RunState {
        if let Some(phase) = &mut self.phases[Phase::Review as usize] {
            self.review.finish(phase);
        }
        for (phase, entry) in Phase::ALL.into_iter().zip(self.phases) {
            let Some(mut entry) = entry else { continue };
            let mut start_with = |key: &str, value: Value| {
                entry.details.entry(key).or_insert(value);
            };
            match phase {
                Phase::Simplifier => ["ran", "actionableFindings", "coderFixCycleRan"]
                    .into_iter()
                    .for_each(|key| start_with(key, false.into())),
                Phase::Holistic => {
                    start_with("coderFixCycleRan", false.into());
                    start_with("reviewRoundsUsed", 0.into());
                }
                _ => {}
            }
            self.state.phases.insert(phase.key().to_owned(), entry);
        }
        if self.state.completed_at.is_some() {
            self.state.waiting_for_input = None;
        }
        self.state
    }
}

/// Sets a field in the space that it has already.
fn set(field: &mut Option<String>, text: &str) {
    text.clone_into(field.get_or_insert_default());
}

fn set_usage(field: &mut Option<Usage>, usage: Usage) {
    if usage != Usage::default() {
        *field = Some(usage);
    }
}

/// For a key of `data` that the state takes: what it must hold, and whether `value` does.
fn wanted(phase: Phase, key: &str, value: &Value) -> Option<(&'static str, bool)> {
    use Phase::{Architecture, Holistic, Implementation, Planning, Review, Simplifier};
    Some(match (phase, key) {
        (Architecture, "impactLevel")
        | (Architecture | Implementation | Simplifier | Holistic, "artifact") => {
            ("a string", value.is_string())
        }
        (Planning, "stepCount") | (Review | Holistic, "reviewRoundsUsed") => {
            ("a number", value.is_number())
        }
        (Planning, "artifacts") => (
            "a list of strings",
            value.as_array().is_some_and(|items| items.iter().all(Value::is_string)),
        ),
        (Implementation, "qualityGates") => {
            let gates = ["typecheck", "lint", "tests"];
            let texts = gates.iter().all(|gate| value.get(gate).is_none_or(Value::is_string));
            ("a string, or an object of strings", value.is_string() || (value.is_object() && texts))
        }
        (Review, "aggregatedCriticality") | (Holistic, "criticality" | "reReviewCriticality") => (
            "none, low, medium or high",
            value.is_string() && Criticality::deserialize(value).is_ok(),
        ),
        (Simplifier, "ran" | "actionableFindings")
        | (Simplifier | Holistic, "coderFixCycleRan") => ("true or false", value.is_boolean()),
        _ => return None,
    })
}

/// The keys of `data` that the state would take if they had the right type, each with that type.
pub(super) fn misfits(
    phase: Phase,
    data: &Map<String, Value>,
) -> impl Iterator<Item = (&str, &'static str)> {
    data.iter().filter(|(_, value)| !value.is_null()).filter_map(move |(key, value)| {
        let (wanted, fits) = wanted(phase, key, value)?;
        (!fits).then_some((key.as_str(), wanted))
    })
}
