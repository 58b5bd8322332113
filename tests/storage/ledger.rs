//! The user's ledger.

use std::os::unix::fs::PermissionsExt;

use autopilot_core::{CostOrigin, CostQuery, Store};
use autopilot_store_local::ledger::Ledger;
use autopilot_store_local::sql::Stored;
use pollster::block_on;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::support::Sandbox;
use crate::support::records::{any_cost, project};

#[test]
fn nine_processes_create_and_use_it_at_once() {
    let sandbox = Sandbox::new();
    std::thread::scope(|scope| {
        for writer in 0..9 {
            let sandbox = sandbox.in_folder(format!("project-{writer}"));
            scope.spawn(move || {
                for task in ["1", "2", "3"] {
                    let saved =
                        sandbox.run(&["checkpoint", "save", "--phase", "01", "--task", task]).ok();
                    assert_eq!(saved.stderr.trim(), "State saved locally");
                }
                let listed = sandbox.json(&["checkpoint", "list"]);
                assert_eq!(listed["checkpoints"].as_array().map(Vec::len), Some(3));
            });
        }
    });
    for file in ["ledger.db", "ledger.db-journal"] {
        let mode = sandbox.path("~/autopilot").join(file).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{file} is its owner's alone");
    }
}

#[test]
fn a_newer_ledger_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    assert!(Ledger::open_existing(folder.path()).unwrap().is_none());
    let ledger = Ledger::open(folder.path()).unwrap();
    ledger.with(|connection| connection.execute_batch("PRAGMA user_version = 99")).unwrap();
    let before = std::fs::read(ledger.path()).unwrap();
    assert!(Ledger::open(folder.path()).unwrap_err().to_string().contains("upgrade Autopilot"));
    assert!(std::fs::read(ledger.path()).unwrap() == before);
}

#[test]
fn a_large_import_that_overlaps_an_earlier_one_counts_each_record_once() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Ledger::open(folder.path()).unwrap();
    let app = block_on(ledger.store().project_register(&project("/src/app", None))).unwrap();
    let mut random = StdRng::seed_from_u64(3);
    let mut records: Vec<_> = (0..2500).map(|_| (app, any_cost(&mut random, 30))).collect();
    records.iter_mut().for_each(|(_, record)| record.origin = CostOrigin::Captured);
    let cursor = |key: &str, value: &str| (key.to_owned(), value.to_owned());
    ledger
        .capture(records[..2].to_vec(), vec![cursor("read/a", "1"), cursor("reading", "x")])
        .unwrap();
    records[1].1.tokens.output_tokens += 1;

    let fates = ledger.capture(records.clone(), vec![cursor("read/a", "2")]).unwrap();
    assert_eq!(fates, [&[Stored::Duplicate, Stored::Corrected], &[Stored::New; 2498][..]].concat());
    assert_eq!(ledger.with_prefix("read/").unwrap(), [cursor("read/a", "2")]);
    let everywhere = CostQuery { project: None, ..CostQuery::all_of(app) };
    assert_eq!(block_on(ledger.store().cost_report(&everywhere)).unwrap().total.records, 2500);
    let mut records: Vec<_> = records.into_iter().map(|(_, record)| record).collect();
    records.sort_by_key(|record| (record.stamp.created_at, record.stamp.id));
    assert_eq!(block_on(ledger.store().costs(app)).unwrap(), records);
}
