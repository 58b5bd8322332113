//! Flight plans: routes, what each waits for, and the waves that they fly in.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Invalid, Lane, Money, Status, TaskProgress};

/// The number at the start of a phase's or task's name: 3 for `003`, `03-api`, `3.2` and `Phase 3`.
pub fn leading_number(name: &str) -> Option<u32> {
    let name = name.trim().to_ascii_lowercase();
    let name = name.strip_prefix("phase").unwrap_or(&name).trim_start_matches([' ', '-', '_']);
    name.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// Names a route by its phase and its number there.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct RouteId {
    /// The phase's number.
    pub phase: u32,
    /// The route's number in the phase.
    pub plan: u32,
}

impl RouteId {
    /// The lane that the route's agent works in.
    pub fn lane(self) -> Lane {
        format!("route-{}-{}", self.phase, self.plan).try_into().expect("digits make a valid lane")
    }
}

impl fmt::Display for RouteId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.phase, self.plan)
    }
}

/// The work of one run of the agent.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Route {
    /// Its number.
    pub id: RouteId,
    /// What people call it.
    pub name: String,
    /// Its file.
    pub path: PathBuf,
    /// The wave that the planner gave it. It flies in a later one if its dependencies need that.
    pub wave: u32,
    /// Whether it may start without the user's word.
    pub autonomous: bool,
    /// The routes that it waits for.
    pub depends_on: BTreeSet<RouteId>,
    /// The phases that it waits for, whole.
    pub after_phases: BTreeSet<u32>,
    /// The files and folders that it says it will change.
    pub files: Vec<String>,
    /// What the planner expects it to cost.
    pub estimate: Option<Money>,
}

impl Route {
    /// Whether it comes from a plan, rather than from [`Plan::of_one_run`].
    pub fn is_planned(&self) -> bool {
        self.path != Path::new("")
    }

    /// The task that its progress is logged under. The name is part of it, so a new plan's 1.1 isn't taken for the last one's.
    pub fn task(&self) -> String {
        format!("route {} ({})", self.id, crate::text::shorten(&self.name, 80))
    }

    /// Whether the two routes may change the same file. A folder or a glob covers all that is under its fixed part.
    pub fn overlaps(&self, other: &Self) -> bool {
        fn fixed_part(pattern: &str) -> PathBuf {
            Path::new(pattern)
                .iter()
                .filter(|&part| part != ".")
                .take_while(|part| !part.to_string_lossy().contains(['*', '?', '[', '{']))
                .collect()
        }
        let theirs: Vec<_> = other.files.iter().map(|file| fixed_part(file)).collect();
        self.files.iter().map(|file| fixed_part(file)).any(|ours| {
            theirs.iter().any(|theirs| ours.starts_with(theirs) || theirs.starts_with(&ours))
        })
    }
}

/// A phase of the plan. It may have no routes yet.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Phase {
    /// What people call it.
    pub name: Option<String>,
    /// Whether its own files say that it is complete.
    pub complete: bool,
    /// What the planner expects it to cost.
    pub estimate: Option<Money>,
    /// What its own files say that it cost.
    pub actual: Option<Money>,
    /// The user's decisions for it.
    pub briefing: Option<PathBuf>,
}

/// A plan as it is written, which may not be possible to fly.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    /// The phases, by number.
    pub phases: BTreeMap<u32, Phase>,
    /// The routes, by number.
    pub routes: BTreeMap<RouteId, Route>,
}

impl Plan {
    /// What a takeoff flies when there is no plan: one route, which has no file.
    pub fn of_one_run() -> Self {
        let route = Route { name: "agent".into(), autonomous: true, ..Route::default() };
        Self { routes: [(route.id, route)].into(), ..Self::default() }
    }

    /// The routes of one phase.
    pub fn routes_of(&self, phase: u32) -> impl Iterator<Item = &Route> {
        self.routes
            .range(RouteId { phase, plan: 0 }..=RouteId { phase, plan: u32::MAX })
            .map(|(_, route)| route)
    }

    /// Every route that `route` waits for directly.
    pub fn needs<'a>(&'a self, route: &'a Route) -> impl Iterator<Item = RouteId> + 'a {
        let in_phases = route
            .after_phases
            .iter()
            .flat_map(|&phase| self.routes_of(phase))
            .map(|route| route.id);
        route.depends_on.iter().copied().chain(in_phases)
    }

    /// The routes that need no flying: the log says that they are over, or their phase's files do.
    pub fn finished(&self, tasks: &[TaskProgress]) -> BTreeSet<RouteId> {
        let over: BTreeSet<_> = tasks
            .iter()
            .filter(|task| matches!(task.status, Status::Completed | Status::Skipped))
            .map(|task| &task.task)
            .collect();
        let is_finished =
            |route: &&Route| self.is_complete(route.id.phase) || over.contains(&route.task());
        self.routes.values().filter(is_finished).map(|route| route.id).collect()
    }

    fn is_complete(&self, phase: u32) -> bool {
        self.phases.get(&phase).is_some_and(|phase| phase.complete)
    }

    /// The routes in the order of flying. It fails on a dependency that is missing or circular.
    pub fn waves(&self) -> Result<Vec<Vec<RouteId>>, Invalid> {
        self.routes.values().try_for_each(|route| self.check_dependencies(route))?;
        let mut wave_of: BTreeMap<RouteId, u32> = BTreeMap::new();
        let mut left: Vec<_> = self.routes.values().collect();
        while let Some(&first) = left.first() {
            let count = left.len();
            left.retain(|route| {
                let wave = self.needs(route).try_fold(route.wave, |wave, need| {
                    Some(wave.max(wave_of.get(&need)?.saturating_add(1)))
                });
                wave.map(|wave| wave_of.insert(route.id, wave)).is_none()
            });
            if left.len() == count {
                return Err(self.cycle_from(first, &wave_of));
            }
        }
        let mut waves: BTreeMap<u32, Vec<RouteId>> = BTreeMap::new();
        for (route, wave) in wave_of {
            waves.entry(wave).or_default().push(route);
        }
        Ok(waves.into_values().collect())
    }

    fn check_dependencies(&self, route: &Route) -> Result<(), Invalid> {
        let missing = |what: String| {
            Invalid(format!("{}: route {} depends on {what}", route.path.display(), route.id))
        };
        if let Some(need) = route.depends_on.iter().find(|need| !self.routes.contains_key(need)) {
            return Err(missing(format!("route {need}, which is missing from the plan")));
        }
        match route
            .after_phases
            .iter()
            .find(|&&phase| self.routes_of(phase).next().is_none() && !self.is_complete(phase))
        {
            Some(phase) => {
                Err(missing(format!("phase {phase}, whose routes are missing from the plan")))
            }
            None => Ok(()),
        }
    }

    /// Follows unplaced dependencies from `start` until one repeats.
    fn cycle_from(&self, start: &Route, placed: &BTreeMap<RouteId, u32>) -> Invalid {
        let mut path = vec![start.id];
        let mut at = start;
        while let Some(next) = self.needs(at).find(|need| !placed.contains_key(need)) {
            let repeat = path.iter().position(|&seen| seen == next);
            path.push(next);
            at = &self.routes[&next];
            if let Some(first) = repeat {
                path.drain(..first);
                break;
            }
        }
        let path: Vec<_> = path.iter().map(RouteId::to_string).collect();
        Invalid(format!(
            "{}: circular dependency, a cycle of routes that wait for each other: {}",
            at.path.display(),
            path.join(" -> ")
        ))
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// A plan of one phase, from each route's number, wave and dependencies.
    pub(crate) fn plan(routes: &[(u32, u32, &[u32])]) -> Plan {
        let route = |&(plan, wave, needs): &(u32, u32, &[u32])| Route {
            id: id(plan),
            name: "Work".into(),
            path: format!("route-{plan}.md").into(),
            wave,
            autonomous: true,
            depends_on: needs.iter().copied().map(id).collect(),
            after_phases: BTreeSet::new(),
            files: Vec::new(),
            estimate: None,
        };
        Plan {
            routes: routes.iter().map(route).map(|route| (route.id, route)).collect(),
            ..Plan::default()
        }
    }

    pub(crate) fn id(plan: u32) -> RouteId {
        RouteId { phase: 1, plan }
    }

    #[test]
    fn dependencies_outrank_wave_numbers() {
        let waves = plan(&[(1, 1, &[3]), (2, 1, &[]), (3, 2, &[]), (4, 9, &[])]).waves();
        assert_eq!(waves, Ok(vec![vec![id(2)], vec![id(3)], vec![id(1)], vec![id(4)]]));
    }

    #[test]
    fn a_cycle_is_spelled_out() {
        let error = plan(&[(1, 1, &[2]), (2, 1, &[3]), (3, 1, &[2])]).waves().unwrap_err();
        assert!(error.0.ends_with(": 1.2 -> 1.3 -> 1.2"), "{error}");
    }

    #[test]
    fn folders_and_globs_overlap_their_files() {
        let route = |file: &str| Route {
            files: vec![file.into()],
            ..plan(&[(1, 1, &[])]).routes[&id(1)].clone()
        };
        let overlaps = |file| route("src/api/user.rs").overlaps(&route(file));
        assert_eq!(
            ["./src/api/user.rs", "src/api/", "src/**/*.rs", "src/{api,ui}", "src/apis"]
                .map(overlaps),
            [true, true, true, true, false]
        );
    }
}
