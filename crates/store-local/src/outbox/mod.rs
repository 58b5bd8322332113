//! What waits for a tower: records and run events that could not be sent when they were made.
//!
//! The [`Outbox`] keeps them in the ledger, and a [`Courier`] takes them to one tower.
//!
//! **Invariant:** a row leaves only when its tower has stored it, or when the user discards it.
//!
//! **Invariant:** a row goes only to the tower and the user that it was queued for.
//!
//! **Invariant:** while a row exists, so does a flag file in `outbox/`. A command that finds no flag
//! doesn't open the ledger.

mod courier;
mod drain;
mod offline;
mod review;
mod untracked;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use autopilot_core::run::RunPush;
use autopilot_core::{Invalid, NewProject, Record, RecordId, StoreError, StoreResult, time};
use serde::Serialize;

pub use courier::{Courier, Remote};
pub use drain::Delivery;
pub use review::{Queued, Waiting};
pub(crate) use untracked::Untracked;

use crate::durable::sync_parent;
use crate::ledger::Ledger;
use crate::sql;
use crate::sql::Statement;

/// One user's outbox. Making one costs nothing, and clones share the ledger once it is open.
#[derive(Debug, Clone)]
pub struct Outbox {
    data_folder: PathBuf,
    ledger: Arc<OnceLock<Ledger>>,
}

/// Whom a row is for.
#[derive(Debug, Clone, Default)]
pub(crate) struct Address {
    pub(crate) tower: Option<String>,
    pub(crate) owner: Option<String>,
}

/// A row that is about to be queued.
pub(crate) struct Item {
    kind: &'static str,
    root: String,
    subject: String,
    payload: String,
    rejected: Option<String>,
}

impl Item {
    fn record(project: &NewProject, record: &Record) -> StoreResult<Self> {
        let kind = match record {
            Record::Checkpoint(_) => "checkpoint",
            Record::Entry(_) => "entry",
            Record::Cost(_) => "cost",
        };
        let (root, subject) = (project.key.path.clone(), to_json(project)?);
        Ok(Self { kind, root, subject, payload: to_json(record)?, rejected: None })
    }

    pub(crate) fn run(root: &str, folder: &Path, push: &RunPush) -> StoreResult<Self> {
        let (root, subject) = (root.to_owned(), folder.to_string_lossy().into_owned());
        Ok(Self { kind: "run", root, subject, payload: to_json(push)?, rejected: None })
    }

    /// The same row, set aside from the start if `error` won't pass.
    pub(crate) fn after(self, error: &StoreError) -> Self {
        Self { rejected: is_for_good(error).then(|| error.to_string()), ..self }
    }

    fn insert(self, to: &Address) -> Statement {
        sql!(
            "INSERT INTO outbox (tower, owner, kind, root, subject, queued_at, payload, rejected)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
            to.tower.as_ref(),
            to.owner.as_ref(),
            self.kind,
            self.root,
            self.subject,
            time::now(),
            self.payload,
            self.rejected
        )
    }
}

fn to_json(value: &impl Serialize) -> StoreResult<String> {
    Ok(serde_json::to_string(value).map_err(|error| Invalid(error.to_string()))?)
}

/// Whether the fault is in what was sent, so that sending it again can't help.
pub fn is_for_good(error: &StoreError) -> bool {
    matches!(error, StoreError::Invalid(_) | StoreError::NotFound(_))
}

/// The right to add rows and to raise and lower flags.
struct Held {
    _file: File,
}

impl Outbox {
    /// The outbox in the user's data folder.
    pub fn new(data_folder: &Path) -> Self {
        Self { data_folder: data_folder.to_owned(), ledger: Arc::default() }
    }

    fn ledger(&self) -> StoreResult<&Ledger> {
        if let Some(ledger) = self.ledger.get() {
            return Ok(ledger);
        }
        let ledger = Ledger::open(&self.data_folder)?;
        Ok(self.ledger.get_or_init(|| ledger))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.data_folder.join("outbox").join(name)
    }

    /// Makes `outbox/`. It holds checkpoints, so it is its owner's alone.
    fn create_folder(&self) -> StoreResult<()> {
        let folder = self.data_folder.join("outbox");
        if folder.is_dir() {
            return Ok(());
        }
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let created = builder.recursive(true).create(&folder);
        created.and_then(|()| sync_parent(&folder)).map_err(StoreError::io(&folder))
    }

    /// The flag that says that rows wait for `tower`, or with none, that there are any rows at all.
    fn flag(&self, tower: Option<&str>) -> PathBuf {
        let digest = tower.map(|tower| format!("-{}", RecordId::derive(tower.as_bytes())));
        self.file(&format!("waiting{}", digest.unwrap_or_default()))
    }

    fn is_flagged(&self, tower: Option<&str>) -> bool {
        self.flag(tower).exists()
    }

    fn hold(&self) -> StoreResult<Held> {
        self.create_folder()?;
        let path = self.file("lock");
        let file = File::create(&path).and_then(|file| file.lock().map(|()| file));
        Ok(Held { _file: file.map_err(StoreError::io(&path))? })
    }

    /// Raises flags. That comes before the rows, so a crash can only leave a flag too many.
    fn raise(&self, _: &Held, tower: Option<&str>) -> StoreResult<()> {
        for flag in [self.flag(None), self.flag(tower)].iter().filter(|flag| !flag.exists()) {
            File::create(flag).and_then(|_| sync_parent(flag)).map_err(StoreError::io(flag))?;
        }
        Ok(())
    }

    /// Lowers the flags that no row needs any more.
    fn lower(&self, tower: Option<&str>) -> StoreResult<()> {
        let _held = self.hold()?;
        let for_tower = "SELECT 1 FROM outbox WHERE tower = $1 AND rejected IS NULL LIMIT 1";
        let checks = tower.map(|name| (tower, sql!(for_tower, name))).into_iter();
        for (tower, query) in checks.chain([(None, sql!("SELECT 1 FROM outbox LIMIT 1"))]) {
            let flag = self.flag(tower);
            if flag.exists() && self.ledger()?.rows(query)?.is_empty() {
                std::fs::remove_file(&flag).map_err(StoreError::io(&flag))?;
            }
        }
        Ok(())
    }

    fn add_held(&self, held: &Held, to: &Address, items: Vec<Item>) -> StoreResult<()> {
        self.raise(held, to.tower.as_deref())?;
        self.ledger()?.write(items.into_iter().map(|item| item.insert(to)).collect()).map(drop)
    }

    /// Queues rows, all or none. They are on disk when this returns.
    pub(crate) fn add(&self, to: &Address, items: Vec<Item>) -> StoreResult<()> {
        self.add_held(&self.hold()?, to, items)
    }

    /// Whether any of the events of the run in `folder` wait, or are set aside.
    pub(crate) fn has_run(&self, folder: &Path) -> StoreResult<bool> {
        let query =
            "SELECT 1 FROM outbox WHERE subject = $1 AND kind IN ('run', 'untracked') LIMIT 1";
        let query = sql!(query, &*folder.to_string_lossy());
        Ok(self.is_flagged(None) && !self.ledger()?.rows(query)?.is_empty())
    }
}
