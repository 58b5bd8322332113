//! Progress and activity.

use autopilot_core::{Cursor, Entry, EntryKind, LogQuery, Record, Status, StoreError};

use super::rig::Caller;
use crate::support::records::{activity, at, log_query, stamp, whole_log};

/// Text that means something to SQL, markdown or C.
pub(super) const AWKWARD: [&str; 7] = [
    "nul \0 one \x01 two \x02 all \x01\x01\x02\0\x01\0",
    r"it's a \ and \' and \\x41 and '' \",
    "'); SELECT 1; -- $1 ?2 $$ {} %_",
    "two lines\n## Blockers\r\n- | a | b |",
    "  añ€𝄞 \u{feff}\u{2028} ",
    "\x1b[2J<!-- -->",
    "NULL",
];

fn progress(seconds: i64, phase: &str, task: &str, status: Status) -> Record {
    let kind = EntryKind::Progress { phase: phase.into(), task: task.into(), status };
    Record::Entry(Entry { stamp: stamp(seconds, "main"), kind, message: format!("at {seconds}") })
}

fn messages(entries: &[Entry]) -> Vec<&str> {
    entries.iter().map(|entry| entry.message.as_str()).collect()
}

pub(super) async fn any_text_comes_back_exactly(dev: &Caller<'_>) {
    let mut written = Vec::new();
    for (seconds, text) in (0..).zip(AWKWARD) {
        written.push(activity(stamp(2 * seconds, "main"), text));
        written.push(progress(2 * seconds + 1, text, text, Status::InProgress));
    }
    written.push(activity(stamp(99, "main"), &"é'".repeat(300_000)));
    for record in &written {
        dev.write(record.clone()).await;
    }
    let log = dev.log().await;
    assert_eq!(log.len(), written.len());
    for (mut read, written) in log.into_iter().rev().zip(written) {
        read.stamp.execution_id = None;
        assert_eq!(Record::Entry(read), written);
    }
}

pub(super) async fn pages_list_each_entry_once(dev: &Caller<'_>) {
    let written: Vec<_> = (0..25).map(|count| activity(stamp(count / 3, "main"), "same")).collect();
    dev.write_all(written[10..].to_vec()).await;
    dev.write_all(written.clone()).await;
    dev.write(written[3].clone()).await;
    let listed = whole_log(dev.store(), dev.project, log_query(4)).await;
    let ids: Vec<_> = listed.iter().rev().map(|entry| entry.stamp.id).collect();
    assert_eq!(ids, written.iter().map(|record| record.stamp().id).collect::<Vec<_>>());

    let mut query = log_query(4);
    query.page.cursor = Some(Cursor("not a cursor".into()));
    assert!(matches!(dev.store().log(dev.project, &query).await, Err(StoreError::Invalid(_))));
}

pub(super) async fn filters_apply_across_pages(dev: &Caller<'_>) {
    let message =
        |count| format!("{} {count}", if count % 500 == 0 { "GRÖSSE 100%" } else { "other" });
    dev.write_all((0..1200).map(|count| activity(stamp(count, "main"), &message(count))).collect())
        .await;
    dev.write(progress(2000, "grösse 100%", "1", Status::Failed)).await;
    let find = async |since: Option<i64>, grep: Option<&str>| {
        let query = LogQuery { since: since.map(at), grep: grep.map(Into::into), ..log_query(2) };
        whole_log(dev.store(), dev.project, query).await
    };
    assert_eq!(
        messages(&find(None, Some("Grösse 100%")).await),
        ["at 2000", "GRÖSSE 100% 1000", "GRÖSSE 100% 500", "GRÖSSE 100% 0"]
    );
    assert_eq!(messages(&find(Some(1198), None).await), ["at 2000", "other 1199", "other 1198"]);
    assert_eq!(messages(&find(Some(1000), Some("%")).await), ["at 2000", "GRÖSSE 100% 1000"]);
}

pub(super) async fn status_has_each_tasks_latest_progress(dev: &Caller<'_>) {
    for record in [
        progress(10, "02", "b", Status::InProgress),
        progress(30, "02", "b", Status::Completed),
        progress(20, "02", "b", Status::Failed),
        progress(5, "02", "C", Status::Skipped),
        progress(1, "01", "z", Status::Pending),
        activity(stamp(40, "main"), "last"),
    ] {
        dev.write(record).await;
    }
    let status = dev.store().project_status(dev.project, None).await.expect("a status");
    let tasks: Vec<_> = status
        .tasks
        .iter()
        .map(|task| (&*task.task, task.status, &*task.message, task.at))
        .collect();
    assert_eq!(
        tasks,
        [
            ("z", Status::Pending, "at 1", at(1)),
            ("C", Status::Skipped, "at 5", at(5)),
            ("b", Status::Completed, "at 30", at(30)),
        ]
    );
    assert_eq!(status.last_activity, Some(at(40)));
}
