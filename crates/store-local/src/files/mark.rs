//! The HTML comments in which the files carry what people needn't read: ids, authors and versions.

use std::path::Path;

use autopilot_core::{StoreError, StoreResult};
use serde::{Deserialize, Serialize};

/// The version of all four file formats.
pub(super) const VERSION: u32 = 1;

const FILE_MARK: &str = "<!-- autopilot ";

/// `value` as JSON that can't open or close a comment.
pub(super) fn json(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("a mark has text for keys");
    json.replace('<', "\\u003c").replace('>', "\\u003e")
}

/// The line that says of a whole file that we wrote it.
pub(super) fn file_mark(value: &impl Serialize) -> String {
    format!("{FILE_MARK}{} -->", json(value))
}

/// The index and the JSON of that line. A newer version than ours is an error.
pub(super) fn find<'a>(lines: &[&'a str], path: &Path) -> StoreResult<Option<(usize, &'a str)>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let json = |line: &'a str| {
        let json = line.trim().strip_prefix(FILE_MARK)?.strip_suffix("-->")?;
        json.starts_with('{').then_some(json)
    };
    let found = lines.iter().enumerate().find_map(|(index, line)| Some((index, json(line)?)));
    if let Some((index, json)) = found
        && let Ok(Versioned { version }) = serde_json::from_str(json)
        && version > VERSION
    {
        let reason = format!(
            "a newer autopilot wrote this file (format {version}; this one reads {VERSION}): upgrade autopilot"
        );
        return Err(StoreError::Damaged { path: path.to_owned(), line: index + 1, reason });
    }
    Ok(found)
}
