//! The `Store` contract: the same cases, on every back end.

mod checkpoints;
mod costs;
mod log;
mod projects;
mod rig;
mod team;

use std::panic::AssertUnwindSafe;

use futures::FutureExt;

use self::rig::{Backend, Rig};
use crate::support::Sandbox;
use crate::support::postgres::Postgres;

/// Runs each case in a project of its own, and gives the names of those that fail.
macro_rules! failures {
    ($rig:expr; $($case:path),+ $(,)?) => {{
        let mut failures = Vec::new();
        $(
            let name = stringify!($case).replace([':', ' '], "-");
            let case = async { $case(&$rig.open("dev", &name).await).await };
            if AssertUnwindSafe(case).catch_unwind().await.is_err() {
                failures.push(stringify!($case));
            }
        )+
        failures
    }};
}

fn holds_on(backend: impl FnOnce(&Sandbox) -> Backend) {
    let runtime = tokio::runtime::Runtime::new().expect("a runtime");
    let _entered = runtime.enter();
    let rig = Rig::new(backend);
    runtime.block_on(async {
        let mut failures = failures!(rig;
            projects::registering_again_gives_the_same_project,
            projects::a_flight_stays_open_until_it_is_finished,
            projects::an_unknown_id_is_not_found,
            projects::a_bad_record_fails_alone,
            checkpoints::a_checkpoint_comes_back_exactly,
            checkpoints::latest_goes_by_the_records_own_time,
            checkpoints::each_lane_has_its_own_latest,
            checkpoints::a_retry_is_stored_once,
            checkpoints::a_save_after_the_clock_was_set_back_is_the_latest,
            checkpoints::pages_list_each_checkpoint_once,
            log::any_text_comes_back_exactly,
            log::pages_list_each_entry_once,
            log::filters_apply_across_pages,
            log::status_has_each_tasks_latest_progress,
            costs::a_retry_counts_once,
            costs::captured_usage_is_only_corrected_upward,
            costs::every_report_equals_the_sum_of_the_records,
        );
        if rig.has_users() {
            failures.extend(failures!(rig;
                team::the_author_is_the_caller,
                team::a_write_goes_to_the_callers_open_flight,
                team::loading_prefers_the_callers_own_checkpoint,
                team::only_its_author_corrects_a_cost,
                team::a_project_is_known_by_its_remote_and_then_its_path,
                team::racing_writers_store_each_id_once,
                team::a_teams_days_add_up_in_any_zone,
                team::a_search_finds_what_lies_deeper_than_one_page_looks,
                costs::a_report_on_many_projects_counts_each_once,
            ));
        }
        assert_eq!(failures, [""; 0]);
    });
}

#[test]
fn holds_on_files() {
    holds_on(|_| Backend::Files);
}

#[test]
fn holds_on_sqlite() {
    holds_on(|sandbox| Backend::database(&sandbox.path("tower.db").to_string_lossy(), 1));
}

#[test]
fn holds_on_postgres() {
    let postgres = Postgres::start();
    holds_on(|_| Backend::database(&postgres.url, 2));
}

#[test]
fn holds_through_mcp() {
    holds_on(|sandbox| Backend::towers(sandbox, &[], 1));
}

#[test]
fn holds_through_two_replicas_in_turn() {
    let postgres = Postgres::start();
    holds_on(|sandbox| Backend::towers(sandbox, &["--database", &postgres.url], 2));
}
