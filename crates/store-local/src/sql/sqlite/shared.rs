//! SQLite for many callers: one thread that commits in groups, and readers beside it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use async_trait::async_trait;
use autopilot_core::{StoreError, StoreResult};
use futures::channel::oneshot;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::{open, run};
use crate::sql::{Executor, Failure, Outcome, Schema, Sink, Source, Statement};

const READERS: usize = 4;

/// The most writes in one commit, so that the first of them is not kept waiting without end.
const MAX_GROUP: usize = 512;

struct Job {
    statements: Vec<Statement>,
    reply: oneshot::Sender<Result<Vec<Outcome>, Failure>>,
}

impl Job {
    fn answer(self, result: Result<Vec<Outcome>, &rusqlite::Error>) {
        // A caller that has gone away needs no answer.
        drop(self.reply.send(result.map_err(|error| run::failure(error, &describe))));
    }
}

/// A SQLite file in write-ahead mode. Writes that wait together share one sync.
pub struct Shared {
    path: PathBuf,
    // The writer closes last, and alone. Only then does SQLite move its log into the file.
    readers: Crew,
    writer: Crew,
}

/// Threads and their queue.
struct Crew {
    // Fields drop in this order: the queue closes, and then the threads are awaited.
    queue: mpsc::Sender<Job>,
    _threads: Threads,
}

struct Threads(Vec<JoinHandle<()>>);

impl Drop for Threads {
    fn drop(&mut self) {
        for thread in self.0.drain(..) {
            if thread.join().is_err() {
                tracing::error!("a database thread panicked");
            }
        }
    }
}

impl Shared {
    /// Opens the file, which is created if it is missing.
    pub fn open(path: &Path, schema: &Schema) -> StoreResult<Self> {
        Self::start(path, schema).map_err(StoreError::io(path))
    }

    fn start(path: &Path, schema: &Schema) -> io::Result<Self> {
        open::create(path)?;
        let mut writer = open::connect(path).map_err(io::Error::other)?;
        open::migrate(&mut writer, schema)?;
        use_write_ahead_log(&writer).map_err(io::Error::other)?;

        let (writes, queue) = mpsc::channel();
        let named = |name: &str| thread::Builder::new().name(name.into());
        let thread = named("sqlite-writer").spawn(move || write_groups(writer, &queue))?;
        let writer = Crew { queue: writes, _threads: Threads(vec![thread]) };
        let (reads, queue) = mpsc::channel();
        let (queue, mut threads) = (Arc::new(Mutex::new(queue)), Vec::new());
        for _ in 0..READERS {
            let reader = open::connect(path).map_err(io::Error::other)?;
            // In a long log each task's entry is on a page of its own, and 2 MB holds too few.
            let settings = "PRAGMA query_only = ON; PRAGMA cache_size = -8192";
            reader.execute_batch(settings).map_err(io::Error::other)?;
            let queue = Arc::clone(&queue);
            threads.push(named("sqlite-reader").spawn(move || answer_reads(reader, &queue))?);
        }
        let readers = Crew { queue: reads, _threads: Threads(threads) };
        Ok(Self { path: path.to_owned(), readers, writer })
    }

    fn own_connection(&self) -> StoreResult<Connection> {
        open::connect(&self.path).map_err(|error| describe(&error))
    }
}

fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let settings = "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 4000;
        PRAGMA journal_size_limit = 33554432";
    // Changing the mode doesn't wait for locks by itself.
    let mut attempts = 0;
    loop {
        match connection.execute_batch(settings) {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && open::wait_for_lock(attempts) =>
            {
                attempts += 1;
            }
            result => return result,
        }
    }
}

fn describe(error: &rusqlite::Error) -> StoreError {
    StoreError::Database(format!("SQLite: {error}"))
}

fn answer_reads(mut connection: Connection, queue: &Mutex<mpsc::Receiver<Job>>) {
    loop {
        let Ok(job) = queue.lock().recv() else { return };
        match run::read(&mut connection, &job.statements) {
            Ok(outcomes) => job.answer(Ok(outcomes)),
            Err(error) => job.answer(Err(&error)),
        }
    }
}

fn write_groups(mut connection: Connection, queue: &mpsc::Receiver<Job>) {
    while let Ok(first) = queue.recv() {
        let mut group = vec![first];
        match commit(&mut connection, &mut group, queue) {
            Ok(results) => {
                for (job, result) in group.into_iter().zip(results) {
                    match result {
                        Ok(outcomes) => job.answer(Ok(outcomes)),
                        Err(error) => job.answer(Err(&error)),
                    }
                }
            }
            Err(error) => group.into_iter().for_each(|job| job.answer(Err(&error))),
        }
    }
}

/// Commits `group`, and the writes that join it while it runs. One that fails is undone alone.
fn commit(
    connection: &mut Connection,
    group: &mut Vec<Job>,
    queue: &mpsc::Receiver<Job>,
) -> rusqlite::Result<Vec<rusqlite::Result<Vec<Outcome>>>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let step = |text| transaction.prepare_cached(text)?.execute([]);
    let mut results = Vec::new();
    while let Some(job) = group.get(results.len()) {
        step("SAVEPOINT job")?;
        match run::all(&transaction, &job.statements) {
            // A full disk, for one, makes SQLite undo the whole transaction.
            Err(error) if transaction.is_autocommit() => return Err(error),
            Err(error) => {
                step("ROLLBACK TO job")?;
                results.push(Err(error));
            }
            outcomes => results.push(outcomes),
        }
        step("RELEASE job")?;
        if group.len() < MAX_GROUP {
            group.extend(queue.try_recv());
        }
    }
    transaction.commit()?;
    Ok(results)
}

async fn submit(
    queue: &mpsc::Sender<Job>,
    statements: Vec<Statement>,
) -> Result<Vec<Outcome>, Failure> {
    let stopped = || Failure::Other(StoreError::Database("SQLite's thread has stopped".into()));
    let (reply, answer) = oneshot::channel();
    queue.send(Job { statements, reply }).map_err(|_| stopped())?;
    answer.await.map_err(|_| stopped())?
}

#[async_trait]
impl Executor for Shared {
    async fn read(&self, queries: Vec<Statement>) -> StoreResult<Vec<Outcome>> {
        Ok(submit(&self.readers.queue, queries).await?)
    }

    async fn write(&self, statements: Vec<Statement>) -> Result<Vec<Outcome>, Failure> {
        submit(&self.writer.queue, statements).await
    }

    async fn export(&self, queries: Vec<Statement>, sink: Sink<'_>) -> StoreResult<()> {
        run::export(&mut self.own_connection()?, &queries, sink, &describe)
    }

    async fn import(&self, source: Source<'_>) -> StoreResult<()> {
        run::import(&mut self.own_connection()?, source, &describe)
    }
}
