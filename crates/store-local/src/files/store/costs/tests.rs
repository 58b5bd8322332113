use std::path::Path;
use std::sync::Arc;

use autopilot_core::{NewProject, ProjectKey, Record, RecordId, Stamp, Tokens};
use jiff::Timestamp;
use jiff::tz::{TimeZone, offset};
use parking_lot::Mutex;
use pollster::block_on;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::files::store::Site;

/// Enough for a log to count as long.
const LINES: i64 = 2_200;

type Warnings = Arc<Mutex<Vec<String>>>;

/// A checkout of the one project, in the folder `name`.
fn checkout(top: &Path, name: &str, warnings: &Warnings) -> (LocalStore, Target) {
    let (root, warnings) = (top.join(name), warnings.clone());
    std::fs::create_dir(&root).unwrap();
    let key =
        ProjectKey { path: root.display().to_string(), remote: Some("example.com/app".into()) };
    let project = NewProject { key: key.clone(), name: "app".into(), description: None };
    let store = LocalStore::new(Site {
        root,
        key,
        data_dir: top.join("data"),
        user: Some("dev".into()),
        describe: Box::new(move || project.clone()),
        branch: Box::new(|| None),
        warn: Box::new(move |warning| warnings.lock().push(warning)),
    });
    let id = block_on(store.enroll(&store.site.describe));
    let target = block_on(store.target(id)).unwrap();
    (store, target)
}

/// The time of the record with this number. Four fall in a slot.
fn at(number: i64) -> Timestamp {
    Timestamp::from_second(1_773_100_800 + number * 225).unwrap()
}

fn cost(random: &mut StdRng, number: i64) -> CostRecord {
    let mut one_of =
        |names: [&str; 2]| names.get(random.random_range(0..3)).map(|it| (*it).to_owned());
    let (lane, author, phase) =
        (one_of(["main", "fix"]), one_of(["dev", "lead"]), one_of(["01", "02"]));
    let model = one_of(["sonnet", "opus"]).unwrap_or("new".into()).parse().unwrap();
    let id = RecordId::from_bytes(i128::from(number).to_be_bytes());
    let lane = lane.map(|lane| lane.parse().unwrap());
    CostRecord {
        stamp: Stamp { id, created_at: at(number), execution_id: None, lane, author },
        model,
        tokens: Tokens::from_counts([(); 5].map(|()| random.random_range(0..900))),
        cost: random.random_bool(0.8).then(|| Money::from_micros(random.random_range(0..90_000))),
        phase,
        origin: CostOrigin::Reported,
    }
}

fn append(random: &mut StdRng, target: &Target, numbers: std::ops::Range<i64>) {
    let costs: Vec<_> = numbers.map(|number| cost(random, number)).collect();
    token_usage::append(&target.folder, &costs).unwrap();
}

/// Changes a log as a person, a merge or a killed writer might.
fn edit(random: &mut StdRng, log: &Path, kind: usize) {
    let text = std::fs::read_to_string(log).unwrap();
    let mut lines: Vec<_> = text.split_inclusive('\n').map(str::to_owned).collect();
    let [one, other] = [(); 2].map(|()| random.random_range(3..lines.len() - 400));
    match kind {
        0 => lines[one] = lines[one].replacen(" | ", " | lots in | ", 1),
        1 => lines.last_mut().unwrap().truncate(40),
        2 => drop(lines.drain(one..one + 3)),
        3 => lines.insert(one, lines[one].clone()),
        4 => lines.insert(one, lines[other].replace("2026-03", "2026-02")),
        5 => drop(lines.splice(one..one, lines[other..other + 400].to_vec())),
        6 => lines.insert(one, "- 2026-03-11 opus | 2K in | 500 out | $0.25\n".into()),
        7 => lines.insert(one, "## Totals\n**Input:** 9M\n**Cost:** lots\n".into()),
        8 => lines[one] = lines[one].replacen(".000000Z", "", 1),
        // The length stays the same.
        _ => lines[one..one + 9].iter_mut().for_each(|line| *line = line.replace("$0.0", "$7.0")),
    }
    std::fs::write(log, lines.concat()).unwrap();
}

/// The report from each record by itself.
fn record_by_record(store: &LocalStore, target: &Target, query: &CostQuery) -> CostReport {
    let mut costs = block_on(store.ledger().unwrap().costs(target.id)).unwrap();
    costs.retain(|cost| query.covers(cost.stamp.created_at));
    let keep = |cost: CostRecord| {
        if !query.mine || cost.stamp.author.as_deref() != Some("lead") {
            costs.push(cost);
        }
    };
    store.reported(target, &Checkout::all(&store.site.data_dir), query, None, keep).unwrap();
    let usage: Vec<_> = costs.into_iter().map(|cost| Usage::of(cost, target.id, "app")).collect();
    CostReport::new(&usage, query)
}

#[test]
fn summaries_change_no_report_and_no_warning() {
    use GroupBy::{Day, Lane, Model, Phase, Project, User};
    let (top, warnings) = (tempfile::tempdir().unwrap(), Warnings::default());
    let random = &mut StdRng::seed_from_u64(7);
    let checkouts = ["one", "two"].map(|name| checkout(top.path(), name, &warnings));
    let logs = checkouts.each_ref().map(|(_, target)| target.folder.path().join("token-usage.md"));
    let (store, target) = &checkouts[0];
    append(random, target, 0..LINES);
    append(random, &checkouts[1].1, 0..1);
    std::fs::copy(&logs[0], &logs[1]).unwrap();
    let (mut covered, mut warned) = (0, 0);
    for step in 0..20_u8 {
        let (side, next) = (random.random_range(0..2), LINES + i64::from(step) * 40);
        append(random, &checkouts[side].1, next..next + 50);
        edit(random, &logs[side], usize::from(step) % 10);
        if step == 10 {
            let captured = (0..200).map(|number| {
                let mut cost = cost(random, number * 11);
                (cost.stamp.id, cost.origin) = (RecordId::generate(), CostOrigin::Captured);
                Record::Cost(cost)
            });
            block_on(store.write_all(target.id, captured.collect())).unwrap();
        }
        let query = CostQuery {
            project: random.random_bool(0.8).then_some(target.id),
            by: *[Day, Model, Phase, Lane, User, Project].choose(random).unwrap(),
            since: random.random_bool(0.5).then(|| at(random.random_range(0..LINES / 2))),
            until: random.random_bool(0.5).then(|| at(random.random_range(LINES / 2..next))),
            mine: random.random_bool(0.3),
            zone: TimeZone::fixed(offset(random.random_range(-11..12))),
        };
        let report = block_on(store.report(&query)).unwrap();
        let shown = std::mem::take(&mut *warnings.lock());
        assert_eq!(report, record_by_record(store, target, &query), "step {step}");
        assert_eq!(shown, std::mem::take(&mut *warnings.lock()), "step {step}");
        (covered, warned) = (covered + report.covered.records, warned + shown.len());
    }
    assert!(covered > 0 && warned > 0);
}

#[test]
fn a_changed_byte_shows_if_it_is_in_the_log_and_not_if_it_is_in_the_summaries() {
    let (top, random) = (tempfile::tempdir().unwrap(), &mut StdRng::seed_from_u64(7));
    let (store, target) = checkout(top.path(), "one", &Warnings::default());
    append(random, &target, 0..LINES);
    let total = || block_on(store.report(&CostQuery::all_of(target.id))).unwrap().total.cost;
    let before = total();
    let saved = store.log_map(&target).with_extension("costs");
    let whole = std::fs::read(&saved).unwrap();
    for _ in 0..4 {
        let mut bytes = whole.clone();
        bytes[random.random_range(0..whole.len())] ^= 1;
        std::fs::write(&saved, bytes).unwrap();
        assert_eq!(total(), before);
        assert!(std::fs::read(&saved).unwrap() == whole, "the summaries are made again");
    }

    let log = target.folder.path().join("token-usage.md");
    let (mut bytes, modified) =
        (std::fs::read(&log).unwrap(), log.metadata().unwrap().modified().unwrap());
    let sign = bytes[..bytes.len() / 2].iter().rposition(|byte| *byte == b'$').unwrap();
    bytes[sign + 1] = b'7';
    std::fs::write(&log, bytes).unwrap();
    std::fs::File::options().write(true).open(&log).unwrap().set_modified(modified).unwrap();
    assert_eq!(total(), before + Money::from_dollars(7));
}

/// How many records a reading of the whole log parses.
fn parsed(store: &LocalStore, target: &Target, summaries: &mut Summaries) -> i64 {
    let (all, mut count) = (CostQuery::all_of(target.id), 0);
    store.reported(target, &[], &all, Some(summaries), |_| count += 1).unwrap();
    count
}

#[test]
fn only_a_long_log_is_summarized_and_a_report_needs_no_folder_for_that() {
    let (top, random) = (tempfile::tempdir().unwrap(), &mut StdRng::seed_from_u64(7));
    let (store, target) = checkout(top.path(), "one", &Warnings::default());
    let saved = store.log_map(&target).with_extension("costs");
    let records = || block_on(store.report(&CostQuery::all_of(target.id))).unwrap().total.records;
    append(random, &target, 0..500);
    assert_eq!((records(), saved.exists()), (500, false));

    append(random, &target, 500..LINES);
    std::fs::write(saved.parent().unwrap(), "in the folder's way").unwrap();
    assert_eq!(records(), LINES.unsigned_abs());
    std::fs::remove_file(saved.parent().unwrap()).unwrap();
    assert_eq!(records(), LINES.unsigned_abs());

    let bytes = std::fs::read(&saved).unwrap();
    let mut summaries = Summaries::load(&bytes);
    assert!(parsed(&store, &target, &mut summaries) < 250);
    std::fs::remove_file(&saved).unwrap();
    summaries.save(&saved);
    assert!(!saved.exists(), "no block was summarized again");
}

#[test]
fn a_time_with_no_zone_is_read_afresh() {
    let (top, random) = (tempfile::tempdir().unwrap(), &mut StdRng::seed_from_u64(7));
    let (store, target) = checkout(top.path(), "one", &Warnings::default());
    append(random, &target, 0..LINES);
    let log = target.folder.path().join("token-usage.md");
    std::fs::write(&log, std::fs::read_to_string(&log).unwrap().replace("Z`", "`")).unwrap();
    assert_eq!(parsed(&store, &target, &mut Summaries::load(&[])), LINES);
}
