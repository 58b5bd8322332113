//! The lines of a Claude Code transcript.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use autopilot_core::text::Text;
use autopilot_core::{RecordId, Tokens};
use jiff::Timestamp;
use memchr::memmem::Finder;
use serde::Deserialize;

use super::{Reply, Setting, UNKNOWN_MODEL, Unreadable, lines, plausible};

/// Inside a JSON string its quotes would be escaped, so this matches nothing that anybody typed.
static USAGE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(b"\"usage\""));

/// The text of a field, unless it is missing or empty.
pub(super) fn text<'a>(field: &'a Option<Text<'_>>) -> Option<&'a str> {
    field.as_ref().map(|text| &*text.0).filter(|text| !text.is_empty())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    #[serde(borrow)]
    timestamp: Option<Text<'a>>,
    cwd: Option<Text<'a>>,
    git_branch: Option<Text<'a>>,
    is_sidechain: Option<bool>,
    request_id: Option<Text<'a>>,
    message: Option<Message<'a>>,
    data: Option<Box<Progress<'a>>>,
}

/// Some versions nest a subagent's line in a progress line.
#[derive(Deserialize)]
struct Progress<'a> {
    #[serde(borrow)]
    message: Option<Line<'a>>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<Text<'a>>,
    model: Option<Text<'a>>,
    usage: Option<Usage<'a>>,
}

#[derive(Deserialize)]
pub(super) struct Usage<'a> {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_creation: Option<CacheWrites>,
    #[serde(borrow)]
    speed: Option<Text<'a>>,
}

#[derive(Deserialize, Default, Clone, Copy)]
struct CacheWrites {
    ephemeral_5m_input_tokens: Option<u64>,
    ephemeral_1h_input_tokens: Option<u64>,
}

impl Usage<'_> {
    pub(super) fn tokens(&self) -> Result<Tokens, Unreadable> {
        let writes = self.cache_creation.unwrap_or_default();
        let [input, output, read, written, minutes, hour] = [
            self.input_tokens,
            self.output_tokens,
            self.cache_read_input_tokens,
            self.cache_creation_input_tokens,
            writes.ephemeral_5m_input_tokens,
            writes.ephemeral_1h_input_tokens,
        ]
        .map(Option::unwrap_or_default);
        // Writes that the breakdown doesn't account for have the default life, five minutes.
        plausible([input, output, read, minutes.max(written.saturating_sub(hour)), hour])
    }
}

/// The lines of a block that may hold usage. The rest, which is most of a transcript, is only searched.
pub(super) fn candidates(mut block: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (before, after) = block.split_at(USAGE.find(block)?);
        let start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        let end = before.len() + memchr::memchr(b'\n', after).unwrap_or(after.len());
        let line = &block[start..end];
        block = &block[end..];
        Some(lines::unmarked(line))
    })
}

/// Reads one file's lines.
#[derive(Debug)]
pub(super) struct Claude {
    file: PathBuf,
    /// The time of a line that has none.
    fallback_time: Timestamp,
    /// The last message's name and id, as its next line will need them again.
    last: Option<(String, RecordId)>,
    setting: Option<Arc<Setting>>,
}

impl Claude {
    pub(super) fn new(file: &Path, fallback_time: Timestamp) -> Self {
        Self { file: file.to_owned(), fallback_time, last: None, setting: None }
    }

    /// The usage on a line. One reply is on several lines, the early ones with a partial count.
    pub(super) fn read(&mut self, bytes: &[u8]) -> Result<Option<Reply>, Unreadable> {
        let outer: Line<'_> = serde_json::from_slice(bytes)?;
        let line = outer.data.as_ref().and_then(|data| data.message.as_ref()).unwrap_or(&outer);
        let Some(message @ Message { usage: Some(usage), .. }) = &line.message else {
            return Ok(None);
        };
        let (model, tokens) = (text(&message.model).unwrap_or(UNKNOWN_MODEL), usage.tokens()?);
        if model == "<synthetic>" || tokens.total() == 0 {
            return Ok(None);
        }
        let model = match text(&usage.speed) {
            Some("fast") => Cow::Owned(format!("{model}-fast")),
            _ => Cow::Borrowed(model),
        };
        let time = text(&line.timestamp).or(text(&outer.timestamp));
        let id = match text(&message.id).or(text(&line.request_id)) {
            Some(name) => self.id(name),
            None => RecordId::derive(bytes.trim_ascii()),
        };
        Ok(Some(Reply {
            id,
            at: time.and_then(|time| time.parse().ok()).unwrap_or(self.fallback_time),
            tokens,
            setting: self.setting(&model, text(&outer.cwd), text(&outer.git_branch))?,
            sidechain: outer.is_sidechain == Some(true),
        }))
    }

    fn id(&mut self, name: &str) -> RecordId {
        match &self.last {
            Some((last, id)) if last == name => *id,
            _ => {
                let id = RecordId::derive(["claude:", name].concat().as_bytes());
                self.last.insert((name.to_owned(), id)).1
            }
        }
    }

    fn setting(
        &mut self,
        model: &str,
        folder: Option<&str>,
        branch: Option<&str>,
    ) -> Result<Arc<Setting>, Unreadable> {
        // `HEAD` is what Claude Code logs when no branch is checked out.
        let branch = branch.filter(|&branch| branch != "HEAD");
        if let Some(last) = &self.setting
            && last.model.as_str() == model
            && last.folder.as_ref().map(|path| path.as_os_str()) == folder.map(AsRef::as_ref)
            && last.branch.as_ref().map(|lane| lane.as_str()) == branch
        {
            return Ok(Arc::clone(last));
        }
        let setting = Setting {
            model: model.parse().map_err(|_| Unreadable::Damaged)?,
            folder: folder.map(PathBuf::from),
            branch: branch.and_then(|branch| branch.parse().ok()),
            file: self.file.clone(),
        };
        Ok(Arc::clone(self.setting.insert(Arc::new(setting))))
    }
}
