//! What a takeoff shows: the waves, and each route as it flies.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::time::Duration;

use autopilot_core::text::{printable, shorten};
use autopilot_core::{Checkpoint, Money, Route, RouteId, RouteState, Schedule};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::Args;
use crate::output::{Align, Output, Table, Text, checkpoint, style};

pub(super) fn waves(schedule: &Schedule<'_>, text: &mut Text) {
    if schedule.waves().is_empty() {
        text.line("No flight plan in .autopilot/phases");
        return;
    }
    let columns = [
        ("Wave", Align::Right),
        ("Route", Align::Left),
        ("Name", Align::Left),
        ("Estimate", Align::Right),
        ("Status", Align::Left),
    ];
    let mut table = Table::new(&columns);
    for (number, wave) in (1..).zip(schedule.waves()) {
        for (route, state) in wave.iter().map(|id| schedule.route(*id)) {
            let estimate = route.estimate.map(|estimate| estimate.to_string()).unwrap_or_default();
            let asks = if route.autonomous || state.is_done() { "" } else { ", asks first" };
            table.row([
                format!("{number}"),
                route.id.to_string(),
                route.name.clone(),
                estimate,
                format!("{state}{asks}"),
            ]);
        }
    }
    table.render(text);
    text.line("");
}

pub(super) fn what_is_next(
    args: &Args,
    schedule: &Schedule<'_>,
    last: Option<&Checkpoint>,
    viewer: &checkpoint::Viewer,
    text: &mut Text,
) {
    let given = [("Phase", &args.phase), ("Task", &args.task)]
        .map(|(label, name)| name.as_ref().map(|name| format!("{label} {name}")));
    let given: Vec<_> = given.into_iter().flatten().collect();
    match schedule.first_undone() {
        Some(route) => text.line(format_args!("Next: {}", route.task())),
        None if !schedule.waves().is_empty() => text.line("Every route is flown."),
        None if !given.is_empty() => text.line(format_args!("Next: {}", given.join(", "))),
        None => return checkpoint::loaded(text, last, viewer),
    };
    if schedule.first_undone().is_some() && args.agent.is_empty() {
        text.line("To fly it, name the agent: autopilot takeoff -- claude -p --output-format json");
    }
}

/// A line for each flying route on a terminal, and a plain line for each start and end elsewhere.
pub(super) struct Live {
    out: Output,
    screen: MultiProgress,
    on_terminal: bool,
    routes: BTreeMap<RouteId, ProgressBar>,
}

impl Live {
    pub(super) fn new(out: Output) -> Self {
        let on_terminal = !out.json && std::io::stdout().is_terminal();
        let live = Self { out, screen: MultiProgress::new(), on_terminal, routes: BTreeMap::new() };
        live.show(true);
        live
    }

    /// Draws the moving lines, or takes them away while the user is asked something.
    pub(super) fn show(&self, shown: bool) {
        drop(self.screen.clear());
        self.screen.set_draw_target(if shown && self.on_terminal {
            ProgressDrawTarget::stdout()
        } else {
            ProgressDrawTarget::hidden()
        });
    }

    pub(super) fn started(&mut self, route: &Route, label: &str) {
        let style = ProgressStyle::with_template("{spinner:.cyan} {prefix}  {elapsed:>4}  {msg}")
            .expect("the template is valid");
        let line = self.screen.add(
            ProgressBar::new_spinner()
                .with_style(style)
                .with_prefix(printable(&shorten(label, 60)).into_owned()),
        );
        line.enable_steady_tick(Duration::from_millis(120));
        self.routes.insert(route.id, line);
        if !self.on_terminal {
            self.print(Text::default().line(format_args!("started      {label}")));
        }
    }

    pub(super) fn cost(&self, route: RouteId, cost: Money) {
        self.routes.get(&route).inspect(|line| line.set_message(cost.rounded().to_string()));
    }

    pub(super) fn ended(&mut self, route: RouteId, label: &str, state: RouteState, detail: &str) {
        let measures = self.routes.remove(&route).map(|line| {
            line.finish_and_clear();
            format!("  {}s  {}", line.elapsed().as_secs(), line.message())
        });
        let colour = match state {
            RouteState::Completed => style::GOOD,
            RouteState::Failed => style::BAD,
            _ => style::WARN,
        };
        let line = format!("  {label}{}  {detail}", measures.unwrap_or_default());
        self.print(
            Text::default()
                .styled(colour, format!("{:<11}", state.to_string()))
                .line(line.trim_end()),
        );
    }

    pub(super) fn warn(&self, warning: impl std::fmt::Display) {
        self.screen.suspend(|| self.out.warn(warning));
    }

    /// A reader that has gone away is no reason to stop the agents.
    fn print(&self, text: &Text) {
        drop(self.screen.suspend(|| self.out.text(text)));
    }
}
