use autopilot_core::{
    CostOrigin, CostQuery, CostRecord, Entry, EntryKind, LogQuery, Money, PageQuery, ProjectId,
    Status, Tokens,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::progress::ProgressLog;
use super::*;
use crate::files::StateDir;
use crate::files::markdown::awkward_text as text;

fn stamp() -> impl Strategy<Value = Stamp> {
    (text(), prop::option::of(text()))
        .prop_map(|(lane, author)| Stamp { author, ..Stamp::now(lane.parse().ok()) })
}

fn entry() -> impl Strategy<Value = Entry> {
    let progress = |(phase, task)| EntryKind::Progress { phase, task, status: Status::InProgress };
    let kind = prop_oneof![Just(EntryKind::Activity), (text(), text()).prop_map(progress)];
    (stamp(), kind, text()).prop_map(|(stamp, kind, message)| Entry { stamp, kind, message })
}

fn cost() -> impl Strategy<Value = CostRecord> {
    let amounts =
        (prop::array::uniform5(0..=Tokens::MAX), prop::option::of(0..1_000_000_000_000_u64));
    (stamp(), text(), amounts, prop::option::of(text())).prop_map(
        |(stamp, model, (counts, cost), phase)| CostRecord {
            stamp,
            model: model.try_into().unwrap_or("model".parse().unwrap()),
            tokens: Tokens::from_counts(counts),
            cost: cost.map(Money::from_micros),
            phase,
            origin: CostOrigin::Reported,
        },
    )
}

/// Every entry, oldest first, read `size` at a time.
fn in_pages(folder: &StateDir, size: usize) -> Vec<Entry> {
    let (mut all, mut query) =
        (Vec::new(), LogQuery { since: None, grep: None, page: PageQuery::first(size) });
    loop {
        let page =
            ProgressLog::open(folder, &folder.path().join("map")).unwrap().page(&query).unwrap();
        all.extend(page.items);
        query.page.cursor = page.next_cursor;
        if query.page.cursor.is_none() {
            all.reverse();
            return all;
        }
    }
}

fn costs_in(folder: &StateDir) -> Vec<CostRecord> {
    let mut costs = Vec::new();
    let all = CostQuery::all_of(ProjectId::generate());
    token_usage::read(folder, &all, &mut seen::Seen::default(), None, &drop, |cost| {
        costs.push(cost)
    })
    .unwrap();
    costs
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, rng_seed: RngSeed::Fixed(7), failure_persistence: None, max_shrink_iters: 200, ..ProptestConfig::default() })]

    #[test]
    fn any_records_come_back_in_time_order_however_they_were_written(
        entries in prop::collection::vec(entry(), 1..400).prop_shuffle(),
        costs in prop::collection::vec(cost(), 1..100),
    ) {
        let root = tempfile::tempdir().unwrap();
        let folder = StateDir::of(root.path());
        for _retry in 0..2 {
            progress::append(&folder, &entries).unwrap();
            token_usage::append(&folder, &costs).unwrap();
        }
        let mut entries = entries;
        entries.sort_by_key(|entry| (entry.stamp.created_at, entry.stamp.id));
        prop_assert_eq!(in_pages(&folder, 90), entries);
        prop_assert_eq!(costs_in(&folder), costs);
    }

    #[test]
    fn the_sieve_passes_each_entry_that_a_search_matches(entries in prop::collection::vec(entry(), 40), cut in 0..4_usize) {
        for entry in entries {
            let root = tempfile::tempdir().unwrap();
            let written = progress::append(&StateDir::of(root.path()), std::slice::from_ref(&entry)).unwrap();
            let bytes = std::fs::read(written[0].path.as_ref().unwrap()).unwrap();
            let text: String = entry.message.chars().skip(cut).collect();
            prop_assert!(sieve::Sieve::new(&text).passes(&bytes), "{:?}", entry.message);
        }
    }

    #[test]
    fn no_text_hides_the_record_after_it(noise in prop::collection::vec(text(), 0..300), entry in entry(), cost in cost()) {
        let root = tempfile::tempdir().unwrap();
        let folder = StateDir::of(root.path());
        for name in ["progress.md", "token-usage.md"] {
            std::fs::write(folder.create().unwrap().join(name), format!("### 2026-03-10\n{}", noise.join("\n"))).unwrap();
        }
        progress::append(&folder, std::slice::from_ref(&entry)).unwrap();
        token_usage::append(&folder, std::slice::from_ref(&cost)).unwrap();
        prop_assert!(in_pages(&folder, 1000).contains(&entry) && costs_in(&folder).contains(&cost));
    }
}
