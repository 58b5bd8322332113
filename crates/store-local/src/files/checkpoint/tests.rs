use std::path::Path;

use autopilot_core::{Stamp, State};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::files::markdown::awkward_text as text;

const WAYPOINT: &str = "# Flight Waypoint\n**Saved:** 2026-02-03T09:00:00Z\n\n## Current State\n\
    - **Phase:** 2 of 5 - Storage\n- **Next Task:** 002.2\n\n## Resume Instructions\n```bash\n# Blockers\n```\n";

fn parse(kind: Kind, text: &str) -> Found {
    read::read(kind, text, Path::new("file"), Timestamp::UNIX_EPOCH).unwrap().unwrap()
}

fn checkpoint() -> impl Strategy<Value = Checkpoint> {
    let leaf = prop_oneof![
        6 => text().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<f64>().prop_map(Value::from),
        1 => any::<Option<bool>>().prop_map(Value::from),
    ];
    let value = leaf.prop_recursive(2, 8, 3, |inner| {
        prop_oneof![
            3 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            1 => prop::collection::vec((text(), inner), 0..3).prop_map(Value::from_iter),
        ]
    });
    let known = vec![
        "phase",
        "task",
        "next",
        "decisions",
        "todos",
        "blockers",
        "status",
        "plan",
        "context",
        "lane",
    ];
    let key = prop_oneof![5 => prop::sample::select(known).prop_map(str::to_owned), 1 => text()];
    (prop::collection::vec((key, value), 0..8), text(), text()).prop_map(|(fields, lane, name)| {
        let state = State::try_from(Value::from_iter(fields)).unwrap();
        Checkpoint { name: Some(name), ..Checkpoint::new(Stamp::now(lane.parse().ok()), state) }
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_checkpoint_survives_the_round_trip(earlier in checkpoint(), saved in checkpoint()) {
        let used = write::transponder(write::SKELETON, &earlier);
        let texts = [write::SKELETON, WAYPOINT, "Notes\n", &used].map(|old| (Kind::Transponder, write::transponder(old, &saved)));
        for (kind, text) in texts.into_iter().chain([(Kind::Hold, write::hold(&saved))]) {
            // As text, so that the order of the keys counts.
            prop_assert_eq!(json!(parse(kind, &text).checkpoint).to_string(), json!(saved).to_string(), "{}", text);
            if kind == Kind::Transponder {
                prop_assert_eq!(write::transponder(&text, &saved).len(), text.len(), "{}", text);
            }
        }
    }

    #[test]
    fn no_text_makes_the_reader_or_writer_panic(pieces in prop::collection::vec(text(), 0..30), saved in checkpoint()) {
        let text = pieces.join("\n");
        for kind in [Kind::Transponder, Kind::Hold] {
            drop(read::read(kind, &text, Path::new("file"), Timestamp::UNIX_EPOCH));
        }
        prop_assert!(write::transponder(&text, &saved).contains(&saved.stamp.id.to_string()));
    }
}

#[test]
fn an_edit_has_the_same_id_wherever_it_is_read() {
    let saved = Checkpoint::new(Stamp::now(None), json!({"task": "1.1"}).try_into().unwrap());
    let text = write::transponder(write::SKELETON, &saved).replace("| 1.1 |", "| 1.2 |");
    let (here, there) =
        (parse(Kind::Transponder, &text), parse(Kind::Transponder, &text.replace('\n', "\r\n")));
    assert!(here.edited && here.checkpoint.stamp.id != saved.stamp.id);
    assert_eq!(here.checkpoint, there.checkpoint);
}
