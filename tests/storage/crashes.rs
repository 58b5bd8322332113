//! Towers and databases that die under load.

use serde_json::Value;

use super::load::Load;
use crate::support::Sandbox;
use crate::support::postgres::Postgres;
use crate::support::tower::Tower;

fn survives_twenty_kills(args: &[&str]) {
    let mut tower = Tower::start_with(&Sandbox::new(), args);
    let token = tower.user("dev", "member");
    let load = Load::start(&tower, &token);
    for _ in 0..20 {
        load.advance(64);
        tower.restart();
    }
    load.assert_each_write_is_stored_once(&tower, &token);
}

#[test]
fn a_killed_tower_loses_no_acknowledged_write_on_sqlite() {
    survives_twenty_kills(&[]);
}

#[test]
fn a_killed_tower_loses_no_acknowledged_write_on_postgres() {
    survives_twenty_kills(&["--database", &Postgres::start().url]);
}

#[test]
fn a_postgres_outage_is_named_and_the_tower_recovers_by_itself() {
    let (sandbox, mut postgres) = (Sandbox::new(), Postgres::start());
    let tower = Tower::start_with(
        &sandbox.with_env("AUTOPILOT_LOG", "debug"),
        &["--database", &postgres.url],
    );
    let token = tower.user("dev", "member");
    let (dev, load) = (tower.client(&sandbox, &token), Load::start(&tower, &token));
    let readiness = || tower.call("GET", "/readyz", "", Value::Null).0;
    for _ in 0..3 {
        load.advance(64);
        assert_eq!(readiness(), 200);
        postgres.stop();
        load.suffer(32);
        assert_eq!(readiness(), 503);
        let refused =
            dev.run(&["activity", "in the outage"]).fails(3, "Control Tower database error.");
        assert!(!refused.stderr.contains(Postgres::PASSWORD));
        postgres.restart();
    }
    load.assert_each_write_is_stored_once(&tower, &token);
    assert!(!tower.logs().contains(Postgres::PASSWORD));
}

#[test]
fn the_first_write_after_a_quiet_postgres_restart_works() {
    let (sandbox, mut postgres) = (Sandbox::new(), Postgres::start());
    let tower = Tower::start_with(&sandbox, &["--database", &postgres.url]);
    let dev = tower.client(&sandbox, &tower.user("dev", "member"));
    dev.run(&["activity", "before"]).ok();
    postgres.restart();
    dev.run(&["activity", "after"]).ok();
    assert_eq!(postgres.psql("SELECT COUNT(*) FROM entries"), "2");
}
