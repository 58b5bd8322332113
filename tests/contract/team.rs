//! What holds where a store has several users.

use autopilot_core::{
    CostOrigin, CostQuery, CostReport, ExecutionId, ExecutionStatus, GroupBy, LogQuery, Record,
    Stamp, StoreError, Usage, time,
};
use futures::future::join_all;
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::checkpoints::save;
use super::rig::Caller;
use crate::support::records::{activity, any_cost, at, cost, log_query, project, stamp, whole_log};

pub(super) async fn the_author_is_the_caller(dev: &Caller<'_>) {
    let lead = dev.teammate().await;
    let claims_dev = stamp(0, "main");
    lead.write_all(vec![
        activity(claims_dev.clone(), "by lead"),
        Record::Cost(cost(claims_dev, CostOrigin::Reported, 5)),
    ])
    .await;
    dev.write(Record::Cost(cost(stamp(0, "main"), CostOrigin::Reported, 2))).await;
    assert_eq!(dev.log().await[0].stamp.author.as_deref(), Some("lead"));
    for (mine, expected) in [(false, &[("dev", 2), ("lead", 5)][..]), (true, &[("dev", 2)])] {
        let query = CostQuery { by: GroupBy::User, mine, ..CostQuery::all_of(dev.project) };
        let rows = dev.store().cost_report(&query).await.expect("a report").rows;
        assert_eq!(
            rows.iter().map(|row| (&*row.key, row.totals.cost.micros())).collect::<Vec<_>>(),
            expected
        );
    }
}

pub(super) async fn a_write_goes_to_the_callers_open_flight(dev: &Caller<'_>) {
    let lead = dev.teammate().await;
    let first = Stamp::now(None);
    dev.write(activity(first.clone(), "opens one")).await;
    let flight = dev.store().execution_start(dev.project).await.expect("a flight");
    assert!(flight.started_at <= first.created_at, "a budget counts from the flight's start");
    lead.write(activity(Stamp::now(None), "opens another")).await;
    let flights: Vec<_> = dev.log().await.iter().map(|entry| entry.stamp.execution_id).collect();
    let theirs = lead.store().execution_start(dev.project).await.expect("a flight");
    assert_ne!(theirs.id, flight.id);
    assert_eq!(flights, [Some(theirs.id), Some(flight.id)]);

    let finished = lead.store().execution_finish(flight.id, ExecutionStatus::Cancelled).await;
    assert!(matches!(finished, Err(StoreError::Forbidden(_))), "{finished:?}");
    let astray = Stamp { execution_id: Some(ExecutionId::generate()), ..Stamp::now(None) };
    let written = dev.store().write(dev.project, activity(astray, "in no flight")).await;
    assert!(matches!(written, Err(StoreError::NotFound(_))), "{written:?}");
}

pub(super) async fn loading_prefers_the_callers_own_checkpoint(dev: &Caller<'_>) {
    let lead = dev.teammate().await;
    save(dev, stamp(0, "main"), "dev's").await;
    assert_eq!(lead.latest_task("main").await, "dev's");
    save(&lead, stamp(9, "main"), "lead's").await;
    assert_eq!(
        [dev.latest_task("main").await, lead.latest_task("main").await],
        ["dev's", "lead's"]
    );
    assert_eq!(dev.latest_task("new").await, "lead's");
}

pub(super) async fn only_its_author_corrects_a_cost(dev: &Caller<'_>) {
    let reply = stamp(0, "main");
    dev.write(Record::Cost(cost(reply.clone(), CostOrigin::Captured, 4))).await;
    let larger = Record::Cost(cost(reply, CostOrigin::Captured, 300));
    assert!(dev.teammate().await.write(larger).await.duplicate);
    assert_eq!(dev.spent().await.tokens.output_tokens, 4);
}

pub(super) async fn a_project_is_known_by_its_remote_and_then_its_path(dev: &Caller<'_>) {
    let lead = dev.teammate().await;
    assert_eq!(lead.project, dev.project);
    let register = async |caller: &Caller<'_>, path, remote| {
        caller.store().project_register(&project(path, remote)).await.expect("it registers")
    };
    let find = async |caller: &Caller<'_>, path, remote| {
        caller.store().project_lookup(&project(path, remote).key).await.expect("a lookup")
    };
    let app = register(dev, "/src/app", None).await;
    assert_eq!(find(&lead, "/src/app", None).await, None);
    assert_eq!(find(dev, "/src/app", Some("example.com/team/app")).await, Some(app));
    assert_eq!(find(&lead, "/code/app", Some("git@example.com:team/app.git")).await, Some(app));
    assert_eq!(find(dev, "/src/app", Some("example.com/team/fork")).await, None);
    assert_ne!(register(dev, "/src/app", Some("example.com/team/fork")).await, app);

    let racing = join_all((0..8).map(|_| register(dev, "/src/new", Some("example.com/new")))).await;
    assert_eq!(racing, [racing[0]; 8]);
}

pub(super) async fn racing_writers_store_each_id_once(dev: &Caller<'_>) {
    let stamps: Vec<_> = (0..10).map(|seconds| stamp(seconds, "main")).collect();
    let batch = |tokens| {
        let both = |stamp: &Stamp| {
            [
                activity(stamp.clone(), "raced"),
                Record::Cost(cost(stamp.clone(), CostOrigin::Captured, tokens)),
            ]
        };
        stamps.iter().flat_map(both).collect()
    };
    let receipts = join_all((1..=12).map(|tokens| dev.write_all(batch(tokens)))).await;
    assert_eq!(receipts.iter().flatten().filter(|receipt| !receipt.duplicate).count(), 20);
    let (log, spent) = (dev.log().await, dev.spent().await);
    assert_eq!((log.len(), spent.records, spent.tokens.output_tokens), (10, 10, 120));
    assert!(log.iter().all(|entry| entry.stamp.execution_id == log[0].stamp.execution_id));
}

pub(super) async fn a_teams_days_add_up_in_any_zone(dev: &Caller<'_>) {
    let (lead, mut random) = (dev.teammate().await, StdRng::seed_from_u64(11));
    let mut usage = Vec::new();
    for (user, caller) in [("dev", dev), ("lead", &lead)] {
        let mut records: Vec<_> = (0..300).map(|_| any_cost(&mut random, 6)).collect();
        // The last days have no reported cost that anything could cover.
        records.retain(|it| it.origin == CostOrigin::Captured || it.stamp.created_at < at(86_400));
        caller.write_all(records.iter().cloned().map(Record::Cost).collect()).await;
        for mut record in records {
            record.stamp.author = Some(user.into());
            usage.push(Usage::of(record, dev.project, &dev.details.name));
        }
    }
    for (zone, mine) in [("America/Denver", false), ("Asia/Kathmandu", false), ("Asia/Tokyo", true)]
    {
        let zone = time::parse_zone(zone).expect("a zone");
        let query = CostQuery { by: GroupBy::Day, zone, mine, ..CostQuery::all_of(dev.project) };
        let wanted = usage.iter().filter(|usage| !mine || usage.user.as_deref() == Some("dev"));
        let expected = CostReport::new(&wanted.cloned().collect::<Vec<_>>(), &query);
        assert_eq!(dev.store().cost_report(&query).await.expect("a report"), expected, "{query:?}");
    }
}

pub(super) async fn a_search_finds_what_lies_deeper_than_one_page_looks(dev: &Caller<'_>) {
    let message = |count| if count == 0 { "needle" } else { "hay" };
    dev.write_all((0..5001).map(|count| activity(stamp(count, "main"), message(count))).collect())
        .await;
    let query = LogQuery { grep: Some("needle".into()), ..log_query(10) };
    assert_eq!(whole_log(dev.store(), dev.project, query).await.len(), 1);
}
