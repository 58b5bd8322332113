//! `admin backup` and `admin restore`.

use std::os::unix::fs::PermissionsExt;

use autopilot_core::{CostQuery, GroupBy, PageQuery, ProjectId, Store, time};
use serde_json::{Value, json};

use super::load::Load;
use crate::support::postgres::Postgres;
use crate::support::records::{at, lane, log_query, whole_log};
use crate::support::tower::Tower;
use crate::support::{Sandbox, store};

/// All that a store can be asked about a project.
async fn answers(store: &dyn Store, project: ProjectId) -> Value {
    let mut reports = Vec::new();
    use GroupBy::{Day, Lane, Model, Phase, Project, User};
    for by in [Day, Model, Phase, Lane, User, Project] {
        for (project, since) in [(None, None), (Some(project), Some(at(100_000)))] {
            let zone = time::parse_zone("Asia/Kolkata").expect("a zone");
            let query = CostQuery { project, by, since, until: None, mine: false, zone };
            reports.push(store.cost_report(&query).await.expect("a report"));
        }
    }
    json!({
        "reports": reports,
        "projects": store.projects().await.expect("a listing"),
        "status": store.project_status(project, lane("main").as_ref()).await.expect("a status"),
        "checkpoints": store.checkpoint_list(project, &PageQuery::first(50)).await.expect("a page"),
        "log": whole_log(store, project, log_query(1000)).await,
    })
}

/// A backup's tables and rows, in no order.
fn content(backup: &str) -> Vec<&str> {
    let mut lines: Vec<_> =
        backup.lines().skip(1).filter(|line| !line.starts_with(r#"{"rows""#)).collect();
    lines.sort_unstable();
    lines
}

#[test]
fn a_backup_taken_under_load_gives_the_same_answers_on_the_other_database() {
    let (sandbox, postgres) = (Sandbox::new(), Postgres::start());
    let admin = |verb, file, location| sandbox.json(&["admin", verb, file, "--database", location]);
    let (source, target) = (postgres.database("source"), postgres.database("target"));
    for [live, same, other] in
        [["live.db", "same.db", &postgres.url], [&source, &target, "other.db"]]
    {
        let tower = Tower::start_with(&sandbox, &["--database", live]);
        let token = tower.user("dev", "member");
        let mut load = Load::start(&tower, &token);
        load.advance(200);
        let rows = admin("backup", "busy.backup", live)["rows"].clone();
        load.advance(32);
        load.stop();
        let ask = |location| {
            let tower = Tower::start_with(&sandbox, &["--database", location]);
            load.runtime.block_on(answers(&store::client(&tower, &token), load.project))
        };
        for location in [same, other] {
            assert_eq!(admin("restore", "busy.backup", location)["rows"], rows);
            admin("backup", "again.backup", location);
            assert_eq!(
                content(&sandbox.read("again.backup")),
                content(&sandbox.read("busy.backup"))
            );
        }
        let restored = ask(other);
        assert_eq!(restored, ask(same));
        assert!(restored["log"].as_array().unwrap().len() > 50);

        // The sums and the records are of one moment, though they are in different tables.
        let backup = sandbox.read("busy.backup");
        let costs =
            backup.lines().skip_while(|line| !line.starts_with(r#"{"table":"costs""#)).skip(1);
        assert_eq!(
            restored["reports"][0]["total"]["records"],
            costs.take_while(|line| line.starts_with('[')).count()
        );

        admin("backup", "quiet.backup", live);
        let quiet = if live == source { "quiet.db".to_owned() } else { postgres.database("quiet") };
        sandbox.json(&["admin", "restore", "quiet.backup", "--database", &quiet]);
        let copy = Tower::start_with(&sandbox, &["--database", &quiet]);
        let [copied, original] = [&copy, &tower].map(|tower| {
            load.runtime.block_on(answers(&store::client(tower, &token), load.project))
        });
        assert_eq!(copied, original);
    }
    assert_eq!(sandbox.path("busy.backup").metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn a_bad_file_restores_nothing_and_a_used_database_is_refused() {
    let (sandbox, postgres) = (Sandbox::new(), Postgres::start());
    sandbox.run(&["admin", "user", "add", "dev", "--database", "tower.db"]).ok();
    sandbox.run(&["admin", "backup", "good", "--database", "tower.db"]).ok();
    let good = sandbox.read("good");
    let last_line = good.lines().last().unwrap();
    for location in ["new.db", &postgres.url] {
        let restore = |file| sandbox.run(&["admin", "restore", file, "--database", location]);
        for (bad, cause) in [
            (good.replace(&format!("{last_line}\n"), ""), "cut short"),
            (good.chars().take(good.len() / 2).collect(), "cut short"),
            (good.replace("member", "admin"), "was changed"),
            (good.repeat(2), "was changed"),
            (good.replace(r#""version":1"#, r#""version":2"#), "upgrade Autopilot"),
            (good.replace(r#""schema":1"#, r#""schema":99"#), "upgrade Autopilot"),
            (String::new(), "not a backup"),
        ] {
            sandbox.write("bad", bad);
            restore("bad").fails(1, cause);
        }
        restore("good").ok();
        restore("good").fails(1, "not empty");
    }
}

#[test]
fn a_backup_replaces_only_another_backup() {
    let sandbox = Sandbox::new();
    let backup = |file| sandbox.run(&["admin", "backup", file, "--database", "tower.db"]);
    backup("first").fails(7, "no tower's database");
    sandbox.run(&["admin", "user", "add", "dev", "--database", "tower.db"]).ok();
    backup("tower.db").fails(1, "is not a backup");
    backup("first").ok();
    backup("first").ok();
}

#[test]
fn a_line_past_64_mib_restores_nothing() {
    let sandbox = Sandbox::new();
    let header = r#"{"format":"autopilot-backup","version":1,"schema":1}"#;
    sandbox.write("tower.backup", format!("{header}\n[\"{}\"]\n", "x".repeat(64 << 20)));
    sandbox.capped(300).run(&["admin", "restore", "tower.backup"]).fails(1, "nothing was restored");
}
