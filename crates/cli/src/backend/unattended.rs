//! What hooks, the status line and imports ask of a back end: they have little time, and nobody to ask.

use std::time::Duration;

use autopilot_core::{Checkpoint, CostQuery, CostRecord, Lane, ProjectId, Totals};
use autopilot_detect::Detection;
use jiff::Timestamp;

use super::{Backend, block_on};
use crate::context::Context;
use crate::error::CliResult;

/// Where a checkpoint was found.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Provenance {
    Stored,
    Queued,
    LastSeen,
}

/// The best checkpoint that can be had.
#[derive(Debug)]
pub(crate) struct Latest {
    pub(crate) checkpoint: Option<(Checkpoint, Provenance)>,
    /// Why the tower couldn't be asked.
    pub(crate) outage: Option<String>,
}

impl Latest {
    /// The phase that usage is filed under.
    pub(crate) fn phase(&self) -> Option<String> {
        Some(CostRecord::phase_tag(&self.checkpoint.as_ref()?.0.state.phase()?))
    }
}

impl Backend {
    /// Gives up on a silent tower after `limit`. The calls after that fail at once.
    pub(crate) fn limit_wait(&mut self, limit: Duration) {
        self.patience = Some(limit);
        #[cfg(feature = "mcp")]
        self.client.iter().for_each(|client| client.limit_wait(limit));
    }

    /// The checkpoint that loading gives; without the tower, the newest that is queued or was last seen.
    pub(crate) async fn latest(&self, lane: Option<&Lane>) -> CliResult<Latest> {
        match self.load(lane).await {
            Ok(checkpoint) => {
                // A caller that skips the outbox must still not go on from an older state than waits there.
                let checkpoint = match self.catches_up {
                    false if let Some((queued, true)) = self.offline_checkpoint(lane)? => {
                        Some((queued, Provenance::Queued))
                    }
                    _ => checkpoint.map(|stored| (stored, Provenance::Stored)),
                };
                Ok(Latest { checkpoint, outage: None })
            }
            Err(error) if error.shuts_out() => {
                let checkpoint = self.offline_checkpoint(lane)?.map(|(checkpoint, queued)| {
                    (checkpoint, if queued { Provenance::Queued } else { Provenance::LastSeen })
                });
                Ok(Latest { checkpoint, outage: Some(error.to_string()) })
            }
            Err(error) => Err(error.into()),
        }
    }

    /// What the caller has spent on `project`. From a flight's start on, that is what its budget covers.
    pub(crate) async fn spent_since(
        &self,
        ctx: &Context,
        project: ProjectId,
        since: Option<Timestamp>,
    ) -> CliResult<Totals> {
        let query = CostQuery { since, mine: true, ..CostQuery::all_of(project) };
        let report = self.store.cost_report(&query).await?;
        Ok(if report.total.unpriced_records > 0 { report.priced(&ctx.prices()?) } else { report }
            .total)
    }

    /// Does `work` on another project's back end, whose outage mustn't fail this project's command.
    pub(crate) async fn beside(
        &self,
        ctx: &Context,
        detection: &Detection,
        work: impl AsyncFnOnce(&Self) -> CliResult,
    ) -> CliResult {
        let work = Box::pin(async {
            let mut other = Self::open(ctx, detection)?;
            other.queue = true;
            self.patience.into_iter().for_each(|limit| other.limit_wait(limit));
            work(&other).await
        });
        // On local files there is no runtime yet.
        if self.is_tower() { work.await } else { block_on(detection, work) }
    }
}
