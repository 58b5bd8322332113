//! Carries a project's local history to its tower, and remembers what needs no second offer.
//!
//! A tower that was restored from a backup has lost the end of what it took. So the last batches are
//! offered again first, and if any of that is new to the tower, the whole history follows.

use std::collections::HashSet;

use autopilot_core::{ProjectId, Record, StoreResult};
use autopilot_store_local::ledger::Ledger;
use autopilot_store_local::outbox::{Courier, Delivery};
use serde::{Deserialize, Serialize};

use crate::backend::{Backend, local};
use crate::context::Context;

/// How many records are offered, and remembered, together.
const BATCH: usize = 500;

/// Stands for a record as it is now. Captured usage may be corrected under the same id.
type Mark = u64;

fn mark(record: &Record) -> Mark {
    let halves = record.stamp().id.as_bytes().as_chunks().0.iter().copied().map(u64::from_be_bytes);
    let tokens = if let Record::Cost(cost) = record { cost.tokens.total() } else { 0 };
    halves.fold(tokens, |mark, half| mark.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ half)
}

/// What one project on a tower has taken. It is only a cache: without it, everything is offered.
#[derive(Default, Serialize, Deserialize)]
struct Carried {
    all: HashSet<Mark>,
    /// The last batch that held anything new to the tower.
    last_new: HashSet<Mark>,
    /// The last batch. Hooks may have sent its records themselves, later than `last_new`.
    last: HashSet<Mark>,
}

/// Offers the tower what it isn't known to have, or with `afresh` everything.
pub(super) async fn carry(
    ctx: &Context,
    backend: &Backend,
    courier: &Courier,
    afresh: bool,
    delivery: &mut Delivery,
) -> StoreResult<()> {
    let history = local::store(ctx).history().await?;
    if history.is_empty() {
        return Ok(());
    }
    let project = backend.store.project_register(&local::describe(&ctx.workspace)).await?;
    let tower = backend.detection.tower.as_ref().map(|tower| tower.identity()).unwrap_or_default();
    let (key, ledger) =
        (format!("carried/{project}/{tower}"), Ledger::open(&ctx.env.homes.data).ok());
    let kept = ledger.as_ref().filter(|_| !afresh).and_then(|ledger| ledger.get(&key).ok()?);
    let mut carried: Carried =
        kept.and_then(|kept| serde_json::from_str(&kept).ok()).unwrap_or_default();

    // Another server doesn't say what is new to it, and may store twice what it is offered twice.
    if backend.user(ctx).is_some() && !carried.all.is_empty() {
        // Offering puts the lost records back, so a sync that is cut short must leave nothing to trust.
        let is_forgotten = ledger.as_ref().is_some_and(|ledger| ledger.put(&key, "").is_ok());
        if !(is_forgotten && carried.still_holds(courier, project, &history, delivery).await?) {
            carried = Carried::default();
        }
    }
    let outcome = carried.offer(courier, project, history, delivery).await;
    if let (Some(ledger), Ok(json)) = (ledger, serde_json::to_string(&carried))
        && let Err(error) = ledger.put(&key, &json)
    {
        tracing::debug!(%error, "can't note what the tower has taken");
    }
    outcome
}

impl Carried {
    /// Whether the tower still has the last of what it took.
    async fn still_holds(
        &self,
        courier: &Courier,
        project: ProjectId,
        history: &[Record],
        delivery: &mut Delivery,
    ) -> StoreResult<bool> {
        let is_recent = |mark| self.last_new.contains(&mark) || self.last.contains(&mark);
        let recent: Vec<_> =
            history.iter().filter(|record| is_recent(mark(record))).cloned().collect();
        let can_tell = self.last_new.is_empty()
            || recent.iter().any(|record| self.last_new.contains(&mark(record)));
        let sent_before = delivery.sent;
        courier.carry(project, recent, delivery).await?;
        Ok(can_tell && delivery.sent == sent_before)
    }

    async fn offer(
        &mut self,
        courier: &Courier,
        project: ProjectId,
        mut history: Vec<Record>,
        delivery: &mut Delivery,
    ) -> StoreResult<()> {
        history.retain(|record| !self.all.contains(&mark(record)));
        for batch in history.chunks(BATCH) {
            let (sent_before, rejected_before) = (delivery.sent, delivery.rejected.len());
            courier.carry(project, batch.to_vec(), delivery).await?;
            // What was rejected is offered, and reported, each time.
            if delivery.rejected.len() == rejected_before {
                self.last = batch.iter().map(mark).collect();
                self.all.extend(&self.last);
                if delivery.sent > sent_before {
                    self.last_new.clone_from(&self.last);
                }
            }
        }
        Ok(())
    }
}
