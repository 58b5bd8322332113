//! Takes usage from agents' transcripts to where its project keeps its state. `cost import`, hooks
//! and `takeoff` all come through here.
//!
//! **Invariant:** a cursor is saved only once the usage before it is stored or queued.

mod cursors;
mod headless;
mod routes;

use std::collections::HashMap;
use std::sync::Arc;

use autopilot_core::{CostRecord, Lane, Prices, Record};
use autopilot_detect::Environment;
use autopilot_store_local::ledger::Ledger;
use autopilot_store_local::sql::Stored;
use autopilot_store_local::transcripts::{self, AgentDirs, Batch, Job, Problem, Transcript};
use jiff::Timestamp;
use serde::Serialize;

use self::cursors::Cursors;
pub(crate) use self::headless::{headless, headless_at_end};
use self::routes::{Destination, Routes};
use crate::backend::{self, Backend};
use crate::context::Context;
use crate::error::CliResult;

/// How many records are written at a time. On the way to a tower or the outbox, each is copied several times.
const SEND_RECORDS: usize = 2_000;

/// What this project's usage is filed under, where the transcript doesn't say.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tags {
    /// A named lane, which outranks the git branch in the transcript.
    pub(crate) lane: Option<Lane>,
    pub(crate) phase: Option<String>,
}

impl Tags {
    fn put_on(&self, record: &mut CostRecord) {
        record.phase.clone_from(&self.phase);
        if self.lane.is_some() {
            record.stamp.lane.clone_from(&self.lane);
        }
    }
}

/// What became of the replies that were read.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Summary {
    /// Stored for the first time, or with a larger count than before.
    pub(crate) imported: u64,
    /// Known already.
    pub(crate) duplicates: u64,
    /// Waiting in the outbox.
    pub(crate) queued: u64,
    /// How many of them all belong to other projects.
    pub(crate) other_projects: u64,
    /// How many of them all have no price.
    pub(crate) unpriced: u64,
    /// Files and folders that couldn't be read.
    pub(crate) unreadable: u64,
    /// What the user should know.
    pub(crate) warnings: Vec<String>,
    /// The time of this project's earliest reply.
    #[serde(skip)]
    pub(crate) earliest: Option<Timestamp>,
}

impl Summary {
    fn note(&mut self, problem: &Problem) {
        self.unreadable += u64::from(matches!(problem, Problem::File(_)));
        self.warnings.push(problem.to_string());
    }

    fn count(&mut self, duplicate: bool) {
        *if duplicate { &mut self.duplicates } else { &mut self.imported } += 1;
    }

    /// Writes `records` through `backend`, which may queue them.
    async fn send(&mut self, backend: &Backend, records: &[CostRecord]) -> CliResult {
        for some in records.chunks(SEND_RECORDS) {
            for written in
                backend.write_all(some.iter().cloned().map(Record::Cost).collect()).await?
            {
                if written.queued { self.queued += 1 } else { self.count(written.duplicate) }
            }
        }
        Ok(())
    }
}

/// Where Claude Code and Codex keep their transcripts.
pub(crate) fn agent_dirs(env: &Environment) -> AgentDirs {
    let mut claude = vec![env.claude_dir()];
    if env.var("CLAUDE_CONFIG_DIR").is_none() {
        let config = env.var("XDG_CONFIG_HOME").map_or(env.homes.user.join(".config"), Into::into);
        claude.push(config.join("claude"));
    }
    AgentDirs { claude, codex: env.codex_dir() }
}

/// One pass over some transcripts.
pub(crate) struct Capture<'a> {
    ctx: &'a Context,
    backend: &'a Backend,
    ledger: Ledger,
    cursors: Cursors,
    jobs: Vec<Job>,
    summary: Summary,
    /// Whether a transcript that names no folder is this project's. It is, if somebody named the file.
    pub(crate) owns_unplaced: bool,
}

impl<'a> Capture<'a> {
    /// Works out which of the `found` transcripts have something new.
    pub(crate) fn new(
        ctx: &'a Context,
        backend: &'a Backend,
        ledger: Ledger,
        found: Vec<Result<Transcript, Problem>>,
    ) -> CliResult<Self> {
        let mut summary = Summary::default();
        let found = found.into_iter().filter_map(|it| it.map_err(|it| summary.note(&it)).ok());
        let cursors = Cursors::new(ctx, backend);
        let jobs = cursors.jobs(&ledger, found.collect())?;
        Ok(Self { ctx, backend, ledger, cursors, jobs, summary, owns_unplaced: true })
    }

    /// How many bytes there are to read.
    pub(crate) fn bytes(&self) -> u64 {
        self.jobs.iter().map(Job::bytes).sum()
    }

    /// Reads and stores what is new, telling `progress` of the bytes as they are read.
    pub(crate) async fn run(
        mut self,
        tags: &Tags,
        progress: impl FnMut(u64),
    ) -> CliResult<Summary> {
        if self.jobs.is_empty() {
            return Ok(self.summary);
        }
        let mut routes = Routes::new(self.ctx, self.backend, self.owns_unplaced)?;
        let jobs = std::mem::take(&mut self.jobs);
        for batch in transcripts::scan(jobs, &self.ctx.env.codex_dir(), progress) {
            let records = self.sort(&batch, &mut routes, tags)?;
            self.store(batch, records, &mut routes).await?;
        }
        self.summary.warnings.append(&mut routes.warnings);
        Ok(self.summary)
    }

    /// The batch's records, priced and tagged, in a list for each route.
    fn sort(
        &mut self,
        batch: &Batch,
        routes: &mut Routes<'_>,
        tags: &Tags,
    ) -> CliResult<Vec<Vec<CostRecord>>> {
        let author = backend::local::user(self.ctx);
        let mut records: Vec<Vec<CostRecord>> = Vec::new();
        let mut settings = HashMap::new();
        for reply in &batch.replies {
            let (route, tariff) =
                settings.entry(Arc::as_ptr(&reply.setting)).or_insert_with(|| {
                    let route = routes.find(&reply.setting);
                    let prices: &Prices = &routes.all[route].prices;
                    (route, prices.tariff(&reply.setting.model))
                });
            let cost = tariff.as_ref().map(|tariff| tariff.request(&reply.tokens, reply.at));
            let mut record = reply.record(cost.filter(|&cost| cost <= CostRecord::MAX_COST));
            record.stamp.author.clone_from(&author);
            self.summary.unpriced += u64::from(record.cost.is_none());
            if routes.all[*route].is_ours {
                tags.put_on(&mut record);
                self.summary.earliest =
                    Some(reply.at.min(self.summary.earliest.unwrap_or(reply.at)));
            } else {
                self.summary.other_projects += 1;
            }
            records.resize_with(routes.all.len(), Vec::new);
            records[*route].push(record);
        }
        Ok(records)
    }

    async fn store(
        &mut self,
        batch: Batch,
        records: Vec<Vec<CostRecord>>,
        routes: &mut Routes<'_>,
    ) -> CliResult {
        batch.problems.iter().for_each(|problem| self.summary.note(problem));
        self.summary.duplicates += batch.copies;
        let mut kept = Vec::with_capacity(batch.replies.len());
        drop(batch.replies);
        for (route, records) in routes.all.iter_mut().zip(records).filter(|it| !it.1.is_empty()) {
            match &route.destination {
                Destination::Ledger => {}
                Destination::Ours => {
                    self.summary.send(self.backend, &records).await?;
                    continue;
                }
                Destination::Tower(detection) => {
                    let send = async |other: &Backend| self.summary.send(other, &records).await;
                    match self.backend.beside(&route.ctx, detection, send).await {
                        Ok(()) => continue,
                        Err(error) => routes.warnings.push(route.keep_in_ledger(&error)),
                    }
                }
            }
            let project = route.in_ledger(&self.ledger).await?;
            kept.extend(records.into_iter().map(|record| (project, record)));
        }
        for stored in self.ledger.capture(kept, self.cursors.entries(batch.cursors))? {
            self.summary.count(stored == Stored::Duplicate);
        }
        Ok(())
    }
}
