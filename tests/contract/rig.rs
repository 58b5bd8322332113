//! Each back end, opened for a user and a project.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use autopilot_core::{
    Checkpoint, CheckpointQuery, CostQuery, Entry, NewProject, ProjectId, Receipt, Record, Store,
    Totals,
};
use autopilot_server::database;
use autopilot_store_local::files::{LocalStore, Site};
use autopilot_store_local::sql::{Db, SqlStore};

use crate::support::Sandbox;
use crate::support::records::{self, lane, log_query, whole_log};
use crate::support::tower::Tower;

pub(super) enum Backend {
    Files,
    Databases(Vec<Db>),
    Towers { towers: Vec<Tower>, tokens: [String; 2] },
}

impl Backend {
    /// One database, opened `count` times at once.
    pub(super) fn database(location: &str, count: usize) -> Self {
        let all = futures::future::try_join_all((0..count).map(|_| database::open(location)));
        Self::Databases(
            tokio::runtime::Handle::current().block_on(all).expect("the database opens"),
        )
    }

    pub(super) fn towers(sandbox: &Sandbox, args: &[&str], count: usize) -> Self {
        let towers: Vec<_> = (0..count).map(|_| Tower::start_with(sandbox, args)).collect();
        let tokens = ["dev", "lead"].map(|user| towers[0].user(user, "member"));
        Self::Towers { towers, tokens }
    }
}

pub(super) struct Rig {
    backend: Backend,
    sandbox: Sandbox,
}

impl Rig {
    pub(super) fn new(backend: impl FnOnce(&Sandbox) -> Backend) -> Self {
        let sandbox = Sandbox::new();
        Self { backend: backend(&sandbox), sandbox }
    }

    pub(super) fn has_users(&self) -> bool {
        !matches!(self.backend, Backend::Files)
    }

    /// `user`, who is `dev` or `lead`, in their own clone of the project `name`.
    pub(super) async fn open(&self, user: &str, name: &str) -> Caller<'_> {
        let root = self.sandbox.in_folder(format!("{user}/{name}")).project;
        let details =
            records::project(&root.to_string_lossy(), Some(&format!("example.com/{name}")));
        let stores: Vec<Arc<dyn Store>> = match &self.backend {
            Backend::Files => {
                let described = details.clone();
                vec![Arc::new(LocalStore::new(Site {
                    root,
                    key: details.key.clone(),
                    data_dir: self.sandbox.path("~/autopilot"),
                    user: Some(user.into()),
                    describe: Box::new(move || described.clone()),
                    branch: Box::new(|| lane("main")),
                    warn: Box::new(|warning| panic!("{warning}")),
                }))]
            }
            Backend::Databases(all) => {
                all.iter().map(|db| Arc::new(SqlStore::new(db.clone(), user)) as _).collect()
            }
            Backend::Towers { towers, tokens } => {
                let token = &tokens[usize::from(user == "lead")];
                towers
                    .iter()
                    .map(|tower| Arc::new(crate::support::store::client(tower, token)) as _)
                    .collect()
            }
        };
        let project = stores[0].project_register(&details).await.expect("the project registers");
        Caller { rig: self, stores, turn: AtomicUsize::new(0), details, project }
    }
}

/// One user in one registered project.
pub(super) struct Caller<'a> {
    rig: &'a Rig,
    stores: Vec<Arc<dyn Store>>,
    turn: AtomicUsize,
    pub(super) details: NewProject,
    pub(super) project: ProjectId,
}

impl Caller<'_> {
    /// The store, on each replica in turn.
    pub(super) fn store(&self) -> &dyn Store {
        &*self.stores[self.turn.fetch_add(1, Ordering::Relaxed) % self.stores.len()]
    }

    pub(super) async fn teammate(&self) -> Caller<'_> {
        self.rig.open("lead", &self.details.name).await
    }

    /// The same user in another project.
    pub(super) async fn elsewhere(&self) -> Caller<'_> {
        self.rig.open("dev", &format!("{}-2", self.details.name)).await
    }

    pub(super) async fn write(&self, record: Record) -> Receipt {
        self.store().write(self.project, record).await.expect("the record is stored")
    }

    pub(super) async fn write_all(&self, records: Vec<Record>) -> Vec<Receipt> {
        let outcomes = self.store().write_all(self.project, records).await.expect("a batch");
        outcomes.into_iter().map(|outcome| outcome.expect("the record is stored")).collect()
    }

    pub(super) async fn latest(&self, lane_name: &str) -> Option<Checkpoint> {
        let query = CheckpointQuery::Latest(lane(lane_name));
        self.store().checkpoint_load(self.project, &query).await.expect("loading works")
    }

    pub(super) async fn latest_task(&self, lane_name: &str) -> String {
        let latest = self.latest(lane_name).await.expect("a checkpoint");
        latest.state.task().expect("a task").into_owned()
    }

    /// Every entry, newest first.
    pub(super) async fn log(&self) -> Vec<Entry> {
        whole_log(self.store(), self.project, log_query(100)).await
    }

    pub(super) async fn spent(&self) -> Totals {
        self.store().cost_report(&CostQuery::all_of(self.project)).await.expect("a report").total
    }
}
