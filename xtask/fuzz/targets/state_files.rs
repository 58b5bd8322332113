//! Whatever the state files hold, a save keeps the state that was loaded, and an append the log.

#![no_main]

use autopilot_core::{
    Checkpoint, CheckpointQuery, CostOrigin, CostRecord, Entry, EntryKind, NewProject, ProjectId,
    ProjectKey, Record, Stamp, Store, StoreResult, Tokens, text,
};
use autopilot_fuzz::Scratch;
use autopilot_store_local::files::{LocalStore, Site};
use libfuzzer_sys::fuzz_target;
use serde_json::json;

const FILES: [&str; 4] = ["TRANSPONDER.md", "holding-pattern.md", "progress.md", "token-usage.md"];

fuzz_target!(|bytes: &[u8]| {
    for name in FILES {
        let scratch = Scratch::with(&format!(".autopilot/{name}"), bytes);
        let key = ProjectKey { path: "/app".into(), remote: None };
        let project = NewProject { key: key.clone(), name: "app".into(), description: None };
        let store = LocalStore::new(Site {
            root: scratch.root().to_owned(),
            key: key.clone(),
            // No ledger can be made below a file, so the files alone answer.
            data_dir: scratch.write("no-home", b"").join("data"),
            user: None,
            describe: Box::new(move || project.clone()),
            branch: Box::new(|| None),
            warn: Box::new(drop),
        });
        pollster::block_on(async {
            let project = store.project_lookup(&key).await.unwrap().unwrap();
            match name {
                "progress.md" | "token-usage.md" => append(&store, project, name).await,
                // Such a file is never rewritten.
                _ if text::decode_exactly(bytes).is_err() => drop(load(&store, project).await),
                _ => save(&store, project).await,
            }
        });
    }
});

async fn load(store: &LocalStore, project: ProjectId) -> StoreResult<Option<Checkpoint>> {
    store.checkpoint_load(project, &CheckpointQuery::Latest(None)).await
}

async fn save(store: &LocalStore, project: ProjectId) {
    let Ok(loaded) = load(store, project).await else { return };
    let other = json!({"phase": "2", "plan": "1", "todos": ["a"], "blockers": [], "mine": 1});
    let states = loaded.map(|loaded| loaded.state).into_iter().chain([other.try_into().unwrap()]);
    for state in states {
        let saved = Checkpoint::new(Stamp::now(None), state);
        store.write(project, Record::Checkpoint(saved.clone())).await.unwrap();
        assert_eq!(load(store, project).await.unwrap().unwrap().state, saved.state);
    }
}

async fn append(store: &LocalStore, project: ProjectId, name: &str) {
    let Ok(before) = store.history().await else { return };
    let stamp = Stamp::now(None);
    let id = stamp.id;
    let record = match name {
        "progress.md" => {
            Record::Entry(Entry { stamp, kind: EntryKind::Activity, message: "new".into() })
        }
        _ => Record::Cost(CostRecord {
            stamp,
            model: "model".parse().unwrap(),
            tokens: Tokens::from_counts([1, 2, 0, 0, 0]),
            cost: None,
            phase: None,
            origin: CostOrigin::Reported,
        }),
    };
    if store.write(project, record).await.is_ok() {
        let after = store.history().await.unwrap();
        let has = |id| after.iter().any(|record| record.stamp().id == id);
        assert!(has(id), "the new record is hidden");
        assert!(before.iter().all(|record| has(record.stamp().id)), "an old record is hidden");
    }
}
