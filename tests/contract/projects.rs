//! Projects, flights, and what is refused.

use autopilot_core::{
    CheckpointQuery, CostOrigin, CostQuery, ExecutionId, ExecutionStatus, PageQuery, ProjectId,
    ProjectStatus, Record, RecordId, StoreError, StoreResult, Tokens,
};

use super::rig::Caller;
use crate::support::records::{activity, checkpoint, cost, log_query, stamp};

pub(super) async fn registering_again_gives_the_same_project(dev: &Caller<'_>) {
    assert_eq!(
        dev.store().project_register(&dev.details).await.expect("it registers"),
        dev.project
    );
    let found = dev.store().project_lookup(&dev.details.key).await.expect("a lookup");
    assert_eq!(found, Some(dev.project));
    let listed = dev.store().projects().await.expect("a listing");
    let ours: Vec<_> = listed.iter().filter(|project| project.id == dev.project).collect();
    assert_eq!(ours.iter().map(|project| &project.details).collect::<Vec<_>>(), [&dev.details]);
    let status = dev.store().project_status(dev.project, None).await.expect("a status");
    assert_eq!(status, ProjectStatus::default());
    assert_ne!(dev.elsewhere().await.project, dev.project);
}

pub(super) async fn a_flight_stays_open_until_it_is_finished(dev: &Caller<'_>) {
    let start = async || dev.store().execution_start(dev.project).await.expect("a flight");
    let open =
        async || dev.store().project_status(dev.project, None).await.expect("a status").execution;
    let first = start().await;
    assert_eq!((start().await, open().await), (first, Some(first)));
    for status in [ExecutionStatus::Completed, ExecutionStatus::Failed] {
        dev.store().execution_finish(first.id, status).await.expect("it finishes");
        assert_eq!(open().await, None);
    }
    assert_ne!(start().await.id, first.id);
    assert_eq!(dev.log().await, []);
}

pub(super) async fn an_unknown_id_is_not_found(dev: &Caller<'_>) {
    #[track_caller]
    fn not_found(outcome: StoreResult<impl std::fmt::Debug>) {
        assert!(matches!(outcome, Err(StoreError::NotFound(_))), "{outcome:?}");
    }
    let (store, unknown) = (dev.store(), ProjectId::generate());
    not_found(store.write(unknown, activity(stamp(0, "main"), "lost")).await);
    not_found(store.write(unknown, Record::Checkpoint(checkpoint(stamp(0, "main"), "1"))).await);
    not_found(
        store.write(unknown, Record::Cost(cost(stamp(0, "main"), CostOrigin::Reported, 1))).await,
    );
    not_found(store.checkpoint_load(unknown, &CheckpointQuery::Latest(None)).await);
    not_found(store.checkpoint_list(unknown, &PageQuery::first(5)).await);
    not_found(store.log(unknown, &log_query(5)).await);
    not_found(store.cost_report(&CostQuery::all_of(unknown)).await);
    not_found(store.project_status(unknown, None).await);
    not_found(store.execution_start(unknown).await);
    not_found(store.execution_finish(ExecutionId::generate(), ExecutionStatus::Failed).await);
    not_found(store.checkpoint_load(dev.project, &CheckpointQuery::Id(RecordId::generate())).await);
}

pub(super) async fn a_bad_record_fails_alone(dev: &Caller<'_>) {
    let absurd = Record::Cost(cost(stamp(1, "main"), CostOrigin::Reported, Tokens::MAX + 1));
    assert!(matches!(
        dev.store().write(dev.project, absurd.clone()).await,
        Err(StoreError::Invalid(_))
    ));
    let batch = vec![
        activity(stamp(0, "main"), "before"),
        absurd,
        activity(stamp(2, "main"), "  "),
        Record::Cost(cost(stamp(3, "main"), CostOrigin::Reported, 7)),
        activity(stamp(4, "main"), "after"),
    ];
    let outcomes = dev.store().write_all(dev.project, batch).await.expect("a batch");
    use StoreError::Invalid;
    assert!(
        matches!(outcomes[..], [Ok(_), Err(Invalid(_)), Err(Invalid(_)), Ok(_), Ok(_)]),
        "{outcomes:?}"
    );
    assert_eq!((dev.log().await.len(), dev.spent().await.tokens.output_tokens), (2, 7));
}
