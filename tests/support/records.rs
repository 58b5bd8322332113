//! Records for tests that write to a store directly.

use autopilot_core::{
    Checkpoint, CostOrigin, CostRecord, Entry, EntryKind, Lane, LogQuery, Money, NewProject,
    PageQuery, ProjectId, ProjectKey, Record, Stamp, Store, Tokens,
};
use jiff::Timestamp;
use rand::RngExt;
use serde_json::json;

/// So many seconds after noon on 7 March 2026, UTC: the day before clocks change in Denver.
pub(crate) fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_772_884_800 + seconds).expect("a time in range")
}

pub(crate) fn lane(name: &str) -> Option<Lane> {
    name.parse().ok()
}

pub(crate) fn stamp(seconds: i64, lane_name: &str) -> Stamp {
    Stamp { created_at: at(seconds), author: Some("dev".into()), ..Stamp::now(lane(lane_name)) }
}

pub(crate) fn project(path: &str, remote: Option<&str>) -> NewProject {
    let name = path.rsplit('/').next().unwrap_or(path).to_owned();
    let key = ProjectKey { path: path.to_owned(), remote: remote.map(Into::into) };
    NewProject { key, name, description: None }
}

pub(crate) fn checkpoint(stamp: Stamp, task: &str) -> Checkpoint {
    Checkpoint::new(stamp, json!({ "phase": "01", "task": task }).try_into().expect("a state"))
}

pub(crate) fn activity(stamp: Stamp, message: &str) -> Record {
    Record::Entry(Entry { stamp, kind: EntryKind::Activity, message: message.to_owned() })
}

/// A cost of one micro-dollar for each token.
pub(crate) fn cost(stamp: Stamp, origin: CostOrigin, output_tokens: u64) -> CostRecord {
    CostRecord {
        stamp,
        model: "test-model".parse().expect("a model"),
        tokens: Tokens { output_tokens, ..Tokens::default() },
        cost: Some(Money::from_micros(output_tokens)),
        phase: None,
        origin,
    }
}

/// Any kind of cost, within `days` of [`at`]'s noon.
pub(crate) fn any_cost(random: &mut impl RngExt, days: i64) -> CostRecord {
    let seconds = random.random_range(0..days * 86_400);
    let mut pick = |names: &[&'static str]| names[random.random_range(0..names.len())];
    let (lane, model, phase) =
        (pick(&["main", "search"]), pick(&["test-model", "nova-9", "other"]), pick(&["01", "02"]));
    CostRecord {
        stamp: stamp(seconds, lane),
        model: model.parse().expect("a model"),
        tokens: Tokens::from_counts(std::array::from_fn(|_| random.random_range(0..5000))),
        cost: (model != "nova-9").then(|| Money::from_micros(random.random_range(1..90_000))),
        phase: random.random_bool(0.8).then(|| phase.to_owned()),
        origin: if random.random_bool(0.1) { CostOrigin::Reported } else { CostOrigin::Captured },
    }
}

/// The first page of the whole log.
pub(crate) fn log_query(limit: usize) -> LogQuery {
    LogQuery { since: None, grep: None, page: PageQuery::first(limit) }
}

/// Every page of `query`, end to end.
pub(crate) async fn whole_log(
    store: &dyn Store,
    project: ProjectId,
    mut query: LogQuery,
) -> Vec<Entry> {
    let mut entries = Vec::new();
    loop {
        let page = store.log(project, &query).await.expect("a page of the log");
        assert!(page.items.len() <= query.page.limit);
        entries.extend(page.items);
        query.page.cursor = page.next_cursor;
        if query.page.cursor.is_none() {
            return entries;
        }
    }
}
