//! Starting runs and adding to them.

use autopilot_core::run::{
    Event, Line, Logged, NewRun, Pushed, RunIndex, RunKey, RunName, RunPush, RunStatus, Seq,
    Tracking, Which, Writer,
};
use autopilot_core::text::shorten;
use autopilot_core::{Invalid, ProjectId, Store, StoreResult, time};
use autopilot_store_local::sql;
use autopilot_store_local::sql::{SqlStore, Statement};
use jiff::Timestamp;

use super::SqlRuns;

/// How much of a task a listing shows, in characters.
const TASK_LENGTH: usize = 200;

const COUNT_BETWEEN: &str =
    "(SELECT COUNT(*) FROM run_events WHERE run = $1 AND seq BETWEEN $2 AND $3)";

fn not_yours(owner: &str) -> Invalid {
    Invalid(format!("this run was started by `{owner}`, and only they may add to it"))
}

/// `inserts`, which add some of `events`, between the statements that keep the run's row true.
fn with_summary(key: RunKey, events: &[Logged<'_>], inserts: Vec<Statement>) -> Vec<Statement> {
    let seqs = || events.iter().map(|logged| logged.seq.get());
    let (Some(first), Some(last)) = (seqs().min(), seqs().max()) else { return inserts };
    let (mut status, mut phase, mut waiting) = (None, None, None);
    for Logged { event, .. } in events {
        status = event.ending().map(<&str>::from).or(status);
        match event {
            Event::PhaseStarted { phase: entered }
            | Event::PhaseCompleted { phase: entered, .. } => {
                phase = Some(<&str>::from(entered));
            }
            Event::WaitingForInput { reason } => waiting = Some(<&str>::from(reason)),
            Event::InputReceived => waiting = Some(""),
            _ => {}
        }
    }
    let at: Option<Timestamp> = events.last().and_then(|logged| logged.t.parse().ok());
    let direct = events.iter().any(|logged| logged.seq.writer() == Writer::Tower);
    let key = key.to_string();
    // Some lines may be here already, so those in their range are taken off the count and added again.
    let before = format!(
        "UPDATE runs SET events = events - {COUNT_BETWEEN} WHERE id = $1 AND last_seq >= $2"
    );
    // Lines that come late, behind newer ones, don't turn the run back.
    let after = format!(
        "UPDATE runs SET events = events + {COUNT_BETWEEN},
           status = COALESCE($4, status),
           phase = CASE WHEN last_seq <= $3 THEN COALESCE($5, phase) ELSE COALESCE(phase, $5) END,
           waiting = CASE WHEN COALESCE($4, status) <> 'in_progress' THEN NULL
                          WHEN last_seq <= $3 THEN NULLIF(COALESCE($6, waiting), '') ELSE waiting END,
           updated_at = CASE WHEN last_seq <= $3 THEN COALESCE($7, updated_at) ELSE updated_at END,
           direct = CASE WHEN direct < $8 THEN $8 ELSE direct END,
           last_seq = CASE WHEN last_seq < $3 THEN $3 ELSE last_seq END
         WHERE id = $1 AND EXISTS (SELECT 1 FROM run_events WHERE run = $1 AND seq = $3)"
    );
    let mut statements = vec![sql!(before, &key, first, last)];
    statements.extend(inserts);
    statements.push(sql!(after, &key, first, last, status, phase, waiting, at, direct));
    statements
}

/// Adds a line to a run that hasn't ended. A number that is taken fails the whole write.
fn add_direct(key: RunKey, line: &Line) -> StoreResult<Vec<Statement>> {
    let insert = sql!(
        "INSERT INTO run_events SELECT id, $2, $3 FROM runs WHERE id = $1 AND status = 'in_progress'",
        key.to_string(),
        line.seq.get(),
        &line.text
    );
    Ok(with_summary(key, &[line.read()?], vec![insert]))
}

impl SqlRuns {
    /// Adds a run with no events, unless its key is taken, or it needs a `free_name` and the user has this one.
    fn create(
        &self,
        name: &RunName,
        index: &RunIndex,
        project: Option<ProjectId>,
        free_name: bool,
    ) -> StoreResult<Vec<Statement>> {
        index.check()?;
        let (key, context) = (index.key().to_string(), &index.context);
        let content = serde_json::to_string(index).map_err(|error| Invalid(error.to_string()))?;
        let run = sql!(
            "INSERT INTO runs
             SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, 'in_progress', NULL, NULL, $11, 0, 0, $2, 0
             WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = $1) AND NOT EXISTS
               (SELECT 1 FROM runs WHERE name = $6 AND ticket = $5 AND slug = $4 AND owner = $3 AND $12 = 1)",
            &key,
            context.started_at.parse().unwrap_or_else(|_| time::now()),
            &self.user,
            name.project_slug.as_str(),
            name.ticket_id.as_str(),
            name.run_id.as_str(),
            project,
            &context.project_root,
            &context.branch,
            &*shorten(&context.task, TASK_LENGTH),
            index.autopilot.as_ref().is_some_and(|tracking| tracking.late),
            free_name
        );
        let index =
            "INSERT INTO run_indexes SELECT id, $2 FROM runs WHERE id = $1 ON CONFLICT DO NOTHING";
        Ok(vec![run, sql!(index, &key, content)])
    }

    /// Starts a run for an agent that calls the tower directly, under the first name that is free.
    pub(super) async fn start(
        &self,
        run: &NewRun,
        project: Option<ProjectId>,
    ) -> StoreResult<RunName> {
        let key = RunKey::generate();
        let first =
            Line::new(&Event::RunStarted, Seq::default().next(Writer::Tower, run.now), run.now)?;
        for name in run.names(true) {
            let index = run.index(&name, Tracking { key, tower: None, late: false });
            let mut statements = self.create(&name, &index, project, true)?;
            statements.extend(add_direct(key, &first)?);
            if self.db.write(statements).await?.first().is_some_and(|run| run.changed > 0) {
                return Ok(name);
            }
        }
        Err(Invalid("every name for this run is taken".into()).into())
    }

    /// Adds an event from such an agent.
    pub(super) async fn append(&self, name: &RunName, event: &Event) -> StoreResult<()> {
        let name = Which::Name(name.clone());
        // Another call may take the number, or end the run, between the look and the write.
        loop {
            let (run, last) = self.find(&name).await?;
            if run.user != self.user {
                return Err(not_yours(&run.user).into());
            }
            if run.status != RunStatus::InProgress {
                return Ok(event.check_after_end(run.status)?);
            }
            let now = time::now();
            let line = Line::new(event, last.next(Writer::Tower, now), now)?;
            let outcomes = self.db.try_write(add_direct(run.key, &line)?).await?;
            if outcomes.is_some_and(|outcomes| outcomes.get(1).is_some_and(|line| line.changed > 0))
            {
                return Ok(());
            }
        }
    }

    pub(super) async fn push(&self, push: &RunPush) -> StoreResult<Pushed> {
        let events = push.lines.iter().map(Line::read).collect::<Result<Vec<_>, _>>()?;
        let key = push.key.to_string();
        if let Some(head) = &push.head {
            if head.index.key() != push.key {
                return Err(Invalid("the index is another run's".into()).into());
            }
            let projects = SqlStore::new(self.db.clone(), &self.user);
            let project = projects.project_register(&head.project).await?;
            self.db.write(self.create(&head.name, &head.index, Some(project), false)?).await?;
        }
        // Neither a run's owner nor its lines ever change, so this still holds at the write.
        let standing = sql!(
            "SELECT owner, (SELECT COUNT(*) FROM run_events WHERE run = $1 AND seq = $2)
             FROM runs WHERE id = $1",
            &key,
            push.after.map(Seq::get)
        );
        let gap = Pushed { stored: 0, gap: true };
        let Some(standing) = self.db.row(standing).await? else { return Ok(gap) };
        if push.after.is_some() && !standing.get::<bool>(1)? {
            return Ok(gap);
        }
        if events.is_empty() {
            return Ok(Pushed { stored: 0, gap: false });
        }
        if standing.get::<&str>(0)? != self.user {
            return Err(not_yours(standing.get(0)?).into());
        }
        let insert = "INSERT INTO run_events VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        let inserts = push.lines.iter().map(|line| sql!(insert, &key, line.seq.get(), &line.text));
        let outcomes = self.db.write(with_summary(push.key, &events, inserts.collect())).await?;
        let stored = outcomes.iter().skip(1).take(events.len()).filter(|line| line.changed > 0);
        Ok(Pushed { stored: stored.count(), gap: false })
    }
}
