//! Costs: what each checkout's `token-usage.md` holds, and what the ledger has captured.

use std::collections::HashMap;

use autopilot_core::{
    CostOrigin, CostQuery, CostRecord, CostReport, GroupBy, Money, ProjectId, Store, StoreResult,
    Usage,
};

use super::LocalStore;
use super::checkouts::Checkout;
use super::projects::Target;
use crate::files::StateDir;
use crate::files::log::seen::Seen;
use crate::files::log::summaries::{self, Series, Sum, Summaries};
use crate::files::log::token_usage;

impl LocalStore {
    /// Hands over the reported costs of `target`, in its own folder and in its other `checkouts`, once each.
    fn reported(
        &self,
        target: &Target,
        checkouts: &[Checkout],
        query: &CostQuery,
        mut summaries: Option<&mut Summaries>,
        mut visit: impl FnMut(CostRecord),
    ) -> StoreResult<()> {
        let mut seen = Seen::default();
        let mut read = |folder: &StateDir| {
            let summaries = summaries.as_deref_mut();
            token_usage::read(folder, query, &mut seen, summaries, &self.site.warn, &mut visit)
        };
        read(&target.folder)?;
        let others = checkouts
            .iter()
            .filter(|checkout| checkout.project == target.id && checkout.root != self.site.root);
        for folder in others
            .map(|checkout| StateDir::of(&checkout.root))
            .filter(|folder| *folder != target.folder)
        {
            if let Err(error) = read(&folder) {
                self.warn(format!("another checkout's costs are left out: {error}"));
            }
        }
        Ok(())
    }

    /// Every cost of `target`, reported or captured.
    pub(super) async fn costs(&self, target: &Target) -> StoreResult<Vec<CostRecord>> {
        let mut costs = match self.in_ledger(target).await? {
            Some((ledger, id)) => ledger.costs(id).await?,
            None => Vec::new(),
        };
        let checkouts = Checkout::all(&self.site.data_dir);
        self.reported(target, &checkouts, &CostQuery::all_of(target.id), None, |cost| {
            costs.push(cost)
        })?;
        Ok(costs)
    }

    /// Hands over the reported costs that `query` asks for, many of them added up already.
    fn reported_sums(
        &self,
        target: &Target,
        checkouts: &[Checkout],
        query: &CostQuery,
        mut visit: impl FnMut(&Series, &Sum),
    ) -> StoreResult<()> {
        let mut visit = |series: &Series, sums: &[Sum]| {
            if !query.mine || series.user.is_none() || series.user == self.site.user {
                sums.iter().for_each(|sum| visit(series, sum));
            }
        };
        let path = self.log_map(target).with_extension("costs");
        let saved = std::fs::read(&path).unwrap_or_default();
        let mut summaries = Summaries::load(&saved);
        self.reported(target, checkouts, query, Some(&mut summaries), |cost| {
            let (series, sum) = summaries::split(cost);
            visit(&series, &[sum]);
        })?;
        summaries.counted().for_each(|(series, sums)| visit(series, sums));
        summaries.save(&path);
        Ok(())
    }

    pub(super) async fn report(&self, query: &CostQuery) -> StoreResult<CostReport> {
        let projects = self.projects().await?;
        let names: HashMap<ProjectId, &str> =
            projects.iter().map(|project| (project.id, &*project.details.name)).collect();
        let ids = query
            .project
            .map_or_else(|| projects.iter().map(|project| project.id).collect(), |id| vec![id]);
        let (mut targets, mut known) = (Vec::new(), None);
        for id in ids {
            let target = self.target(id).await?;
            known = self.in_ledger(&target).await?;
            targets.push((target, known.as_ref().map_or(id, |(_, id)| *id)));
        }
        let ledger = match query.project {
            Some(_) => known.map(|(ledger, id)| (ledger, Some(id))),
            None => self.existing_ledger().map(|ledger| (ledger, None)),
        };
        let ledger =
            ledger.map(|(ledger, project)| (ledger, CostQuery { project, ..query.clone() }));
        let mut usage = match &ledger {
            Some((ledger, query)) => ledger.usage(query, &[]).await?,
            None => Vec::new(),
        };
        let may_be_covered = usage.iter().any(|usage| usage.origin == CostOrigin::Captured);

        let (checkouts, mut reported) = (Checkout::all(&self.site.data_dir), Vec::new());
        for (target, id) in targets {
            let name = names.get(&id).copied().unwrap_or_default();
            let read = self.reported_sums(&target, &checkouts, query, |series, sum| {
                let slot = if may_be_covered || query.by == GroupBy::Day { sum.slot } else { 0 };
                add(&mut reported, series, &Sum { slot, ..*sum }, query.by, id, name);
            });
            match read {
                Err(error) if query.project.is_none() => {
                    self.warn(format!("the costs of {name} are left out: {error}"))
                }
                read => read?,
            }
        }
        match ledger.filter(|_| may_be_covered && !reported.is_empty()) {
            // The ledger must now tell when its usage was, wherever a reported cost is near.
            Some((ledger, query)) => usage = ledger.usage(&query, &reported).await?,
            None => usage.append(&mut reported),
        }
        Ok(CostReport::new(&usage, query))
    }
}

/// Adds `new` to a recent sum that it agrees with, so that memory follows the length of the period.
fn add(
    usage: &mut Vec<Usage>,
    series: &Series,
    new: &Sum,
    by: GroupBy,
    project: ProjectId,
    name: &str,
) {
    // What tells no rows apart would only keep sums apart.
    let phase = series.phase.as_ref().filter(|_| by == GroupBy::Phase);
    let lane = series.lane.as_ref().filter(|_| by == GroupBy::Lane);
    let cost = series.is_priced.then_some(Money::from_micros(new.micros));
    let agrees = |sum: &&mut Usage| {
        (sum.slot, sum.project, sum.cost.is_some()) == (new.slot, project, series.is_priced)
            && (&sum.model, &sum.user, sum.phase.as_ref(), sum.lane.as_ref())
                == (&series.model, &series.user, phase, lane)
    };
    let Some(sum) = usage.iter_mut().rev().take(8).find(agrees) else {
        return usage.push(Usage {
            slot: new.slot,
            project,
            project_name: name.to_owned(),
            user: series.user.clone(),
            model: series.model.clone(),
            phase: phase.cloned(),
            lane: lane.cloned(),
            origin: CostOrigin::Reported,
            records: new.records,
            tokens: new.tokens,
            cost,
        });
    };
    sum.records += new.records;
    sum.tokens += new.tokens;
    sum.cost = sum.cost.zip(cost).map(|(sum, new)| sum + new);
}

#[cfg(test)]
mod tests;
