//! Adding to a log, in a time that doesn't depend on its size.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use autopilot_core::{Receipt, RecordId, StoreError, StoreResult, text};
use serde_json::json;

use crate::durable::sync_parent;
use crate::files::{StateDir, mark, markdown};

/// How far back a write looks for its own id. Readers drop the copies that get past this.
const RETRY_WINDOW: u64 = 16 * 1024;

/// The bytes of `file` in `range`, or fewer if it ends before that.
pub(super) fn read_range(mut file: &File, range: Range<u64>) -> std::io::Result<Vec<u8>> {
    let length = range.end.saturating_sub(range.start);
    let mut bytes = Vec::with_capacity(usize::try_from(length).unwrap_or_default());
    file.seek(SeekFrom::Start(range.start))?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Refuses a log of a newer version, and says whether this one is UTF-16.
pub(super) fn check_head(file: &File, path: &Path) -> StoreResult<bool> {
    let head = read_range(file, 0..256).map_err(StoreError::io(path))?;
    mark::find(&markdown::lines(&text::decode(&head)), path)?;
    Ok(text::is_utf16(&head))
}

/// Adds the lines that the log `name` doesn't have yet. They are all on disk when this returns, or none is.
pub(super) fn append(
    folder: &StateDir,
    name: &str,
    title: &str,
    lines: impl Iterator<Item = (RecordId, String)>,
) -> StoreResult<Vec<Receipt>> {
    let _lock = folder.lock()?;
    let (path, mut file) = folder.open_to_append(name)?;
    if check_head(&file, &path)? {
        // Git can't merge UTF-16, so a log that an editor saved that way turns back into UTF-8, once.
        folder.stage(name, folder.read_to_rewrite(name)?)?.commit()?;
        (_, file) = folder.open_to_append(name)?;
    }
    let write = || {
        let length = file.metadata()?.len();
        let tail = read_range(&file, length.saturating_sub(RETRY_WINDOW)..length)?;
        let mut new = match tail.last() {
            None => {
                format!("# {title}\n{}\n\n", mark::file_mark(&json!({ "version": mark::VERSION })))
            }
            Some(b'\n') => String::new(),
            Some(_) => "\n".to_owned(),
        };
        let (mut receipts, mut seen) = (Vec::new(), HashSet::new());
        for (id, line) in lines {
            let duplicate = !seen.insert(id) || holds(&tail, id);
            if !duplicate {
                new.push_str(&line);
            }
            receipts.push(Receipt { id, duplicate, path: Some(path.clone()) });
        }
        if let Err(error) = file.write_all(new.as_bytes()).and_then(|()| file.sync_data()) {
            // If this fails too, what remains is a torn line, which readers pass over.
            drop(file.set_len(length));
            return Err(error);
        }
        if length == 0 {
            sync_parent(&path)?;
        }
        Ok(receipts)
    };
    write().map_err(StoreError::io(&path))
}

/// Whether a whole line in `tail` has this id. A torn one doesn't count: its write never succeeded.
fn holds(tail: &[u8], id: RecordId) -> bool {
    memchr::memmem::find_iter(tail, &format!("<!-- {{\"id\":\"{id}\"")).any(|start| {
        let line = tail[start..].split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        line.trim_ascii_end().ends_with(b"-->")
    })
}
