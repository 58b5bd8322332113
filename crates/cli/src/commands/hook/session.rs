//! The steps that a hook takes for a session: resuming, saving, and capturing usage.

use std::cell::OnceCell;

use autopilot_core::session::Known;
use autopilot_core::{Checkpoint, Entry, EntryKind, Lane, Record, Stamp, State, briefing, time};
use autopilot_store_local::ledger::Ledger;
use autopilot_store_local::transcripts;

use super::changed_files::ChangedFiles;
use super::event::{Answer, Event, Kind};
use super::notes::{Note, Notes};
use crate::backend::Backend;
use crate::backend::unattended::{Latest, Provenance};
use crate::capture::{Capture, Tags};
use crate::context::Context;
use crate::error::CliResult;
use crate::output::checkpoint::{cautions, facts};

pub(super) struct Session<'a> {
    pub(super) ctx: &'a Context,
    pub(super) backend: &'a Backend,
    pub(super) event: &'a Event<'a>,
    pub(super) answer: Answer,
    lane: Option<Lane>,
    notes: OnceCell<Notes>,
    latest: OnceCell<Latest>,
    queued: u64,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        ctx: &'a Context,
        backend: &'a Backend,
        event: &'a Event<'a>,
    ) -> CliResult<Self> {
        let mut answer = Answer::default();
        // The agent hides a hook's stderr, where these went.
        if event.kind == Kind::SessionStart {
            answer.notices.clone_from(&backend.detection.warnings);
        }
        let (notes, latest) = Default::default();
        Ok(Self { ctx, backend, event, answer, lane: ctx.lane()?, notes, latest, queued: 0 })
    }

    /// A step's result. If it failed, the user is told what didn't happen, and why.
    pub(super) fn attempt<T>(&mut self, what: &str, result: CliResult<T>) -> Option<T> {
        let tell = |error: crate::error::CliError| {
            let hint = error.hints.last().map_or("run `autopilot doctor`", String::as_str);
            self.answer.notices.push(format!("{what}: {} ({hint}).", error.cause));
        };
        result.map_err(tell).ok()
    }

    /// All that the steps have to say.
    pub(super) fn answer(mut self) -> Answer {
        let outage = self.latest.get().and_then(|latest| latest.outage.as_ref());
        if self.queued > 0 || outage.is_some() {
            let cause = outage.map(|cause| format!(" ({cause})")).unwrap_or_default();
            self.answer.notices.push(format!(
                "Control Tower unavailable{cause}. Records are queued in the outbox until it is back; `autopilot doctor` helps."
            ));
        }
        self.answer
    }

    pub(super) fn notes(&self) -> CliResult<&Notes> {
        if let Some(notes) = self.notes.get() {
            return Ok(notes);
        }
        let ledger = Ledger::open(&self.ctx.env.homes.data)?;
        let root = self.ctx.workspace.root().to_string_lossy();
        let session = self.event.session_id.as_deref().unwrap_or(&root);
        Ok(self.notes.get_or_init(|| Notes::new(ledger, session)))
    }

    async fn latest(&self) -> CliResult<&Latest> {
        if let Some(latest) = self.latest.get() {
            return Ok(latest);
        }
        let latest = self.backend.latest(self.lane.as_ref()).await?;
        Ok(self.latest.get_or_init(|| latest))
    }

    /// Hands the agent the last checkpoint.
    pub(super) async fn resume(&mut self) -> CliResult {
        let Some((checkpoint, provenance)) = &self.latest().await?.checkpoint else {
            return Ok(());
        };
        let mut heading =
            format!("Autopilot's last checkpoint of this project. {}.", facts(checkpoint));
        heading.push_str(match provenance {
            Provenance::Stored => "",
            Provenance::Queued => " The Control Tower is unavailable: this one is queued in the outbox.",
            Provenance::LastSeen => {
                " The Control Tower is unavailable: this is the one last seen, and there may be a newer one."
            }
        });
        for caution in cautions(checkpoint, &self.backend.viewer(self.ctx)?) {
            heading = format!("{heading} {caution}");
        }
        self.answer.context = Some(briefing(&heading, &checkpoint.state));
        Ok(())
    }

    /// Saves the last checkpoint with what is known added, unless that adds nothing.
    pub(super) async fn save(&mut self) -> CliResult {
        let workspace = &self.ctx.workspace;
        let commit = workspace.commit();
        let branch = workspace.branch().map(|branch| branch.to_string());
        let in_git = commit.is_some() || branch.is_some();
        let git = in_git.then(|| ChangedFiles::ask(workspace.root())).flatten();
        let Latest { checkpoint, outage } = self.latest().await?;
        let last = checkpoint.as_ref().map(|(checkpoint, _)| checkpoint);
        // The project's files are enough to save, so a ledger that can't be opened only leaves out the todos.
        let notes = self.notes().ok();
        let noted = notes.map(Notes::known).transpose()?.unwrap_or_default();
        let known = Known { branch, changed_files: git.and_then(ChangedFiles::wait), ..noted };

        let moved = last.filter(|last| commit.is_some() && last.commit != commit);
        let state = known.added_to(last.map_or(&State::default(), |last| &last.state));
        let mut queued = false;
        if let Some(state) = state.or(moved.map(|last| last.state.clone())) {
            let ending = self.event.kind == Kind::SessionEnd;
            let name = if ending { "End of session" } else { "Before compaction" };
            let mut stamp = Stamp::now(self.lane.clone());
            // During an outage the tower may hold better state than is known here, and must keep it on top.
            let record = match (outage, last) {
                (Some(_), None) => {
                    let message =
                        format!("{name}: {}", serde_json::Value::from(state.into_fields()));
                    Record::Entry(Entry { stamp, kind: EntryKind::Activity, message })
                }
                (outage, last) => {
                    if let (Some(_), Some(last)) = (outage, last) {
                        stamp.created_at = time::just_after(last.stamp.created_at);
                    }
                    Record::Checkpoint(Checkpoint {
                        name: Some(name.to_owned()),
                        commit,
                        context_usage_pct: notes.and_then(|it| it.get(Note::ContextUsage).ok()?),
                        hold: last.is_some_and(|last| last.hold),
                        ..Checkpoint::new(stamp, state)
                    })
                }
            };
            queued = self.backend.write_at_any_time(record).await?.queued;
        }
        // A session that is resumed names its open tasks by their ids.
        if self.event.kind == Kind::SessionEnd && known.todos.iter().all(|todo| !todo.open) {
            notes.map(Notes::clear).transpose()?;
        }
        self.queued += u64::from(queued);
        Ok(())
    }

    /// Stores the usage in the new part of the session's transcripts.
    pub(super) async fn capture(&mut self, has_budget: bool) -> CliResult {
        let place = |path| self.ctx.env.cwd.join(path);
        let main = self.event.transcript_path.iter().filter(|path| !path.as_os_str().is_empty());
        let mut found: Vec<_> =
            main.flat_map(|path| transcripts::of_session(&place(path))).collect();
        let subagent = self.event.agent_transcript_path.iter().filter(|path| path.is_file());
        found.extend(subagent.flat_map(|path| transcripts::find(&place(path))));
        if found.is_empty() {
            return Ok(());
        }
        let notes = self.notes()?;
        let capture = Capture::new(self.ctx, self.backend, notes.ledger.clone(), found)?;
        let mut tags = Tags { lane: self.ctx.named_lane()?, phase: None };
        if capture.bytes() > 0 {
            tags.phase = self.phase().await;
        }
        let summary = capture.run(&tags, drop).await?;
        if let Some(earliest) = summary.earliest.filter(|_| has_budget)
            && notes.get::<String>(Note::Began)?.is_none()
        {
            notes.put(Note::Began, time::to_micros(earliest))?;
        }
        self.queued += summary.queued;
        self.answer.notices.extend(summary.warnings);
        Ok(())
    }

    /// The phase that `takeoff` names, else the last checkpoint's. Usage is stored with or without one.
    async fn phase(&self) -> Option<String> {
        match self.ctx.named_phase() {
            None => self.latest().await.ok()?.phase(),
            named => named,
        }
    }

    /// Whether a step has found the tower unavailable.
    pub(super) fn is_offline(&self) -> bool {
        self.queued > 0 || self.latest.get().is_some_and(|latest| latest.outage.is_some())
    }
}
