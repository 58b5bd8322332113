//! One takeoff's flight, and the legs that it is made of.

use std::collections::BTreeSet;

use autopilot_core::{
    Checkpoint, CheckpointQuery, Execution, Lane, Plan, ProjectId, Record, Route, Schedule, Stamp,
    leading_number,
};

use super::leg::Leg;
use super::{Args, airspace, waypoint};
use crate::backend::Backend;
use crate::context::Context;
use crate::error::CliResult;
use crate::output::Text;

/// All that stays the same during a takeoff.
pub(super) struct Flight<'a> {
    pub(super) ctx: &'a Context,
    pub(super) backend: &'a Backend,
    pub(super) args: &'a Args,
    pub(super) plan: &'a Plan,
    pub(super) project: ProjectId,
    pub(super) execution: Execution,
}

impl Flight<'_> {
    /// Flies what is left of `schedule`, or runs the agent once if there is no plan, and adds a summary to `text`.
    pub(super) async fn fly(
        &self,
        schedule: &mut Schedule<'_>,
        last: Option<Checkpoint>,
        text: &mut Text,
    ) -> CliResult {
        if !self.plan.routes.is_empty() {
            return airspace::fly(self, schedule, last, text).await;
        }
        self.move_to_given_position(last.as_ref()).await?;
        let plan = Plan::of_one_run();
        airspace::fly(self, &mut Schedule::new(&plan, &BTreeSet::new(), 0)?, last, text).await
    }

    /// With no plan, only `--phase` and `--task` can say where the work stands.
    async fn move_to_given_position(&self, last: Option<&Checkpoint>) -> CliResult {
        let given = [("phase", &self.args.phase), ("task", &self.args.task)];
        if given.iter().all(|(_, value)| value.is_none()) {
            return Ok(());
        }
        let mut fields = last.map(|last| last.state.fields().clone()).unwrap_or_default();
        for (key, value) in given {
            fields.extend(value.clone().map(|value| (key.to_owned(), value.into())));
        }
        let checkpoint = Checkpoint {
            commit: self.ctx.workspace.commit(),
            ..Checkpoint::new(Stamp::now(self.ctx.lane()?), fields.try_into()?)
        };
        self.backend.write(Record::Checkpoint(checkpoint)).await.map(drop)
    }

    pub(super) async fn checkpoint_in(&self, lane: Option<Lane>) -> CliResult<Option<Checkpoint>> {
        Ok(self.backend.store.checkpoint_load(self.project, &CheckpointQuery::Latest(lane)).await?)
    }

    /// The checkpoint that the route's agent has saved in its own lane.
    pub(super) async fn checkpoint_of(&self, route: &Route) -> CliResult<Option<Checkpoint>> {
        let lane = Some(route.id.lane());
        Ok(self
            .checkpoint_in(lane.clone())
            .await?
            .filter(|checkpoint| checkpoint.stamp.lane == lane))
    }

    pub(super) async fn leg(&self, route: &Route) -> CliResult<Leg> {
        let (shared, own) =
            (self.checkpoint_in(self.ctx.lane()?).await?, self.checkpoint_of(route).await?);
        let mut checkpoints: Vec<_> = shared.iter().chain(&own).collect();
        checkpoints.dedup();
        let planned = route.is_planned();
        let start = self
            .args
            .task
            .as_deref()
            .filter(|task| !planned || leading_number(task) == Some(route.id.phase));
        let prompt = waypoint::prompt(self.plan, route, start, &checkpoints)?;
        if planned {
            let (lane, phase) = (route.id.lane(), route.id.phase.to_string());
            let log = format!("{lane}.log");
            return Ok(Leg {
                route: Some(route.id),
                phase,
                task: route.task(),
                lane: Some(lane),
                log,
                prompt,
            });
        }
        let saved_phase = shared.as_ref().and_then(|last| Some(last.state.phase()?.into_owned()));
        Ok(Leg {
            route: None,
            phase: self.args.phase.clone().or(saved_phase).unwrap_or_default(),
            task: self.args.task.clone().unwrap_or_else(|| route.name.clone()),
            lane: self.ctx.named_lane()?,
            log: format!("agent-{}.log", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f")),
            prompt,
        })
    }
}
