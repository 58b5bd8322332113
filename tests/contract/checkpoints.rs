//! Saving and loading.

use autopilot_core::{Checkpoint, CheckpointQuery, PageQuery, Record, Stamp};
use jiff::SignedDuration;
use serde_json::json;

use super::log::AWKWARD;
use super::rig::Caller;
use crate::support::records::{checkpoint, lane, stamp};

pub(super) async fn save(caller: &Caller<'_>, stamp: Stamp, task: &str) {
    caller.write(Record::Checkpoint(checkpoint(stamp, task))).await;
}

pub(super) async fn a_checkpoint_comes_back_exactly(dev: &Caller<'_>) {
    assert_eq!(dev.latest("main").await, None);
    let state = json!({
        "phase": "03-api", "task": "03.2", "decisions": AWKWARD, "todos": [], "next": "",
        "x-unknown": { "big": u64::MAX, "small": 0.1, "none": null, "\0": [true] },
    });
    let mut saved = Checkpoint {
        name: Some("before 'the' $1 merge".into()),
        commit: Some("0123abc".into()),
        context_usage_pct: Some(61.3),
        ..Checkpoint::new(stamp(0, "main"), state.try_into().expect("a state"))
    };
    saved.stamp.created_at += SignedDuration::from_micros(123_456);
    saved.stamp.execution_id =
        Some(dev.store().execution_start(dev.project).await.expect("a flight").id);
    assert_eq!(dev.write(Record::Checkpoint(saved.clone())).await.id, saved.stamp.id);
    assert_eq!(dev.latest("main").await.as_ref(), Some(&saved));

    let hold = Checkpoint { hold: true, ..checkpoint(stamp(5, "main"), "paused") };
    dev.write(Record::Checkpoint(hold)).await;
    assert!(dev.latest("main").await.expect("a checkpoint").hold);
    let by_id =
        dev.store().checkpoint_load(dev.project, &CheckpointQuery::Id(saved.stamp.id)).await;
    assert_eq!(by_id.expect("it loads"), Some(saved));
    save(dev, stamp(9, "main"), "resumed").await;
    assert!(!dev.latest("main").await.expect("a checkpoint").hold);
    assert_eq!(dev.elsewhere().await.latest("main").await, None);
}

pub(super) async fn latest_goes_by_the_records_own_time(dev: &Caller<'_>) {
    save(dev, stamp(60, "main"), "newer").await;
    save(dev, stamp(0, "main"), "replayed late").await;
    assert_eq!(dev.latest_task("main").await, "newer");
}

pub(super) async fn each_lane_has_its_own_latest(dev: &Caller<'_>) {
    save(dev, stamp(0, "main"), "01.1").await;
    save(dev, stamp(1, "feature/search"), "02.4").await;
    assert_eq!(dev.latest_task("main").await, "01.1");
    assert_eq!(dev.latest_task("feature/search").await, "02.4");
    let borrowed = dev.latest("new").await.expect("the project's latest");
    assert_eq!(borrowed.stamp.lane, lane("feature/search"));
    let status = dev.store().project_status(dev.project, lane("main").as_ref()).await;
    assert_eq!(status.expect("a status").checkpoint, dev.latest("main").await);
}

pub(super) async fn a_retry_is_stored_once(dev: &Caller<'_>) {
    let first = Record::Checkpoint(checkpoint(stamp(0, "main"), "first"));
    assert!(!dev.write(first.clone()).await.duplicate);
    save(dev, stamp(1, "main"), "second").await;
    assert_eq!(dev.write(first.clone()).await.id, first.stamp().id);
    assert_eq!(dev.latest_task("main").await, "second");
    let listed = dev.store().checkpoint_list(dev.project, &PageQuery::first(9)).await;
    assert_eq!(listed.expect("a page").items.len(), 2);
}

pub(super) async fn a_save_after_the_clock_was_set_back_is_the_latest(dev: &Caller<'_>) {
    let mut ahead = Stamp::now(lane("main"));
    ahead.created_at += SignedDuration::from_hours(24);
    save(dev, ahead, "under a wrong clock").await;
    save(dev, Stamp::now(lane("main")), "now").await;
    assert_eq!(dev.latest_task("main").await, "now");
}

pub(super) async fn pages_list_each_checkpoint_once(dev: &Caller<'_>) {
    // Pairs share a time, and so a page ends between two of the same.
    let stamps: Vec<_> = (0..8).map(|count| stamp(count / 2, "main")).collect();
    for stamp in &stamps {
        save(dev, stamp.clone(), &stamp.id.to_string()).await;
    }
    let (mut query, mut listed) = (PageQuery::first(3), Vec::new());
    for _ in 0..3 {
        let page = dev.store().checkpoint_list(dev.project, &query).await.expect("a page");
        listed.extend(page.items.iter().map(|checkpoint| checkpoint.stamp.id));
        query.cursor = page.next_cursor;
    }
    assert_eq!(query.cursor, None);
    assert_eq!(listed, stamps.iter().rev().map(|stamp| stamp.id).collect::<Vec<_>>());
}
