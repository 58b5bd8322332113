//! What an agent's new context is handed of a checkpoint.

use std::borrow::Cow;

use crate::text::{printable, shorten};
use crate::{State, StateList};

/// The most that [`briefing`] gives, in UTF-16 units. Claude Code cuts off more than 10,000.
const MAX_BRIEFING: usize = 9_500;

/// The longest single value in a briefing, in characters.
const MAX_VALUE: usize = 600;

/// What a section of a briefing leaves for each section after it.
const RESERVE: usize = 1_300;

/// What a new context is told of `state`: as facts, the most important first, in under 10,000 characters.
pub fn briefing(heading: &str, state: &State) -> String {
    let length = |text: &str| text.encode_utf16().count();
    let value = |text: &str, max| shorten(&printable(text).replace('\n', "\n  "), max).into_owned();
    let mut text = value(heading, MAX_VALUE) + "\n";
    let singles =
        [("Phase", state.phase(), 200), ("Task", state.task(), 200), ("Next", state.next(), 1_000)];
    for (label, single, max) in singles {
        text.extend(single.map(|single| format!("{label}: {}\n", value(&single, max))));
    }
    let others = state.others().map(|(key, other)| Cow::Owned(format!("{key}: {other}"))).collect();
    let mut sections = vec![
        ("Blockers", state.list(StateList::Blockers)),
        ("Decisions already made", state.list(StateList::Decisions)),
        ("Still to do", state.list(StateList::Todos)),
        ("Also saved", others),
    ];
    sections.retain(|(_, items)| !items.is_empty());
    let footer = "\n`autopilot checkpoint load` prints the whole state, and `autopilot checkpoint save` records a newer one.";
    for (index, (title, items)) in sections.iter().enumerate() {
        text.push_str(&format!("\n{title}:\n"));
        // The 200 are for the later sections' titles and their counts of what was left out.
        let reserved = (sections.len() - index - 1) * RESERVE + footer.len() + 200;
        let mut room = MAX_BRIEFING.saturating_sub(length(&text) + reserved);
        for (shown, item) in items.iter().enumerate() {
            let line = format!("- {}\n", value(item, MAX_VALUE));
            let Some(left) = room.checked_sub(length(&line)) else {
                text.push_str(&format!("- … and {} more\n", items.len() - shown));
                break;
            };
            room = left;
            text.push_str(&line);
        }
    }
    text + footer
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_huge_state_gives_a_short_briefing_with_some_of_each_list() {
        for filler in ["x", "𝄞", "\n", "\x1b"] {
            let long = filler.repeat(1_500);
            let list = |name: &str| vec![format!("{name} {}", filler.repeat(300)); 40];
            let state = json!({"phase": long, "task": long, "next": long, "notes": long,
                "blockers": list("blocker"), "decisions": list("decision"), "todos": list("todo")});
            let text = briefing(&long, &state.try_into().unwrap());
            assert!(text.encode_utf16().count() <= MAX_BRIEFING);
            assert!(["- decision", "- todo", " more\n"].iter().all(|part| text.contains(part)));
        }
    }
}
