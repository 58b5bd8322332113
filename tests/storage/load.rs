//! Writers that keep a tower busy, and remember what it acknowledged.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use autopilot_core::{CostOrigin, CostQuery, PageQuery, ProjectId, Record, RecordId, Store};
use autopilot_store_mcp::TowerStore;
use rand::SeedableRng;
use rand::rngs::StdRng;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use crate::support::records::{activity, any_cost, checkpoint, log_query, project, whole_log};
use crate::support::tower::Tower;
use crate::support::{store, wait_for};

const WRITERS: u64 = 32;

#[derive(Default)]
struct Progress {
    acknowledged: AtomicUsize,
    outages: AtomicUsize,
    stopping: AtomicBool,
}

pub(super) struct Load {
    pub(super) runtime: Runtime,
    pub(super) project: ProjectId,
    progress: Arc<Progress>,
    writers: Vec<JoinHandle<Vec<Record>>>,
}

impl Load {
    pub(super) fn start(tower: &Tower, token: &str) -> Self {
        let runtime = Runtime::new().expect("a runtime");
        let (client, details) = (store::client(tower, token), project("/src/app", None));
        let project = runtime.block_on(client.project_register(&details)).expect("it registers");
        let progress = Arc::new(Progress::default());
        let start = |seed| {
            runtime.spawn(write(store::client(tower, token), project, seed, progress.clone()))
        };
        let writers = (0..WRITERS).map(start).collect();
        Self { runtime, project, progress, writers }
    }

    /// Waits until `count` more writes are acknowledged.
    pub(super) fn advance(&self, count: usize) {
        self.wait("writes to be acknowledged", &self.progress.acknowledged, count);
    }

    /// Waits until `count` more writes have failed.
    pub(super) fn suffer(&self, count: usize) {
        self.wait("writes to fail", &self.progress.outages, count);
    }

    fn wait(&self, what: &str, counter: &AtomicUsize, count: usize) {
        let goal = counter.load(SeqCst) + count;
        wait_for(what, || {
            assert!(!self.writers.iter().any(JoinHandle::is_finished), "a writer has failed");
            (counter.load(SeqCst) >= goal).then_some(())
        });
    }

    /// Lets each writer finish the record that it is on, and gives all that were acknowledged.
    pub(super) fn stop(&mut self) -> Vec<Record> {
        self.progress.stopping.store(true, SeqCst);
        let all = futures::future::try_join_all(self.writers.drain(..));
        self.runtime.block_on(all).expect("no writer fails").concat()
    }

    /// Stops, and checks that the tower holds each acknowledged record once, and no other.
    pub(super) fn assert_each_write_is_stored_once(mut self, tower: &Tower, token: &str) {
        let (mut entries, mut checkpoints, mut costs) = (Vec::new(), Vec::new(), (0, 0));
        for record in self.stop() {
            match record {
                Record::Entry(entry) => entries.push(entry.stamp.id),
                Record::Checkpoint(checkpoint) => checkpoints.push(checkpoint.stamp.id),
                Record::Cost(cost) => costs = (costs.0 + 1, costs.1 + cost.tokens.total()),
            }
        }
        let sorted = |mut ids: Vec<RecordId>| {
            ids.sort();
            ids
        };
        let store = store::client(tower, token);
        self.runtime.block_on(async {
            let log = whole_log(&store, self.project, log_query(1000)).await;
            assert_eq!(sorted(log.iter().map(|entry| entry.stamp.id).collect()), sorted(entries));
            let (mut query, mut saved) = (PageQuery::first(1000), Vec::new());
            loop {
                let page = store.checkpoint_list(self.project, &query).await.expect("a page");
                saved.extend(page.items.iter().map(|checkpoint| checkpoint.stamp.id));
                let Some(next) = page.next_cursor else { break };
                query.cursor = Some(next);
            }
            assert_eq!(sorted(saved), sorted(checkpoints));
            let spent =
                store.cost_report(&CostQuery::all_of(self.project)).await.expect("a report").total;
            assert_eq!((spent.records, spent.tokens.total()), costs);
        });
    }
}

/// Sends each record until it is acknowledged, as the outbox would, and never after that.
async fn write(
    store: TowerStore,
    project: ProjectId,
    seed: u64,
    progress: Arc<Progress>,
) -> Vec<Record> {
    let (mut random, mut acknowledged) = (StdRng::seed_from_u64(seed), Vec::new());
    while !progress.stopping.load(SeqCst) {
        let mut cost = any_cost(&mut random, 5);
        cost.origin = CostOrigin::Captured;
        let record = match acknowledged.len() % 4 {
            0 => Record::Cost(cost),
            1 => Record::Checkpoint(checkpoint(cost.stamp, "under load")),
            _ => activity(cost.stamp, "under \0 load, 'añ€𝄞' \\"),
        };
        while let Err(error) = store.write(project, record.clone()).await {
            assert!(
                error.is_outage() && !error.to_string().contains("no answer within 60"),
                "{error:?}"
            );
            progress.outages.fetch_add(1, SeqCst);
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        acknowledged.push(record);
        progress.acknowledged.fetch_add(1, SeqCst);
    }
    acknowledged
}
