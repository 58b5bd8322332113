//! Costs and their reports.

use autopilot_core::{
    CostOrigin, CostQuery, CostRecord, CostReport, GroupBy, Money, Record, Stamp, Usage, time,
};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::rig::Caller;
use crate::support::records::{any_cost, at, cost, project, stamp};

pub(super) async fn a_retry_counts_once(dev: &Caller<'_>) {
    let first = cost(stamp(0, "main"), CostOrigin::Reported, 400_000);
    for _ in 0..2 {
        assert_eq!(dev.write(Record::Cost(first.clone())).await.id, first.stamp.id);
    }
    dev.write(Record::Cost(cost(first.stamp.clone(), CostOrigin::Reported, 900_000))).await;
    assert_eq!(dev.spent().await.cost, Money::from_micros(400_000));
    dev.write(Record::Cost(cost(stamp(0, "main"), CostOrigin::Reported, 400_000))).await;
    assert_eq!(dev.spent().await.cost, Money::from_micros(800_000));

    // The same line, typed into another project's file.
    let elsewhere = dev.elsewhere().await;
    for _ in 0..2 {
        elsewhere.write(Record::Cost(first.clone())).await;
    }
    assert_eq!((elsewhere.spent().await.records, dev.spent().await.records), (1, 2));
}

pub(super) async fn captured_usage_is_only_corrected_upward(dev: &Caller<'_>) {
    let reply = stamp(0, "main");
    let seen = |seconds, tokens| {
        Record::Cost(cost(
            Stamp { created_at: at(seconds), ..reply.clone() },
            CostOrigin::Captured,
            tokens,
        ))
    };
    let receipts = dev.write_all(vec![seen(1, 4), seen(1, 9), seen(1, 5)]).await;
    assert_eq!(
        receipts.iter().map(|receipt| receipt.duplicate).collect::<Vec<_>>(),
        [false, true, true]
    );
    for (record, expected) in
        [(seen(2, 8), 9), (seen(90_000, 200), 200), (seen(3, 300), 300), (seen(3, 300), 300)]
    {
        dev.write(record).await;
        let spent = dev.spent().await;
        assert_eq!(
            (spent.records, spent.tokens.output_tokens, spent.cost.micros()),
            (1, expected, expected)
        );
    }
    for (since, records) in [(3, 1), (4, 0), (89_999, 0)] {
        let query = CostQuery { since: Some(at(since)), ..CostQuery::all_of(dev.project) };
        let report = dev.store().cost_report(&query).await.expect("a report");
        assert_eq!((report.total.records, report.rows.len() as u64), (records, records));
    }
}

pub(super) async fn a_report_on_many_projects_counts_each_once(dev: &Caller<'_>) {
    // Later than any other case's records.
    const START: i64 = 20 * 86_400;
    for number in 0..70 {
        let details = project(&format!("/code/many-{number}"), None);
        let id = dev.store().project_register(&details).await.expect("the project registers");
        let spent = |after| cost(stamp(START + after, "main"), CostOrigin::Captured, 1);
        let records = [0, 2, 3600, 86_400].map(spent).map(Record::Cost);
        dev.store().write_all(id, records.into()).await.expect("a batch");
    }
    let (since, until) = (Some(at(START + 1)), Some(at(START + 3 * 86_400)));
    for (by, rows) in [(GroupBy::Project, 70), (GroupBy::Day, 2)] {
        let query = CostQuery { project: None, by, since, until, ..CostQuery::all_of(dev.project) };
        let report = dev.store().cost_report(&query).await.expect("a report");
        assert_eq!((report.total.records, report.rows.len()), (70 * 3, rows), "by {by}");
    }
}

pub(super) async fn every_report_equals_the_sum_of_the_records(dev: &Caller<'_>) {
    assert!(check_reports(dev, 3).await > 0, "captured usage covers some reported costs");
    assert_eq!(check_reports(&dev.elsewhere().await, 0).await, 0);
}

/// Writes random costs, self-reported ones only in the first days, and gives how many were covered.
async fn check_reports(dev: &Caller<'_>, reported_days: i64) -> u64 {
    const DAYS: i64 = 8;
    let mut random = StdRng::seed_from_u64(7);
    let mut records: Vec<_> = (0..700).map(|_| any_cost(&mut random, DAYS)).collect();
    records.retain(|record| {
        record.origin == CostOrigin::Captured
            || record.stamp.created_at < at(reported_days * 86_400)
    });
    for batch in records.chunks(300) {
        dev.write_all(batch.iter().cloned().map(Record::Cost).collect()).await;
    }
    let mut corrected = Vec::new();
    for record in records.iter_mut().filter(|record| record.origin == CostOrigin::Captured).take(50)
    {
        let mut larger = any_cost(&mut random, DAYS);
        (larger.stamp.id, larger.origin) = (record.stamp.id, record.origin);
        larger.tokens += record.tokens;
        corrected.push(Record::Cost(larger.clone()));
        *record = larger;
    }
    dev.write_all(corrected).await;

    let zones = ["UTC", "America/Denver", "Asia/Kathmandu"]
        .map(|name| time::parse_zone(name).expect("a zone"));
    use GroupBy::{Day, Lane, Model, Phase, Project, User};
    let mut covered = 0;
    for (round, by) in
        [Day, Model, Day, Phase, Day, Lane, User, Project].repeat(5).into_iter().enumerate()
    {
        // An edge falls on a record's very time, on an hour, or nowhere.
        let mut edge = || match random.random_range(0..3) {
            0 => Some(records[random.random_range(0..records.len())].stamp.created_at),
            1 => Some(at(random.random_range(0..DAYS * 24) * 3600)),
            _ => None,
        };
        let (since, until, zone) = (edge(), edge(), zones[round % 3].clone());
        let query = CostQuery { by, since, until, zone, ..CostQuery::all_of(dev.project) };
        let usage = |record: &CostRecord| Usage::of(record.clone(), dev.project, &dev.details.name);
        let within = records.iter().filter(|record| query.covers(record.stamp.created_at));
        let expected = CostReport::new(&within.map(usage).collect::<Vec<_>>(), &query);
        assert_eq!(dev.store().cost_report(&query).await.expect("a report"), expected, "{query:?}");
        covered += expected.covered.records;
    }
    covered
}
