//! Which route may start next.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Invalid, Plan, Route, RouteId};

/// Where a route stands in one takeoff.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RouteState {
    /// It hasn't started.
    Pending,
    /// Its agent is running.
    Flying,
    /// Its agent succeeded, now or earlier.
    Completed,
    /// It lies before the phase that the user started at.
    Skipped,
    /// Its agent failed.
    Failed,
    /// Its agent was stopped.
    Interrupted,
    /// It needs the user's word, and hasn't got it.
    Waiting,
    /// A route that it depends on didn't complete.
    Blocked,
}

impl RouteState {
    /// Whether routes that depend on this one may fly.
    pub fn is_done(self) -> bool {
        matches!(self, Self::Completed | Self::Skipped)
    }
}

/// A plan being flown.
#[derive(Debug)]
pub struct Schedule<'a> {
    plan: &'a Plan,
    waves: Vec<Vec<RouteId>>,
    states: BTreeMap<RouteId, RouteState>,
}

impl<'a> Schedule<'a> {
    /// Flies what isn't `finished`, from the phase `from` on. It fails if the plan can't be flown.
    pub fn new(plan: &'a Plan, finished: &BTreeSet<RouteId>, from: u32) -> Result<Self, Invalid> {
        let state = |id: &RouteId| match id {
            id if finished.contains(id) => RouteState::Completed,
            id if id.phase < from => RouteState::Skipped,
            _ => RouteState::Pending,
        };
        let mut waves = plan.waves()?;
        waves.iter_mut().for_each(|wave| wave.retain(|id| id.phase >= from));
        waves.retain(|wave| !wave.is_empty());
        Ok(Self { plan, waves, states: plan.routes.keys().map(|id| (*id, state(id))).collect() })
    }

    /// The routes of each wave.
    pub fn waves(&self) -> &[Vec<RouteId>] {
        &self.waves
    }

    /// Each route with its state, in the order of flying.
    pub fn routes(&self) -> impl Iterator<Item = (&'a Route, RouteState)> {
        self.waves.iter().flatten().map(|id| self.route(*id))
    }

    /// One route of the plan, with its state.
    pub fn route(&self, id: RouteId) -> (&'a Route, RouteState) {
        (&self.plan.routes[&id], self.states[&id])
    }

    /// The first route that isn't done.
    pub fn first_undone(&self) -> Option<&'a Route> {
        self.routes().find(|(_, state)| !state.is_done()).map(|(route, _)| route)
    }

    /// A route that may start now, with at most `jobs` flying at once.
    ///
    /// A wave starts when the one before is over. A route that isn't autonomous flies alone, at the end of its wave.
    pub fn next(&self, jobs: usize) -> Option<&'a Route> {
        let in_state = |wave: &[RouteId], wanted| -> Vec<&'a Route> {
            wave.iter()
                .map(|id| self.route(*id))
                .filter(|(_, state)| *state == wanted)
                .map(|(route, _)| route)
                .collect()
        };
        let mut waves = self
            .waves
            .iter()
            .map(|wave| (in_state(wave, RouteState::Pending), in_state(wave, RouteState::Flying)));
        let (pending, flying) =
            waves.find(|(pending, flying)| !pending.is_empty() || !flying.is_empty())?;
        let fits = |route: &&&Route| {
            route.autonomous
                && flying.iter().all(|other| other.autonomous && !other.overlaps(route))
        };
        pending
            .iter()
            .find(fits)
            .or(pending.first().filter(|_| flying.is_empty()))
            .copied()
            .filter(|_| flying.len() < jobs)
    }

    /// Notes a route's new state. If it failed or must wait, all that depends on it is blocked.
    pub fn set(&mut self, id: RouteId, state: RouteState) {
        self.states.insert(id, state);
        if !matches!(state, RouteState::Failed | RouteState::Waiting) {
            return;
        }
        let stops =
            |state| matches!(state, RouteState::Failed | RouteState::Waiting | RouteState::Blocked);
        for id in self.waves.iter().flatten() {
            if self.states[id] == RouteState::Pending
                && self.plan.needs(&self.plan.routes[id]).any(|need| stops(self.states[&need]))
            {
                self.states.insert(*id, RouteState::Blocked);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::tests::{id, plan};

    fn start_all(schedule: &mut Schedule<'_>, jobs: usize) -> Vec<u32> {
        let start = || {
            schedule
                .next(jobs)
                .map(|route| route.id)
                .inspect(|&id| schedule.set(id, RouteState::Flying))
        };
        std::iter::from_fn(start).map(|id| id.plan).collect()
    }

    #[test]
    fn a_failure_blocks_what_depends_on_it_and_nothing_else() {
        let plan = plan(&[(1, 1, &[]), (2, 1, &[]), (3, 2, &[1]), (4, 2, &[2]), (5, 3, &[3])]);
        let mut schedule = Schedule::new(&plan, &BTreeSet::new(), 0).unwrap();
        assert_eq!(start_all(&mut schedule, 9), [1, 2]);
        schedule.set(id(1), RouteState::Failed);
        assert!(schedule.next(9).is_none());
        schedule.set(id(2), RouteState::Completed);
        assert_eq!(start_all(&mut schedule, 9), [4]);
        assert_eq!([3, 5].map(|plan| schedule.route(id(plan)).1), [RouteState::Blocked; 2]);
    }

    #[test]
    fn jobs_shared_files_and_the_users_word_hold_routes_back() {
        let mut plan = plan(&[(1, 1, &[]), (2, 1, &[]), (3, 1, &[]), (4, 1, &[]), (5, 1, &[])]);
        for route in plan.routes.values_mut() {
            route.autonomous = route.id.plan != 1;
            route.files = vec![format!("{}.rs", route.id.plan / 2)];
        }
        let mut schedule = Schedule::new(&plan, &BTreeSet::new(), 0).unwrap();
        for expected in [&[2, 4][..], &[3, 5], &[1]] {
            assert_eq!(start_all(&mut schedule, 3), expected);
            expected.iter().for_each(|&plan| schedule.set(id(plan), RouteState::Completed));
        }
    }
}
