//! A checkpoint as people and agents read it.

use autopilot_core::{Checkpoint, Lane, State, StateList};

use super::{Text, style};

/// Who is looking. A checkpoint says whose it is only if it isn't theirs, or is from another lane.
#[derive(Debug)]
pub(crate) struct Viewer {
    pub(crate) user: Option<String>,
    pub(crate) lane: Option<Lane>,
}

/// When it was saved, to the minute, in the user's zone.
pub(crate) fn saved_at(checkpoint: &Checkpoint) -> String {
    autopilot_store_local::zone::local()
        .to_datetime(checkpoint.stamp.created_at)
        .strftime("%Y-%m-%d %H:%M")
        .to_string()
}

/// `Phase 03-api, Task 03.2`, or as much of that as the state has.
pub(crate) fn position(state: &State) -> String {
    match (state.phase(), state.task()) {
        (Some(phase), Some(task)) => format!("Phase {phase}, Task {task}"),
        (Some(phase), None) => format!("Phase {phase}"),
        (None, Some(task)) => format!("Task {task}"),
        (None, None) => "no phase or task".to_owned(),
    }
}

/// Adds the result of a load: the position and the state, or that there is none.
pub(crate) fn loaded(text: &mut Text, checkpoint: Option<&Checkpoint>, viewer: &Viewer) {
    let Some(checkpoint) = checkpoint else {
        text.line("No checkpoint found - starting fresh");
        return;
    };
    text.styled(style::GOOD, "Checkpoint loaded: ").line(position(&checkpoint.state));
    render(text, checkpoint, viewer);
}

/// When and where it was saved.
pub(crate) fn facts(checkpoint: &Checkpoint) -> String {
    let Checkpoint { name, commit, context_usage_pct, .. } = checkpoint;
    let facts = [
        Some(format!("Saved {}", saved_at(checkpoint))),
        name.as_ref().map(|name| format!("as \"{name}\"")),
        commit.as_ref().map(|commit| format!("at commit {commit:.7}")),
        context_usage_pct.map(|percent| format!("with {percent:.0}% of the context used")),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// What `viewer` should know before going on from it.
pub(crate) fn cautions(
    Checkpoint { stamp, hold, .. }: &Checkpoint,
    viewer: &Viewer,
) -> Vec<String> {
    let mut cautions = Vec::new();
    let is_anothers =
        stamp.author.is_some() && viewer.user.is_some() && stamp.author != viewer.user;
    if is_anothers || (stamp.lane.is_some() && stamp.lane != viewer.lane) {
        let by = stamp.author.as_ref().map(|author| format!(" by {author}")).unwrap_or_default();
        let lane = stamp.lane.as_ref().map(|lane| format!(" in lane {lane}")).unwrap_or_default();
        cautions.push(format!("It was saved{by}{lane}, not by you in this lane."));
    }
    if *hold {
        cautions.push("Holding pattern: work was paused in mid-phase.".to_owned());
    }
    cautions
}

/// Adds where a checkpoint comes from, and all of its state but the position.
pub(crate) fn render(text: &mut Text, checkpoint: &Checkpoint, viewer: &Viewer) {
    let state = &checkpoint.state;
    text.styled(style::DIM, facts(checkpoint)).line("");
    for caution in cautions(checkpoint, viewer) {
        text.styled(style::WARN, caution).line("");
    }
    for list in StateList::ALL {
        let items = state.list(list);
        if !items.is_empty() {
            text.line("").styled(style::STRONG, format_args!("{}:", title(list.key()))).line("");
        }
        for item in items {
            text.line(format_args!("  - {}", item.replace('\n', "\n    ")));
        }
    }
    let values: Vec<_> = state.others().chain(state.next().map(|next| ("next", next))).collect();
    if !values.is_empty() {
        text.line("");
    }
    for (key, value) in values {
        text.styled(style::STRONG, format_args!("{}: ", title(key)))
            .line(value.replace('\n', "\n  "));
    }
}

/// A state's key as a caption: `stopped_at` is `Stopped at`.
pub(crate) fn title(key: &str) -> String {
    let mut letters = key.chars().map(|c| if c == '_' { ' ' } else { c });
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}
