//! What was spent in a period, as a chart, a table and CSV.

use askama::Template;
use autopilot_core::{CostReport, GroupBy, Project, Store, Totals};
use axum::extract::State;
use axum::response::IntoResponse;
use http::header;
use jiff::civil::Date;
use jiff::{Span, ToSpan};

use super::chart::Chart;
use super::{Fields, Here, Reply, View, assets, render, view};
use crate::queries::{self, CostFilter};
use crate::{ApiError, ApiResult};

/// The periods on offer, in days up to today. 0 is all time.
const PERIODS: [(u16, &str); 5] =
    [(1, "Today"), (7, "Last 7 days"), (30, "Last 30 days"), (90, "Last 90 days"), (0, "All time")];

const GROUPS: [(GroupBy, &str); 6] = [
    (GroupBy::Project, "Project"),
    (GroupBy::User, "Person"),
    (GroupBy::Model, "Model"),
    (GroupBy::Phase, "Phase"),
    (GroupBy::Lane, "Lane"),
    (GroupBy::Day, "Day"),
];

/// The table's most rows. The CSV has them all.
const MAX_ROWS: usize = 400;

/// What the page's form asks for.
struct Choice {
    by: GroupBy,
    days: u16,
    first: Option<Date>,
    last: Option<Date>,
}

impl Choice {
    fn new(view: &View, fields: &Fields) -> ApiResult<Self> {
        let (days, last) =
            (fields.optional("days")?.unwrap_or(30_u16), fields.optional::<Date>("to")?);
        let usual = days
            .checked_sub(1)
            .map(|back| last.unwrap_or(view.today()).saturating_sub(Span::new().days(back)));
        let first = fields.optional("from")?.or(usual);
        if first.zip(last).is_some_and(|(first, last)| first > last) {
            return Err(ApiError::bad_request("the period ends before it starts"));
        }
        Ok(Self { by: fields.optional("by")?.unwrap_or(GroupBy::Project), days, first, last })
    }

    fn filter(&self, by: GroupBy, view: &View, fields: &Fields) -> ApiResult<CostFilter> {
        Ok(CostFilter {
            project_id: fields.optional("project")?,
            by,
            since: self.first.map(|first| first.to_string()),
            until: self.last.map(|last| last.saturating_add(1.day()).to_string()),
            time_zone: Some(view.zone_name()),
            mine: false,
        })
    }
}

#[derive(Template)]
#[template(path = "costs.html")]
struct Costs {
    view: View,
    fields: Fields,
    choice: Choice,
    projects: Vec<Project>,
    chart: Chart,
    report: CostReport,
}

impl Costs {
    fn share(&self, totals: &Totals) -> String {
        let whole = self.report.total.cost.micros().max(1);
        format!("{:.1}%", totals.cost.micros() as f64 * 100.0 / whole as f64)
    }
}

pub(super) async fn show(State(pages): Here, view: View, fields: Fields) -> Reply {
    let choice = Choice::new(&view, &fields)?;
    let report = async |by| {
        queries::costs(&pages.tower, &view.caller, choice.filter(by, &view, &fields)?).await
    };
    let (days, mut report) = tokio::try_join!(report(GroupBy::Day), report(choice.by))?;
    match choice.by {
        GroupBy::Day => report.rows.reverse(),
        _ => report.rows.sort_by_key(|row| std::cmp::Reverse(row.totals.cost)),
    }
    let chart = Chart::new(&days, choice.first, choice.last.unwrap_or(view.today()));
    let projects = pages.tower.store(&view.caller).projects().await?;
    Ok(render(&Costs { view, fields, choice, projects, chart, report }))
}

pub(super) async fn export(State(pages): Here, view: View, fields: Fields) -> Reply {
    let choice = Choice::new(&view, &fields)?;
    let filter = choice.filter(choice.by, &view, &fields)?;
    let report = queries::costs(&pages.tower, &view.caller, filter).await?;
    let file = format!("attachment; filename=\"costs-by-{}.csv\"", choice.by);
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, file),
    ];
    Ok((headers, report.to_csv(choice.by)).into_response())
}
