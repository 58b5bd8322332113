//! `autopilot cost report`.

use autopilot_core::text::{counted, thousands};
use autopilot_core::{CostQuery, CostReport, GroupBy, Totals};
use autopilot_store_local::zone;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::backend;
use crate::commands::recording::parse_time;
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};
use crate::output::{Align, Table, Text, bar, style};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  autopilot cost report --by day --since 7d\n  autopilot cost report --global --by project --csv"
)]
pub(crate) struct Args {
    /// What each row stands for
    #[arg(long, default_value = "model", ignore_case = true, value_parser = PossibleValuesParser::new(
        ["day", "model", "phase", "lane", "user", "project"]
    ).try_map(|name| name.parse::<GroupBy>()))]
    by: GroupBy,
    /// Only costs from this time on: 2026-03-10, today, or an age such as 7d
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only costs before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Cover every project, not only this one
    #[arg(long)]
    global: bool,
    /// Print CSV
    #[arg(long)]
    csv: bool,
}

#[derive(Serialize)]
struct Shown<'a> {
    source: &'a str,
    by: GroupBy,
    #[serde(flatten)]
    report: &'a CostReport,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    if args.csv && ctx.out.json {
        return Err(CliError::new(Exit::Usage, "`--csv` and `--json` can't go together")
            .hint("pass only one"));
    }
    let (since, until) = (parse_time(args.since.as_deref())?, parse_time(args.until.as_deref())?);
    backend::with(ctx, async |backend| {
        let project = if args.global { None } else { backend.project().await? };
        let mut report = CostReport::default();
        if args.global || project.is_some() {
            let zone = if args.by == GroupBy::Day { zone::checked()? } else { TimeZone::UTC };
            let query = CostQuery { project, by: args.by, since, until, mine: false, zone };
            report = backend.store.cost_report(&query).await?;
        }
        if report.total.unpriced_records + report.covered.unpriced_records > 0 {
            report = report.priced(&ctx.prices()?);
        }
        if args.csv {
            return ctx.out.raw(&report.to_csv(args.by));
        }
        let shown = Shown { source: backend.source(), by: args.by, report: &report };
        ctx.out.result(&shown, |text| render(text, &report, args.by))
    })
}

fn cost(totals: &Totals) -> String {
    match totals.unpriced_records {
        0 => totals.cost.rounded().to_string(),
        _ if totals.is_unpriced() => "unpriced".to_owned(),
        _ => format!("at least {}", totals.cost.rounded()),
    }
}

fn records(count: u64) -> String {
    counted(count, "record", "records")
}

fn render(text: &mut Text, CostReport { total, rows, covered }: &CostReport, by: GroupBy) {
    if rows.is_empty() {
        text.line(
            "No costs recorded. `autopilot cost import` reads them from your agents' transcripts.",
        );
        return;
    }
    let has_cache = total.tokens.counts()[2..].iter().any(|&count| count > 0);
    let heading = by.to_string().to_uppercase();
    let amounts: &[&str] = if has_cache {
        &["INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "COST"]
    } else {
        &["INPUT", "OUTPUT", "COST"]
    };
    let mut columns = vec![(heading.as_str(), Align::Left)];
    columns.extend(amounts.iter().map(|name| (*name, Align::Right)).chain([("", Align::Left)]));
    let mut table = Table::new(&columns);
    let mut add = |key: &str, totals: &Totals, bar: String| {
        let [input, output, read, write_5m, write_1h] = totals.tokens.counts();
        let counts = [input, output, read, write_5m.saturating_add(write_1h)].map(thousands);
        let counts = counts.into_iter().take(amounts.len() - 1);
        table.row([key.to_owned()].into_iter().chain(counts).chain([cost(totals), bar]));
    };
    let most = rows.iter().map(|row| row.totals.cost.micros()).max().unwrap_or(0);
    for row in rows {
        let bar = if row.totals.is_unpriced() {
            String::new()
        } else {
            bar(row.totals.cost.micros(), most, 16)
        };
        add(&row.key, &row.totals, bar);
    }
    add("Total", total, String::new());
    table.render(text);

    if !total.unpriced.is_empty() {
        let models = total
            .unpriced
            .iter()
            .map(|usage| format!("{} ({})", usage.model, records(usage.records)));
        let models = models.collect::<Vec<_>>().join(", ");
        text.line("")
            .styled(style::WARN, format_args!("The total is incomplete. Unpriced: {models}."));
        text.line("\nAdd a price under `prices:` in .autopilot/config.yaml to count them.");
    }
    if covered.records > 0 {
        text.line(format_args!(
            "\nLeft out, as transcripts cover the same tokens: {} self-reported ({}).",
            records(covered.records),
            cost(covered)
        ));
    }
}
