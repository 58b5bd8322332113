//! Opening a tower's database.

use autopilot_server::database;
use autopilot_store_local::ledger::Ledger;
use autopilot_store_local::sql;
use futures::future::join_all;

use crate::support::postgres::Postgres;
use crate::support::{Outcome, Sandbox};

#[test]
fn processes_that_start_together_migrate_once() {
    let (sandbox, postgres) = (Sandbox::new(), Postgres::start());
    for location in ["new/tower.db", &postgres.url] {
        let add = |user: u8| {
            let mut command = sandbox.command(&[
                "admin",
                "user",
                "add",
                &format!("dev{user}"),
                "--database",
                location,
            ]);
            move || Outcome::from(command.output().expect("autopilot starts")).ok()
        };
        std::thread::scope(|scope| (0..6).for_each(|user| drop(scope.spawn(add(user)))));
        let listed = sandbox.json(&["admin", "user", "list", "--database", location]);
        assert_eq!(listed["users"].as_array().map(Vec::len), Some(6));
    }
    assert_eq!(postgres.psql("SELECT version FROM autopilot_schema"), "1");
}

#[test]
fn a_newer_database_is_refused_untouched() {
    let (sandbox, postgres) = (Sandbox::new(), Postgres::start());
    let add = |user, location| sandbox.run(&["admin", "user", "add", user, "--database", location]);
    add("dev", &postgres.url).ok();
    postgres.psql("INSERT INTO autopilot_schema VALUES (99)");
    let refused = add("lead", &postgres.url);
    assert!(refused.code != 0 && refused.stderr.contains("version 99"), "{refused}");
    assert_eq!(postgres.psql("SELECT name FROM users"), "dev");

    add("dev", "tower.db").ok();
    let mut newer = std::fs::read(sandbox.path("tower.db")).unwrap();
    // The last byte of `user_version` in SQLite's header.
    newer[63] = 99;
    let file = sandbox.write("tower.db", &newer);
    let refused = add("lead", "tower.db");
    assert!(refused.code != 0 && refused.stderr.contains("upgrade Autopilot"), "{refused}");
    assert!(std::fs::read(file).unwrap() == newer);
}

#[test]
fn another_kind_of_file_is_refused_untouched() {
    let sandbox = Sandbox::new();
    let ledger = Ledger::open(&sandbox.project).unwrap().path().to_owned();
    for (file, cause) in [
        (ledger, "not a Control Tower's"),
        (sandbox.write("notes.txt", "my notes"), "not a database"),
    ] {
        let before = std::fs::read(&file).unwrap();
        let refused =
            sandbox.run(&["admin", "user", "add", "dev", "--database", file.to_str().unwrap()]);
        assert!(refused.code != 0 && refused.stderr.contains(cause), "{refused}");
        assert!(std::fs::read(&file).unwrap() == before);
    }
}

#[test]
fn no_error_shows_the_password() {
    let (sandbox, postgres) =
        (Sandbox::new().with_env("AUTOPILOT_LOG", "trace"), Postgres::start());
    for (url, cause) in [
        (
            postgres.url.replace(Postgres::PASSWORD, "canary-wrong"),
            "password authentication failed",
        ),
        (postgres.url.replace(Postgres::PASSWORD, "canary/with#marks"), "percent-encoded"),
        (postgres.url.replace("tower:", "127.0.0.1:1?"), "percent-encoded"),
        ("host=127.0.0.1 password=canary".into(), "is not a database"),
        (format!("{}-missing", postgres.url), "does not exist"),
        (postgres.url.replace("postgres:", "mysql:"), "is not a database"),
    ] {
        let refused = sandbox.run(&["admin", "user", "list", "--database", &url]);
        assert!(refused.code != 0 && refused.stderr.contains(cause), "{refused}");
        assert!(!refused.to_string().contains("canary"), "{refused}");
    }
}

#[test]
fn a_failing_write_is_undone_whole_and_fails_no_other() {
    let (sandbox, postgres) = (Sandbox::new(), Postgres::start());
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        for location in [sandbox.path("tower.db").to_str().unwrap(), &postgres.url] {
            let db = database::open(location).await.unwrap();
            let insert = |path: u32| {
                sql!("INSERT INTO project_paths VALUES ($2, $1, '')", path.to_string(), "dev")
            };
            // Every fifth write repeats its own key.
            let write = |n: u32| {
                db.try_write(vec![insert(n), insert(if n.is_multiple_of(5) { n } else { n + 100 })])
            };
            let outcomes = join_all((0..50).map(write)).await;
            let refused: Vec<_> =
                outcomes.into_iter().map(|outcome| outcome.unwrap().is_none()).collect();
            assert_eq!(refused, [true, false, false, false, false].repeat(10));
            let count = db.row(sql!("SELECT COUNT(*) FROM project_paths")).await.unwrap().unwrap();
            assert_eq!(count.get::<u64>(0).unwrap(), 80);
        }
    });
}
