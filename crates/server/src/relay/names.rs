//! The names under which bridged tools are listed.
//!
//! A tool gets the first of its [`candidates`] that none of its owner's other tools has, and the
//! database remembers which. Names are only ever looked up, never split apart.

use autopilot_bridge::wire::BridgeId;
use sha2::{Digest, Sha256};

/// The longest listed name. Clients put up to 20 characters in front, and models stop at 64.
const MAX_NAME: usize = 44;

/// How much of a server's id is always kept in a shortened name.
const SERVER_PART: usize = 10;

const DIGEST_BYTES: usize = 2;

/// The name that always calls a tool, even where it can't be listed.
pub(super) fn long(server: &str, tool: &str) -> String {
    format!("bridge--{server}--{tool}")
}

/// The names that a tool may be listed under, best first, without end.
pub(super) fn candidates(
    id: BridgeId,
    laptop: &str,
    server: &str,
    tool: &str,
) -> impl Iterator<Item = String> + use<> {
    let long = long(server, tool);
    // A valid long name is mostly taken because another laptop has the same server.
    let by_laptop = is_valid(&long).then(|| format!("{server}--{tool}--{}", words(laptop)));
    let stem = stem(server, tool);
    let identity = format!("{server}\0{tool}");
    let numbered = (0u32..).map(move |attempt| {
        // The first is the same on every laptop. The rest aren't, or many alike would queue for them.
        let salt = if attempt == 0 { String::new() } else { format!("{id}{attempt}") };
        let digest = Sha256::digest(format!("{identity}\0{salt}"));
        format!("{stem}-{}", hex::encode(&digest[..DIGEST_BYTES]))
    });
    [Some(long), by_laptop].into_iter().flatten().filter(|name| is_valid(name)).chain(numbered)
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn is_valid(name: &str) -> bool {
    name.len() <= MAX_NAME && name.chars().all(is_allowed)
}

/// `text` with each run of other characters turned into one `_`.
fn words(text: &str) -> String {
    let words: Vec<_> = text.split(|c| !is_allowed(c)).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "x".into() } else { words.join("_") }
}

/// `<server>--<tool>`, made valid, and short enough to leave room for a digest.
fn stem(server: &str, tool: &str) -> String {
    let room = MAX_NAME - "--".len() - "-".len() - 2 * DIGEST_BYTES;
    let (server, tool) = (words(server), words(tool));
    let server: String =
        server.chars().take(room.saturating_sub(tool.len()).max(SERVER_PART)).collect();
    let server = server.trim_end_matches(['-', '_']);
    format!("{server}--{}", squeeze(&tool, room - server.len()))
}

/// Drops words from the middle of `name`, since sibling tools differ at their start or their end.
fn squeeze(name: &str, room: usize) -> String {
    let mut words: Vec<_> = name.split_inclusive(['_', '-']).collect();
    let mut length = name.len();
    while length > room && words.len() > 2 {
        length -= words.remove((words.len() - 1) / 2).len();
    }
    let name = words.concat();
    if length <= room {
        return name;
    }
    let tail = name.chars().skip(length - room / 2);
    name.chars().take(room - room / 2).chain(tail).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(server: &str, tool: &str) -> String {
        candidates(BridgeId::generate(), "desk", server, tool).next().unwrap()
    }

    #[test]
    fn a_valid_long_name_comes_first_and_then_one_with_the_laptop() {
        let names: Vec<_> =
            candidates(BridgeId::generate(), "dev's desk", "files", "read").take(2).collect();
        assert_eq!(names, ["bridge--files--read", "files--read--dev_s_desk"]);
    }

    #[test]
    fn a_long_name_keeps_its_first_and_last_words() {
        let name = first("warehouse-inventory", "list_purchase_orders_awaiting_approval_by_region");
        assert!(name.starts_with("warehouse--list_purchase_by_region-"), "{name}");
    }

    #[test]
    fn every_candidate_is_valid() {
        let (word, many) = ("x".repeat(300), "ab_".repeat(100));
        let parts = ["a", "--", "größe", "工具", "notes.read", "a b", &word, &many];
        for server in parts {
            for tool in parts {
                for name in candidates(BridgeId::generate(), tool, server, tool).take(4) {
                    assert!(is_valid(&name), "{name}");
                }
            }
        }
    }
}
