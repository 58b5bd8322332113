//! A project's phases: how far each has come, and what it cost against its estimate.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{CostRow, Money, Plan, Status, TaskProgress, leading_number};

/// One phase, from the plan, the log and the costs together.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct PhaseSummary {
    /// Its number and name, or what the log calls it.
    pub phase: String,
    /// How many of its steps are over. Its steps are its routes if a takeoff has flown any, else its logged tasks.
    pub done: u64,
    /// How many have failed.
    pub failed: u64,
    /// How many there are.
    pub total: u64,
    /// What the planner expected it to cost.
    pub estimate: Option<Money>,
    /// Whether that leaves out routes that have no estimate.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimate_is_partial: bool,
    /// What it has cost.
    pub actual: Option<Money>,
}

/// Numbered phases come first, and `3`, `003` and `03-api` are one.
fn key(phase: &str) -> Result<u32, &str> {
    leading_number(phase).ok_or(phase)
}

impl PhaseSummary {
    /// Every phase that the plan or the log knows. `costs` are a report's rows by phase.
    pub fn all(plan: &Plan, tasks: &[TaskProgress], costs: &[CostRow]) -> Vec<Self> {
        let mut phases: BTreeMap<_, Self> = BTreeMap::new();
        for task in tasks.iter().filter(|task| !task.phase.is_empty()) {
            phases
                .entry(key(&task.phase))
                .or_insert_with(|| Self { phase: task.phase.clone(), ..Self::default() })
                .count(Some(task.status));
        }
        let statuses: BTreeMap<_, _> =
            tasks.iter().map(|task| (task.task.as_str(), task.status)).collect();
        for (&number, planned) in &plan.phases {
            let summary = phases.entry(Ok(number)).or_default();
            let routes: Vec<_> = plan
                .routes_of(number)
                .map(|route| statuses.get(route.task().as_str()).copied())
                .collect();
            if summary.total == 0 || routes.iter().any(Option::is_some) {
                *summary = Self::default();
                routes.into_iter().for_each(|status| summary.count(status));
            }
            if planned.complete {
                (summary.total, summary.done, summary.failed) =
                    (summary.total.max(1), summary.total.max(1), 0);
            }
            let name = planned
                .name
                .as_deref()
                .or(plan.routes_of(number).next().map(|route| route.name.as_str()));
            summary.phase = format!("{number} {}", name.unwrap_or_default()).trim_end().to_owned();
            summary.estimate = planned.estimate.or(plan
                .routes_of(number)
                .filter_map(|route| route.estimate)
                .reduce(std::ops::Add::add));
            summary.estimate_is_partial = planned.estimate.is_none()
                && summary.estimate.is_some()
                && plan.routes_of(number).any(|route| route.estimate.is_none());
        }
        for row in costs {
            phases
                .get_mut(&key(&row.key))
                .into_iter()
                .for_each(|summary| *summary.actual.get_or_insert_default() += row.totals.cost);
        }
        for (number, planned) in &plan.phases {
            phases
                .entry(Ok(*number))
                .and_modify(|summary| summary.actual = summary.actual.or(planned.actual));
        }
        phases.into_values().collect()
    }

    fn count(&mut self, status: Option<Status>) {
        self.total += 1;
        self.done += u64::from(matches!(status, Some(Status::Completed | Status::Skipped)));
        self.failed += u64::from(status == Some(Status::Failed));
    }

    /// How far the cost is above or below the estimate, in percent, if that covers the whole phase.
    pub fn variance(&self) -> Option<f64> {
        let whole = self.estimate.filter(|_| !self.estimate_is_partial);
        let estimate = f64::from(whole.filter(|&estimate| estimate > Money::ZERO)?);
        Some((f64::from(self.actual?) - estimate) / estimate * 100.0)
    }
}
