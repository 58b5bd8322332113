//! Cost reports. Every store hands its usage to [`CostReport::new`], so they all add up alike.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CostOrigin, CostRecord, Lane, Model, Money, Prices, ProjectId, Tokens, time};

/// What a report's rows stand for.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[schemars(inline, description = "")]
#[expect(
    missing_docs,
    reason = "the names say it, and doc comments would swell the tools' schemas"
)]
pub enum GroupBy {
    Day,
    #[default]
    Model,
    Phase,
    Lane,
    User,
    Project,
}

/// Which costs to report, and how.
#[derive(Debug, Clone)]
pub struct CostQuery {
    /// One project, or all of them.
    pub project: Option<ProjectId>,
    /// What the rows stand for.
    pub by: GroupBy,
    /// Only records at or after this time.
    pub since: Option<Timestamp>,
    /// Only records before this time.
    pub until: Option<Timestamp>,
    /// Only the caller's own records.
    pub mine: bool,
    /// The zone that days are counted in.
    pub zone: TimeZone,
}

impl CostQuery {
    /// All that `project` has cost, by model.
    pub fn all_of(project: ProjectId) -> Self {
        Self {
            project: Some(project),
            by: GroupBy::Model,
            since: None,
            until: None,
            mine: false,
            zone: TimeZone::UTC,
        }
    }

    /// What the caller has spent on `project` since `flight` was opened, by model.
    pub fn of_flight(project: ProjectId, flight: &crate::Execution) -> Self {
        Self { since: Some(flight.started_at), mine: true, ..Self::all_of(project) }
    }

    /// Whether `time` is in the period.
    pub fn covers(&self, time: Timestamp) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time < until)
    }
}

/// The sum of cost records that fall in one slot and agree in all but their amounts.
#[derive(Debug, Clone, PartialEq)]
pub struct Usage {
    /// The [slot](time::slot).
    pub slot: i64,
    /// The project's id.
    pub project: ProjectId,
    /// The project's name.
    pub project_name: String,
    /// The author.
    pub user: Option<String>,
    /// The model.
    pub model: Model,
    /// The phase.
    pub phase: Option<String>,
    /// The lane.
    pub lane: Option<Lane>,
    /// How the costs became known.
    pub origin: CostOrigin,
    /// How many records there are.
    pub records: u64,
    /// Their tokens.
    pub tokens: Tokens,
    /// Their cost, or `None` if they are unpriced. Priced and unpriced records are never summed together.
    pub cost: Option<Money>,
}

impl Usage {
    /// The usage of one record.
    pub fn of(record: CostRecord, project: ProjectId, project_name: &str) -> Self {
        Self {
            slot: time::slot(record.stamp.created_at),
            project,
            project_name: project_name.to_owned(),
            user: record.stamp.author,
            model: record.model,
            phase: record.phase,
            lane: record.stamp.lane,
            origin: record.origin,
            records: 1,
            tokens: record.tokens,
            cost: record.cost,
        }
    }

    fn key(&self, query: &CostQuery) -> String {
        let or_none = |name: Option<&str>| name.unwrap_or("(none)").to_owned();
        match query.by {
            GroupBy::Day => {
                let start =
                    Timestamp::from_second(self.slot * time::SLOT_SECONDS).unwrap_or_default();
                if time::is_undated(start) {
                    return "(undated)".to_owned();
                }
                query.zone.to_datetime(start).date().to_string()
            }
            GroupBy::Model => self.model.to_string(),
            GroupBy::Phase => or_none(self.phase.as_deref()),
            GroupBy::Lane => or_none(self.lane.as_ref().map(Lane::as_str)),
            GroupBy::User => or_none(self.user.as_deref()),
            GroupBy::Project => self.project_name.clone(),
        }
    }
}

/// Usage of a model whose price isn't known.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Unpriced {
    /// The model.
    pub model: Model,
    /// How many records.
    pub records: u64,
    /// Their tokens.
    #[serde(flatten)]
    pub tokens: Tokens,
}

/// Tokens and money, added up.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Totals {
    /// How many records.
    pub records: u64,
    /// Their tokens, unpriced ones included.
    #[serde(flatten)]
    pub tokens: Tokens,
    /// The cost of the priced ones.
    pub cost: Money,
    /// How many have no price, and so are missing from `cost`.
    pub unpriced_records: u64,
    /// Those records, by model.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unpriced: Vec<Unpriced>,
}

impl Totals {
    fn add(&mut self, usage: &Usage) {
        self.records += usage.records;
        self.tokens += usage.tokens;
        if let Some(cost) = usage.cost {
            self.cost += cost;
            return;
        }
        self.unpriced_records += usage.records;
        match self.unpriced.binary_search_by(|known| known.model.cmp(&usage.model)) {
            Ok(index) => {
                self.unpriced[index].records += usage.records;
                self.unpriced[index].tokens += usage.tokens;
            }
            Err(index) => self.unpriced.insert(
                index,
                Unpriced {
                    model: usage.model.clone(),
                    records: usage.records,
                    tokens: usage.tokens,
                },
            ),
        }
    }

    fn price(&mut self, prices: &Prices) {
        self.unpriced.retain(|usage| {
            let Some(cost) = prices.cost(&usage.model, &usage.tokens) else { return true };
            self.cost += cost;
            self.unpriced_records = self.unpriced_records.saturating_sub(usage.records);
            false
        });
    }
}

/// One row of a report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CostRow {
    /// The day, model, phase, lane, user or project.
    pub key: String,
    /// What it used.
    #[serde(flatten)]
    pub totals: Totals,
}

/// What was spent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CostReport {
    /// The sum of the rows.
    pub total: Totals,
    /// The rows, ordered by key.
    pub rows: Vec<CostRow>,
    /// Self-reported costs that captured usage already describes. They are in no row and not in the total.
    #[serde(default)]
    pub covered: Totals,
}

impl CostReport {
    /// Adds up `usage`, which the store has already cut down to what `query` asks for.
    ///
    /// A reported cost is covered when usage of the same project, user and model was captured in its
    /// slot or one beside it: an agent reports a cost some minutes away from spending it.
    pub fn new(usage: &[Usage], query: &CostQuery) -> Self {
        let mut captured: HashMap<_, Vec<&Model>> = HashMap::new();
        if usage.iter().any(|usage| usage.origin == CostOrigin::Reported) {
            for usage in usage.iter().filter(|usage| usage.origin == CostOrigin::Captured) {
                captured
                    .entry((usage.project, &usage.user, usage.slot))
                    .or_default()
                    .push(&usage.model);
            }
        }
        let is_covered = |usage: &Usage| {
            (usage.slot - 1..=usage.slot + 1)
                .filter_map(|slot| captured.get(&(usage.project, &usage.user, slot)))
                .flatten()
                .any(|model| usage.model.may_mean(model))
        };
        let mut report = Self::default();
        let mut rows: BTreeMap<_, Totals> = BTreeMap::new();
        // A day's sums come side by side, and its date is worked out once for all of them.
        for run in usage.chunk_by(|a, b| query.by == GroupBy::Day && a.slot == b.slot) {
            let mut row = None;
            for usage in run {
                if usage.origin == CostOrigin::Reported && is_covered(usage) {
                    report.covered.add(usage);
                    continue;
                }
                report.total.add(usage);
                // Two projects may have one name.
                let project = (query.by == GroupBy::Project).then_some(usage.project);
                let totals: &mut Totals = match row {
                    Some(totals) => totals,
                    None => rows.entry((usage.key(query), project)).or_default(),
                };
                totals.add(usage);
                row = Some(totals);
            }
        }
        report.rows = rows.into_iter().map(|((key, _), totals)| CostRow { key, totals }).collect();
        report
    }

    /// The report with all that `prices` knows of its unpriced usage priced.
    pub fn priced(mut self, prices: &Prices) -> Self {
        let rows = self.rows.iter_mut().map(|row| &mut row.totals);
        for totals in rows.chain([&mut self.total, &mut self.covered]) {
            totals.price(prices);
        }
        // Each row is rounded by itself, and the total must still be their sum.
        if !self.rows.is_empty() {
            self.total.cost = self.rows.iter().map(|row| row.totals.cost).sum();
        }
        self
    }
}
