//! Flies a schedule: starts pilots, watches the budget, and saves a checkpoint after each route.

use std::collections::BTreeMap;
use std::process::ChildStdin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use autopilot_core::{
    Budget, BudgetLevel, BudgetReached, Checkpoint, CostQuery, Entry, EntryKind, ExecutionStatus,
    FlightBudget, GroupBy, Prices, Record, Route, RouteId, RouteState, Schedule, Stamp, State,
    Totals,
};
use signal_hook::consts::TERM_SIGNALS;

use super::flight::Flight;
use super::leg::{Landing, Leg};
use super::view::Live;
use super::{limits, waypoint};
use crate::error::{CliError, CliResult, Exit};
use crate::output::Text;

/// How often spending is added up, and Ctrl-C is looked for, while agents run.
const TICK: Duration = Duration::from_millis(250);

enum Event {
    Landed(RouteId, Landing),
    Answered(Question, Option<bool>),
}

enum Question {
    MayFly(RouteId),
    MayPass(BudgetReached),
}

/// Flies until nothing is left or something halts it, and adds a summary to `text`.
pub(super) async fn fly(
    flight: &Flight<'_>,
    schedule: &mut Schedule<'_>,
    last: Option<Checkpoint>,
    text: &mut Text,
) -> CliResult {
    let (budget, remembered) =
        flight.args.limits.resolve(flight.ctx, flight.execution.id, last.as_ref())?;
    let signalled = Arc::new(AtomicBool::new(false));
    for &signal in TERM_SIGNALS {
        signal_hook::flag::register(signal, Arc::clone(&signalled))
            .map_err(|error| CliError::new(Exit::Failed, error))?;
    }
    let (events, inbox) = mpsc::channel();
    let had_work = schedule.first_undone().is_some();
    let mut air = Airspace {
        flight,
        schedule,
        budget: if had_work { budget } else { Budget::default() },
        remembered,
        prices: flight.ctx.prices()?,
        live: Live::new(flight.ctx.out),
        events,
        pilots: BTreeMap::new(),
        asking: false,
        announced: None,
        halt: None,
        spent: Totals::default(),
        is_spent_current: false,
        has_missed_usage: false,
    };
    loop {
        if signalled.load(Ordering::Relaxed) {
            air.stop(CliError::new(Exit::Failed, "interrupted"));
        }
        // With the store away the budget can't be kept, so nothing new starts. What is flying may finish.
        if let Err(error) = air.steer().await {
            air.halt.get_or_insert(error);
        }
        if air.pilots.is_empty() && (air.halt.is_some() || !air.asking) {
            break;
        }
        if let Ok(event) = inbox.recv_timeout(TICK)
            && let Err(error) = air.handle(event).await
        {
            air.halt.get_or_insert(error);
        }
    }
    air.land(text).await
}

/// A route in the air.
struct Flying {
    leg: Leg,
    /// Closing this interrupts the pilot.
    orders: Option<ChildStdin>,
}

/// All that changes during a takeoff.
struct Airspace<'a, 'p> {
    flight: &'a Flight<'a>,
    schedule: &'a mut Schedule<'p>,
    budget: Budget,
    remembered: FlightBudget,
    prices: Prices,
    live: Live,
    events: Sender<Event>,
    pilots: BTreeMap<RouteId, Flying>,
    asking: bool,
    /// The highest level of the budget that the user has been told of.
    announced: Option<BudgetLevel>,
    /// Why nothing more will start.
    halt: Option<CliError>,
    spent: Totals,
    /// Whether the store answered when it was last asked for `spent`.
    is_spent_current: bool,
    /// Whether the user has been told that the agent reports no usage.
    has_missed_usage: bool,
}

impl Airspace<'_, '_> {
    /// Checks the budget, then starts all that may start.
    async fn steer(&mut self) -> CliResult {
        self.add_up().await?;
        if let Some(reached) =
            self.budget.check(&self.spent).filter(|reached| Some(reached.level) > self.announced)
        {
            self.on_budget(reached).await?;
        }
        while let Some(route) = self
            .schedule
            .next(self.flight.args.jobs.get())
            .filter(|_| self.halt.is_none() && !self.asking)
        {
            if route.autonomous || self.flight.args.yes {
                self.launch(route).await?;
            } else {
                self.ask(
                    Question::MayFly(route.id),
                    format!("{} is not autonomous. Fly it now?", route.task()),
                );
            }
        }
        Ok(())
    }

    async fn add_up(&mut self) -> CliResult {
        let Flight { backend, project, execution, .. } = *self.flight;
        let query = CostQuery { by: GroupBy::Lane, ..CostQuery::of_flight(project, &execution) };
        self.is_spent_current = false;
        let report = backend.store.cost_report(&query).await?.priced(&self.prices);
        for (&id, flying) in &self.pilots {
            let of_lane = || {
                report
                    .rows
                    .iter()
                    .find(|row| row.key == id.lane().as_str())
                    .map(|row| row.totals.cost)
            };
            self.live.cost(
                id,
                if flying.leg.route.is_some() {
                    of_lane().unwrap_or_default()
                } else {
                    report.total.cost
                },
            );
        }
        (self.spent, self.is_spent_current) = (report.total, true);
        Ok(())
    }

    async fn on_budget(&mut self, reached: BudgetReached) -> CliResult {
        if reached.level == BudgetLevel::Alert && self.asking {
            return Ok(());
        }
        self.announced = Some(reached.level);
        let message = format!("Budget: {reached}");
        match reached.level {
            BudgetLevel::Stop => self.stop_at(&reached),
            BudgetLevel::Alert if self.remembered.confirmed.as_ref() == Some(&reached.limit) => {
                return Ok(());
            }
            BudgetLevel::Alert if self.schedule.first_undone().is_some() => {
                self.ask(Question::MayPass(reached), format!("{message}. Go on?"))
            }
            BudgetLevel::Alert | BudgetLevel::Warning => self.live.warn(reached),
        }
        let entry = Entry {
            stamp: Stamp::now(self.flight.ctx.lane()?),
            kind: EntryKind::Activity,
            message,
        };
        self.flight.backend.write(Record::Entry(entry)).await.map(drop)
    }

    fn stop_at(&mut self, reached: &BudgetReached) {
        let next = "raise the limit (--max-cost, --max-tokens) and run takeoff again, or count from zero with --new-flight";
        self.stop(CliError::new(Exit::Budget, format!("budget reached: {reached}")).hint(next));
    }

    /// Starts nothing more, and interrupts all that is flying.
    fn stop(&mut self, reason: CliError) {
        self.halt.get_or_insert(reason);
        self.pilots.values_mut().for_each(|flying| flying.orders = None);
    }

    /// Asks on another thread, so that the budget and Ctrl-C are still watched while the user thinks.
    fn ask(&mut self, question: Question, words: String) {
        self.asking = true;
        self.live.show(false);
        let (out, events) = (self.flight.ctx.out, self.events.clone());
        std::thread::spawn(move || {
            events.send(Event::Answered(question, out.confirm(words))).is_ok()
        });
    }

    async fn launch(&mut self, route: &Route) -> CliResult {
        let Flight { ctx, backend, args, .. } = *self.flight;
        let (leg, id, events) = (self.flight.leg(route).await?, route.id, self.events.clone());
        let orders = leg.launch(ctx, &backend.detection, &args.agent, move |landing| {
            drop(events.send(Event::Landed(id, landing)))
        })?;
        self.schedule.set(id, RouteState::Flying);
        self.live.started(route, &leg.task);
        self.pilots.insert(id, Flying { leg, orders: Some(orders) });
        Ok(())
    }

    async fn handle(&mut self, event: Event) -> CliResult {
        let (question, answer) = match event {
            Event::Landed(id, landing) => return self.on_landing(id, landing).await,
            Event::Answered(question, answer) => (question, answer),
        };
        self.asking = false;
        self.live.show(true);
        match (question, answer) {
            (_, _) if self.halt.is_some() => {}
            (Question::MayFly(id), Some(true)) => self.launch(self.schedule.route(id).0).await?,
            (Question::MayFly(id), _) => {
                self.schedule.set(id, RouteState::Waiting);
                let detail = "it is not autonomous: run takeoff on a terminal, or with --yes";
                self.live.ended(id, &self.schedule.route(id).0.task(), RouteState::Waiting, detail);
            }
            (Question::MayPass(alert), Some(true)) => {
                limits::confirm(self.flight.ctx, &mut self.remembered, alert)
            }
            (Question::MayPass(alert), Some(false)) => self.stop_at(&alert),
            (Question::MayPass(alert), None) => self.live.warn(alert),
        }
        Ok(())
    }

    async fn on_landing(&mut self, id: RouteId, landing: Landing) -> CliResult {
        self.schedule.set(id, landing.state);
        let added_up = self.add_up().await;
        if let Some(Flying { leg, .. }) = self.pilots.remove(&id) {
            let failed = landing.state == RouteState::Failed;
            let detail = if failed {
                format!("{}; see .autopilot/logs/{}", landing.message, leg.log)
            } else {
                String::new()
            };
            self.live.ended(id, &leg.task, landing.state, &detail);
        }
        added_up?;
        if landing.state == RouteState::Completed
            && self.spent.records == 0
            && self.budget != Budget::default()
            && !std::mem::replace(&mut self.has_missed_usage, true)
        {
            self.live.warn("the agent reported no usage, so the budget can't stop it: use `claude -p --output-format json` or `codex exec --json`, or run `autopilot init`");
        }
        let of_route = self.flight.checkpoint_of(self.schedule.route(id).0).await?;
        self.save(of_route.map(|checkpoint| checkpoint.state).as_slice(), false).await
    }

    async fn save(&self, of_routes: &[State], hold: bool) -> CliResult {
        let Flight { ctx, backend, .. } = *self.flight;
        let last = self
            .flight
            .checkpoint_in(ctx.lane()?)
            .await?
            .map(|last| last.state)
            .unwrap_or_default();
        let goes_on = hold || self.schedule.first_undone().is_some();
        let budget = goes_on.then_some(&self.remembered);
        let state = waypoint::state(&last, of_routes, self.schedule, budget)?;
        let checkpoint = Checkpoint {
            commit: ctx.workspace.commit(),
            hold,
            ..Checkpoint::new(Stamp::now(ctx.lane()?), state)
        };
        backend.write(Record::Checkpoint(checkpoint)).await.map(drop)
    }

    /// Sums up, and either ends the flight or leaves a holding pattern.
    async fn land(mut self, text: &mut Text) -> CliResult {
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        self.schedule
            .routes()
            .for_each(|(_, state)| *counts.entry(state.to_string()).or_default() += 1);
        let counts: Vec<_> =
            counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
        text.line(format_args!(
            "\n{}. This flight has cost {}{}.",
            counts.join(", "),
            if self.is_spent_current { "" } else { "at least " },
            self.spent.cost.rounded()
        ));
        for unpriced in &self.spent.unpriced {
            text.line(format_args!("That leaves out {}, which is unpriced: its tokens count against the token limit only.", unpriced.model));
        }
        let unfinished = || CliError::new(Exit::Failed, "not every route was completed");
        let Some(error) =
            self.halt.take().or_else(|| self.schedule.first_undone().map(|_| unfinished()))
        else {
            return Ok(self
                .flight
                .backend
                .store
                .execution_finish(self.flight.execution.id, ExecutionStatus::Completed)
                .await?);
        };
        Err(match self.save(&[], true).await {
            Ok(()) => error.hint("a checkpoint is saved, and the next takeoff goes on from it"),
            Err(unsaved) => error.hint(format!(
                "no checkpoint could be saved ({}), but finished routes are logged",
                unsaved.cause
            )),
        })
    }
}
