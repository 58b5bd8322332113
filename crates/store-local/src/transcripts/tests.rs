//! Reading is the same however a file grows, is compressed or is cut into batches.

use std::collections::BTreeMap;
use std::io::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::json;

use super::*;

/// A file, and what a store would hold of it.
struct Rig {
    folder: tempfile::TempDir,
    name: &'static str,
    cursor: Cursor,
    stored: BTreeMap<RecordId, u64>,
    problems: Vec<String>,
}

impl Rig {
    fn new(name: &'static str) -> Self {
        let (cursor, stored, problems) = Default::default();
        Self { folder: tempfile::tempdir().unwrap(), name, cursor, stored, problems }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join(self.name)
    }

    fn append(&self, bytes: &[u8]) {
        let file = std::fs::File::options().create(true).append(true).open(self.path());
        file.unwrap().write_all(bytes).unwrap();
    }

    /// Stores at most so many batches, and gives the number of replies and their tokens.
    fn read_some(&mut self, batches: usize) -> (usize, u64) {
        let job = Job::new(find(&self.path()).remove(0).unwrap(), self.cursor.clone());
        for mut batch in scan(Vec::from_iter(job), self.folder.path(), drop).take(batches) {
            for reply in batch.replies {
                let tokens = self.stored.entry(reply.id).or_default();
                *tokens = reply.tokens.total().max(*tokens);
            }
            self.problems.extend(batch.problems.iter().map(Problem::to_string));
            let cursor = serde_json::to_string(&batch.cursors.pop().unwrap().1).unwrap();
            self.cursor = serde_json::from_str(&cursor).unwrap();
        }
        (self.stored.len(), self.stored.values().sum())
    }

    fn read(&mut self) -> (usize, u64) {
        self.read_some(usize::MAX)
    }
}

/// Replies of 10 tokens each, which are first written with 1.
fn claude(replies: std::ops::Range<u32>) -> String {
    let line = |id, output| {
        format!("{{\"message\":{{\"id\":\"m{id}\",\"usage\":{{\"output_tokens\":{output}}}}}}}\n")
    };
    replies.flat_map(|id| [line(id, 1), line(id, 10)]).collect()
}

/// Requests of 10 tokens each.
fn codex(requests: u32) -> String {
    let count = |step: u32| {
        let info =
            json!({"total_token_usage": {"input_tokens": step * 7, "output_tokens": step * 3}});
        format!(
            "{}\n",
            json!({"type": "event_msg", "payload": {"type": "token_count", "info": info}})
        )
    };
    let opening =
        json!({"type": "session_meta", "payload": {"id": "a", "rules": "x".repeat(2_000)}});
    format!("{opening}\n{}", (1..=requests).map(count).collect::<String>())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_file_read_as_it_grows_gives_the_same_usage(step in 20_usize..900, is_codex: bool) {
        let mut rig = Rig::new("a.jsonl");
        let text = if is_codex { codex(20) } else { claude(0..20) };
        for piece in text.as_bytes().chunks(step) {
            rig.append(piece);
            rig.read();
        }
        prop_assert_eq!(rig.read(), (20, 200));
        prop_assert!(rig.problems.is_empty());
    }

    #[test]
    fn damage_never_hides_the_lines_after_it(at in 0_usize..2_500, junk: Vec<u8>, is_codex: bool) {
        let mut rig = Rig::new("a.jsonl");
        let text = if is_codex { codex(5) } else { claude(0..30) };
        let (before, after) = text.as_bytes().split_at(at);
        rig.append(&[before, b" ", &junk, after].concat());
        let least = if is_codex { 50 } else { 290 };
        prop_assert!(rig.read().1 >= least);
    }
}

#[test]
fn a_reading_that_is_cut_short_goes_on_from_its_last_batch() {
    let mut rig = Rig::new("a.jsonl");
    rig.append(claude(0..25_000).as_bytes());
    assert!(rig.read_some(1).0 < 25_000);
    assert_eq!(rig.read(), (25_000, 250_000));
}

#[test]
fn a_file_that_was_replaced_is_read_from_its_start() {
    let mut rig = Rig::new("a.jsonl");
    for (replies, all) in [(10..20, 10), (20..50, 40), (50..52, 42)] {
        std::fs::write(rig.path(), claude(replies)).unwrap();
        assert_eq!(rig.read().0, all);
    }
}

#[test]
fn an_overlong_line_is_passed_over_and_reported() {
    let mut rig = Rig::new("a.jsonl");
    rig.append(claude(0..1).as_bytes());
    rig.append(&vec![b'x'; lines::MAX_LINE_BYTES + 5]);
    assert_eq!(rig.read(), (1, 10));
    rig.append(format!("\n{}", claude(1..3)).as_bytes());
    assert_eq!(rig.read(), (3, 30));
    rig.append(claude(3..4).as_bytes());
    assert_eq!(rig.read(), (4, 40));
    assert!(matches!(&rig.problems[..], [only] if only.contains("longer than 16 MiB")));
}

#[test]
fn a_compressed_rollout_has_the_ids_of_the_plain_one() {
    let (mut plain, mut packed) = (Rig::new("a.jsonl"), Rig::new("a.jsonl.zst"));
    plain.append(codex(30).as_bytes());
    for frame in codex(30).as_bytes().chunks(2_500) {
        packed.append(&compress_to_vec(frame, CompressionLevel::Fastest));
    }
    assert_eq!([plain.read(), packed.read()], [(30, 300); 2]);
    assert_eq!(plain.stored, packed.stored);
}
