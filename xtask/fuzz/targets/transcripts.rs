//! An agent's output counts the same wherever it is cut, and a transcript however it grew.

#![no_main]

use std::collections::BTreeMap;

use autopilot_core::{Prices, RecordId};
use autopilot_fuzz::Scratch;
use autopilot_store_local::transcripts::{Cursor, Headless, Job, find, scan};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    let spent = |piece| {
        let mut output = Headless::new(&["agent"], Prices::default());
        bytes.chunks(piece).for_each(|piece| output.feed(piece));
        output.finish();
        assert!(output.unstored().iter().all(|record| record.check().is_ok()));
        output.spent().tokens
    };
    assert_eq!(spent(7), spent(usize::MAX));
    // The name and the first lines decide whose transcript it is, which the rest can't change.
    let bytes = [b"{}\n{}\n{}\n{}\n", bytes].concat();
    // A whole object counts before its line ends, so the cut doesn't come after one.
    let cut = bytes[..bytes.len() / 2].iter().rposition(|byte| !b"} \t\r".contains(byte));
    let start = &bytes[..=cut.unwrap()];
    for name in ["session.jsonl", "rollout-2026-05-04T10-00-00-t1.jsonl"] {
        assert_eq!(stored(name, &[start, &bytes]), stored(name, &[&bytes]));
    }
});

/// The tokens of each reply, after the file was read at each of its `stages`.
fn stored(name: &str, stages: &[&[u8]]) -> BTreeMap<RecordId, u64> {
    let scratch = Scratch::with(name, b"");
    let (mut stored, mut cursor) = (BTreeMap::new(), Cursor::default());
    for bytes in stages {
        let transcript = find(&scratch.write(name, bytes)).remove(0).unwrap();
        let jobs = Vec::from_iter(Job::new(transcript, cursor.clone()));
        for mut batch in scan(jobs, scratch.root(), drop) {
            for reply in batch.replies {
                let tokens = stored.entry(reply.id).or_default();
                *tokens = reply.tokens.total().max(*tokens);
            }
            cursor = batch.cursors.pop().map_or(cursor, |(_, cursor)| cursor);
        }
    }
    stored
}
