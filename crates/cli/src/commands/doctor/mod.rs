//! `autopilot doctor`.

mod agents;
#[cfg(feature = "mcp")]
mod tower;

use std::fmt::Display;

use autopilot_core::{CheckpointQuery, CostQuery, time};
use autopilot_detect::Detection;
use autopilot_store_local::ledger::Ledger;
use serde::Serialize;
use serde_json::json;

use crate::backend::{self, Backend};
use crate::context::Context;
use crate::error::{CliError, CliResult, DISCARD, Exit};
use crate::output::style;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "It exits with the code of the first failure. Warnings don't count.\n\nExample:\n  autopilot doctor"
)]
pub(crate) struct Args {}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok,
    Warning,
    Failed,
}

#[derive(Debug, Serialize)]
struct Check {
    name: &'static str,
    status: Verdict,
    detail: String,
    fix: Option<String>,
    #[serde(skip)]
    exit: Exit,
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn ok(&mut self, name: &'static str, detail: impl Display) {
        self.0.push(Check {
            name,
            status: Verdict::Ok,
            detail: detail.to_string(),
            fix: None,
            exit: Exit::Done,
        });
    }

    fn warn(&mut self, name: &'static str, detail: impl Display, fix: impl Display) {
        self.0.push(Check {
            name,
            status: Verdict::Warning,
            detail: detail.to_string(),
            fix: Some(fix.to_string()),
            exit: Exit::Done,
        });
    }

    fn fail(&mut self, name: &'static str, error: impl Into<CliError>) {
        let CliError { exit, cause, hints, .. } = error.into();
        self.0.push(Check {
            name,
            status: Verdict::Failed,
            detail: cause,
            fix: Some(hints.join("; ")),
            exit,
        });
    }
}

pub(crate) fn run(_: Args, ctx: &Context) -> CliResult {
    let mut checks = Checks::default();
    let detection = config(ctx, &mut checks);
    #[cfg(feature = "guard")]
    if let Err(error) = super::run::bases(ctx) {
        checks.fail("runs", error);
    }
    if let Some(detection) = &detection
        && let Err(error) =
            backend::block_on(detection, Box::pin(back_end(ctx, detection, &mut checks)))
    {
        checks.fail("back end", error);
    }
    home(ctx, &mut checks);
    agents::check(ctx, detection.as_ref(), &mut checks);

    let Checks(checks) = checks;
    let failure = checks.iter().find(|check| check.status == Verdict::Failed);
    ctx.out.result(&json!({ "ok": failure.is_none(), "checks": checks }), |text| {
        for check in &checks {
            match check.status {
                Verdict::Ok => text.styled(style::GOOD, "ok    "),
                Verdict::Warning => text.styled(style::WARN, "warn  "),
                Verdict::Failed => text.styled(style::BAD, "FAIL  "),
            };
            text.line(format_args!("{:<10}{}", check.name, check.detail));
            if let Some(fix) = &check.fix {
                text.push(" ".repeat(16)).styled(style::ACCENT, "fix: ").line(fix);
            }
        }
    })?;
    failure.map_or(Ok(()), |check| Err(CliError::silent(check.exit)))
}

fn config(ctx: &Context, checks: &mut Checks) -> Option<Detection> {
    let read = || {
        ctx.prices()
            .and_then(|_| ctx.budget())
            .and_then(|_| Ok(autopilot_detect::detect(&ctx.env, &ctx.workspace, &ctx.flags())?))
    };
    let detection = read().map_err(|error| checks.fail("config", error)).ok()?;
    match &detection.tower {
        Some(tower) => checks.ok(
            "config",
            format_args!("the tower at {}, from {}", tower.label, tower.source.place()),
        ),
        None => checks
            .ok("config", format_args!("local files, in {}", ctx.workspace.state_dir().display())),
    }
    detection
        .warnings
        .iter()
        .for_each(|warning| checks.warn("config", warning, "put the file right"));
    Some(detection)
}

/// Only a write shows whether the ledger can be written. Saving and resuming work without it.
fn home(ctx: &Context, checks: &mut Checks) {
    let now = time::now().to_string();
    if let Err(error) = Ledger::open(&ctx.env.homes.data).and_then(|it| it.put("doctor", &now)) {
        let CliError { cause, hints, .. } = error.into();
        let lost = "checkpoint history, `cost import`, the outbox and hooks' budgets won't work";
        checks.warn("home", format_args!("{cause}, so {lost}"), hints.join("; "));
    }
}

async fn back_end(ctx: &Context, detection: &Detection, checks: &mut Checks) -> CliResult {
    let backend = Backend::open(ctx, detection)?;
    match &detection.tower {
        #[cfg(feature = "mcp")]
        Some(named) => tower::check(ctx, &backend, named, checks).await,
        _ => match read_files(ctx, &backend).await {
            Ok(()) => checks.ok("state", "the project's files and your ledger can be read"),
            Err(error) => checks.fail("state", error),
        },
    }
    match backend.waiting().map(|waiting| waiting.sentences()) {
        Ok(waiting) if waiting.is_empty() => checks.ok("outbox", "nothing is waiting"),
        Ok(waiting) => {
            let fix = match detection.tower {
                Some(_) => &format!(
                    "run `autopilot sync`, which needs the tower and a role and token that may write; {DISCARD}"
                ),
                None => {
                    "run `autopilot sync --tower URL`, or `autopilot sync --local` to keep runs in their folders"
                }
            };
            waiting.iter().for_each(|sentence| checks.warn("outbox", sentence, fix));
        }
        Err(error) => checks.fail("outbox", error),
    }
    Ok(())
}

async fn read_files(ctx: &Context, backend: &Backend) -> CliResult {
    if let Some(project) = backend.project().await? {
        backend.store.checkpoint_load(project, &CheckpointQuery::Latest(ctx.lane()?)).await?;
        backend.store.cost_report(&CostQuery::all_of(project)).await?;
    }
    Ok(())
}
