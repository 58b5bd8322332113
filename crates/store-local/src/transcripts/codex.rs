//! The lines of a Codex rollout, whose token counts are running totals.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use autopilot_core::text::Text;
use autopilot_core::{Lane, RecordId, Tokens};
use jiff::{SignedDuration, Timestamp};
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::claude::text;
use super::parents::{Parents, Seen};
use super::{Reply, Setting, Transcript, UNKNOWN_MODEL, Unreadable, lines, plausible};

static KINDS: LazyLock<[Finder<'static>; 3]> =
    LazyLock::new(|| ["\"token_count\"", "\"turn_context\"", "\"session_meta\""].map(Finder::new));

/// A line's kind is named this close to one of its ends, whatever the order of its keys.
const KIND_WITHIN: usize = 512;

/// No model answers this soon after the event before, so such an event at the top of a fork is a replay.
const REPLAY_GAP: SignedDuration = SignedDuration::from_secs(1);

/// Token counts as Codex gives them: the input includes what was read from and written to the cache.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Counts {
    input_tokens: u64,
    cached_input_tokens: u64,
    cache_write_input_tokens: u64,
    output_tokens: u64,
}

impl Counts {
    /// The growth since `earlier`, unless the count has started again.
    pub(super) fn since(self, earlier: Self) -> Option<Self> {
        Some(Self {
            input_tokens: self.input_tokens.checked_sub(earlier.input_tokens)?,
            output_tokens: self.output_tokens.checked_sub(earlier.output_tokens)?,
            cached_input_tokens: self
                .cached_input_tokens
                .saturating_sub(earlier.cached_input_tokens),
            cache_write_input_tokens: self
                .cache_write_input_tokens
                .saturating_sub(earlier.cache_write_input_tokens),
        })
    }

    pub(super) fn tokens(self) -> Result<Tokens, Unreadable> {
        let (read, written) = (self.cached_input_tokens, self.cache_write_input_tokens);
        let fresh = self.input_tokens.saturating_sub(read).saturating_sub(written);
        plausible([fresh, self.output_tokens, read, written, 0])
    }

    /// The id of the request that brought `thread` to these totals.
    pub(super) fn id(self, thread: &str) -> RecordId {
        let name = format!("codex:{thread}:{}:{}", self.input_tokens, self.output_tokens);
        RecordId::derive(name.as_bytes())
    }
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    timestamp: Option<Text<'a>>,
    #[serde(rename = "type")]
    kind: Option<Text<'a>>,
    payload: Payload<'a>,
}

#[derive(Deserialize)]
struct Payload<'a> {
    #[serde(borrow)]
    id: Option<Text<'a>>,
    cwd: Option<Text<'a>>,
    model: Option<Text<'a>>,
    forked_from_id: Option<Text<'a>>,
    source: Option<Value>,
    git: Option<Value>,
    info: Option<Info>,
}

#[derive(Deserialize)]
struct Info {
    total_token_usage: Option<Counts>,
    last_token_usage: Option<Counts>,
}

/// Whether a transcript with this first line is a rollout.
pub(super) fn opens(line: &[u8]) -> bool {
    serde_json::from_slice::<Line<'_>>(line).is_ok()
}

/// The thread that a rollout's first line names.
pub(super) fn thread_of(line: &[u8]) -> Option<String> {
    text(&serde_json::from_slice::<Line<'_>>(line).ok()?.payload.id).map(str::to_owned)
}

/// The running totals on a line.
pub(super) fn totals_of(line: &[u8]) -> Option<Counts> {
    serde_json::from_slice::<Line<'_>>(line).ok()?.payload.info?.total_token_usage
}

/// The lines of a block that may matter.
pub(super) fn candidates(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    let names_a_kind = |part: &[u8]| KINDS.iter().any(|kind| kind.find(part).is_some());
    lines::split(block).filter(move |line| match line.len().checked_sub(KIND_WITHIN) {
        None => names_a_kind(line),
        Some(tail) => names_a_kind(&line[..KIND_WITHIN]) || names_a_kind(&line[tail..]),
    })
}

/// What the lines so far have said. It is kept in the file's cursor.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Thread {
    id: Option<String>,
    /// The thread that this one was forked from, until the replay of its events is over.
    replaying: Option<String>,
    last_time: Option<Timestamp>,
    totals: Option<Counts>,
    model: Option<String>,
    folder: Option<PathBuf>,
    branch: Option<Lane>,
}

/// Reads one file's lines.
pub(super) struct Codex {
    pub(super) thread: Thread,
    transcript: Transcript,
    parents: Arc<Parents>,
    /// The parent's totals, once they were looked for.
    parent: Option<Option<Seen>>,
    setting: Option<Arc<Setting>>,
}

impl Codex {
    pub(super) fn new(transcript: &Transcript, thread: Thread, parents: Arc<Parents>) -> Self {
        Self { thread, transcript: transcript.clone(), parents, parent: None, setting: None }
    }

    pub(super) fn read(&mut self, bytes: &[u8]) -> Result<Option<Reply>, Unreadable> {
        let Line { timestamp, kind, payload } = serde_json::from_slice(bytes)?;
        let at = text(&timestamp).and_then(|time| time.parse().ok());
        let thread = &mut self.thread;
        match (text(&kind), &payload.info) {
            // A later one is the parent's, replayed.
            (Some("session_meta"), _) if thread.id.is_none() => {
                let spawn =
                    payload.source.as_ref().and_then(|at| at.pointer("/subagent/thread_spawn"));
                let spawner = spawn.map(|spawn| spawn["parent_thread_id"].as_str().unwrap_or(""));
                thread.id = text(&payload.id).map(str::to_owned);
                thread.replaying = text(&payload.forked_from_id).or(spawner).map(str::to_owned);
                thread.branch =
                    payload.git.as_ref().and_then(|git| git["branch"].as_str()?.parse().ok());
                thread.last_time = at;
            }
            (Some("turn_context"), _) => {}
            (_, Some(Info { total_token_usage: Some(totals), last_token_usage })) => {
                return self.count(*totals, *last_token_usage, at);
            }
            _ => return Ok(None),
        }
        thread.model = text(&payload.model).map(str::to_owned).or(thread.model.take());
        thread.folder = text(&payload.cwd).map(PathBuf::from).or(thread.folder.take());
        self.setting = None;
        Ok(None)
    }

    /// Charges the growth of the totals, which also ignores a repeated event.
    fn count(
        &mut self,
        totals: Counts,
        step: Option<Counts>,
        at: Option<Timestamp>,
    ) -> Result<Option<Reply>, Unreadable> {
        let replayed = self.is_replayed(totals, at);
        let growth = match self.thread.totals {
            Some(earlier) => totals.since(earlier).or(step),
            // These may start from inherited totals without replaying how they came about.
            None if self.thread.replaying.is_some() || self.transcript.is_reverted() => step,
            None => None,
        };
        let tokens =
            if replayed { Tokens::default() } else { growth.unwrap_or(totals).tokens()? };
        self.thread.totals = Some(totals);
        self.thread.last_time = at.or(self.thread.last_time);
        if tokens.total() == 0 {
            return Ok(None);
        }
        self.thread.replaying = None;
        Ok(Some(Reply {
            id: totals.id(self.thread.id.as_deref().unwrap_or(self.transcript.session())),
            at: self.thread.last_time.unwrap_or(self.transcript.modified),
            tokens,
            setting: self.setting()?,
            sidechain: false,
        }))
    }

    fn is_replayed(&mut self, totals: Counts, at: Option<Timestamp>) -> bool {
        let Some(parent) = &self.thread.replaying else { return false };
        let fork: &Path = &self.transcript.path;
        match self.parent.get_or_insert_with(|| self.parents.totals(parent, fork)) {
            Some(seen) => seen.contains(&totals),
            None => (at.zip(self.thread.last_time))
                .is_some_and(|(at, last)| at.duration_since(last) <= REPLAY_GAP),
        }
    }

    fn setting(&mut self) -> Result<Arc<Setting>, Unreadable> {
        if let Some(setting) = &self.setting {
            return Ok(Arc::clone(setting));
        }
        let model = self.thread.model.as_deref().unwrap_or(UNKNOWN_MODEL);
        let setting = Setting {
            model: model.parse().map_err(|_| Unreadable::Damaged)?,
            folder: self.thread.folder.clone(),
            branch: self.thread.branch.clone(),
            file: self.transcript.path.clone(),
        };
        Ok(Arc::clone(self.setting.insert(Arc::new(setting))))
    }
}
