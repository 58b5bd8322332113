//! What the dashboard asks of a database.

use autopilot_core::{Checkpoint, Record, Store};
use autopilot_server::database;
use autopilot_store_local::sql::SqlStore;

use crate::support::Sandbox;
use crate::support::postgres::Postgres;
use crate::support::records::{activity, at, checkpoint, project, stamp};

#[test]
fn lanes_and_projects_show_their_latest() {
    let (sandbox, postgres) = (Sandbox::new(), Postgres::start());
    let task = |checkpoint: &Checkpoint| checkpoint.state.task().unwrap().into_owned();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        for location in [sandbox.path("tower.db").to_str().unwrap(), &postgres.url] {
            let db = database::open(location).await.unwrap();
            let [dev, lead] = ["dev", "lead"].map(|user| SqlStore::new(db.clone(), user));
            let idle = dev.project_register(&project("/src/idle", None)).await.unwrap();
            let app = dev.project_register(&project("/src/app", None)).await.unwrap();
            for (store, seconds, lane) in
                [(&dev, 1, "main"), (&dev, 4, "main"), (&dev, 2, "search"), (&lead, 3, "main")]
            {
                let saved = checkpoint(stamp(seconds, lane), &seconds.to_string());
                store.write(app, Record::Checkpoint(saved)).await.unwrap();
            }
            dev.write(app, activity(stamp(7, "main"), "last")).await.unwrap();

            for (most, expected) in [(9, &["4", "3", "2"][..]), (2, &["4", "3"])] {
                let lanes = dev.lanes(app, most).await.unwrap();
                assert_eq!(lanes.iter().map(task).collect::<Vec<_>>(), expected);
                assert_eq!(dev.lanes_of([idle, app], most).await.unwrap(), [(app, lanes)].into());
            }
            let overview = dev.overview().await.unwrap();
            let rows = overview.iter().map(|row| {
                (
                    &*row.project.details.name,
                    row.checkpoint.as_ref().map(task),
                    row.last_activity,
                    row.flying.len(),
                )
            });
            assert_eq!(
                rows.collect::<Vec<_>>(),
                [("app", Some("4".into()), Some(at(7)), 2), ("idle", None, None, 0)]
            );
        }
    });
}
