//! Costs: what each checkout's `token-usage.md` holds, and what the ledger has captured.

use std::collections::{HashMap, HashSet};

use autopilot_core::{
    CostQuery, CostRecord, CostReport, GroupBy, ProjectId, Store, StoreResult, Usage, time,
};
use jiff::Timestamp;

use super::LocalStore;
use super::checkouts::Checkout;
use super::projects::Target;
use crate::files::StateDir;
use crate::files::log::token_usage;

impl LocalStore {
    /// Hands over the reported costs of `target`, in its own folder and in its other `checkouts`, once each.
    fn reported(
        &self,
        target: &Target,
        checkouts: &[Checkout],
        is_wanted: &dyn Fn(Timestamp) -> bool,
        mut visit: impl FnMut(CostRecord),
    ) -> StoreResult<()> {
        let mut seen = HashSet::new();
        let mut read = |folder: &StateDir| {
            token_usage::read(folder, &mut seen, is_wanted, &self.site.warn, &mut visit)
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
        self.reported(target, &Checkout::all(&self.site.data_dir), &|_| true, |cost| {
            costs.push(cost)
        })?;
        Ok(costs)
    }

    pub(super) async fn report(&self, query: &CostQuery) -> StoreResult<CostReport> {
        let projects = self.projects().await?;
        let names: HashMap<ProjectId, &str> =
            projects.iter().map(|project| (project.id, &*project.details.name)).collect();
        let ids = query
            .project
            .map_or_else(|| projects.iter().map(|project| project.id).collect(), |id| vec![id]);
        let checkouts = Checkout::all(&self.site.data_dir);
        let is_mine =
            |cost: &CostRecord| cost.stamp.author.is_none() || cost.stamp.author == self.site.user;
        let (mut usage, mut known) = (Vec::<Usage>::new(), None);
        for id in ids {
            let target = self.target(id).await?;
            known = self.in_ledger(&target).await?;
            let id = known.as_ref().map_or(id, |(_, id)| *id);
            let name = names.get(&id).copied().unwrap_or_default();
            let read = self.reported(&target, &checkouts, &|at| query.covers(at), |mut cost| {
                if !query.mine || is_mine(&cost) {
                    // What tells no rows apart would only keep sums apart.
                    cost.phase.take_if(|_| query.by != GroupBy::Phase);
                    cost.stamp.lane.take_if(|_| query.by != GroupBy::Lane);
                    add(&mut usage, cost, id, name);
                }
            });
            match read {
                Err(error) if query.project.is_none() => {
                    self.warn(format!("the costs of {name} are left out: {error}"))
                }
                read => read?,
            }
        }
        let ledger = match query.project {
            Some(_) => known.map(|(ledger, id)| (ledger, Some(id))),
            None => self.existing_ledger().map(|ledger| (ledger, None)),
        };
        if let Some((ledger, project)) = ledger {
            usage = ledger.usage(&CostQuery { project, ..query.clone() }, &usage).await?;
        }
        Ok(CostReport::new(&usage, query))
    }
}

/// Adds `new` to a recent sum that it agrees with, so that memory follows the length of the period.
fn add(usage: &mut Vec<Usage>, new: CostRecord, project: ProjectId, name: &str) {
    let slot = time::slot(new.stamp.created_at);
    let agrees = |sum: &&mut Usage| {
        (sum.slot, sum.project, sum.cost.is_some()) == (slot, project, new.cost.is_some())
            && (&sum.model, &sum.user, &sum.phase, &sum.lane)
                == (&new.model, &new.stamp.author, &new.phase, &new.stamp.lane)
    };
    let Some(sum) = usage.iter_mut().rev().take(8).find(agrees) else {
        return usage.push(Usage::of(new, project, name));
    };
    sum.records += 1;
    sum.tokens += new.tokens;
    sum.cost = sum.cost.zip(new.cost).map(|(sum, new)| sum + new);
}
