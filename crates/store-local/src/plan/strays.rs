//! Routes that stand where no phase has them. A takeoff would report the plan flown without them.

use std::path::Path;

use autopilot_core::{StoreError, StoreResult, leading_number};

use super::{file_name, markdown_files, route};
use crate::files::StateDir;

/// Refuses a file named as a route in `.autopilot/` itself, where a `plan.md` may be anything.
pub(super) fn refuse_at_top(top: &StateDir) -> StoreResult<()> {
    let files = markdown_files(top)?.into_iter();
    let named = files.filter(|(stem, _)| route::words(stem).next() == Some("route"));
    let mut paths = named.map(|(_, name)| top.path().join(name));
    paths.find(|path| !is_set_aside(path)).map_or(Ok(()), |path| Err(stray(&path)))
}

/// Refuses a route that is under `phases/`, and not directly in a numbered folder.
pub(super) fn refuse_in_phases(phases: &StateDir) -> StoreResult<()> {
    let mut folders = vec![(phases.clone(), false)];
    while let Some((folder, is_phase)) = folders.pop() {
        if !is_phase {
            refuse_in(&folder)?;
        }
        for inner in folder.subfolders().into_iter().filter(|inner| !is_set_aside(inner.path())) {
            let is_phase = folder == *phases && leading_number(&file_name(inner.path())).is_some();
            folders.push((inner, is_phase));
        }
    }
    Ok(())
}

fn refuse_in(folder: &StateDir) -> StoreResult<()> {
    for (stem, name) in markdown_files(folder)? {
        let path = folder.path().join(&name);
        let is_definition = stem.starts_with("phase") && leading_number(&stem).is_some();
        if !is_definition
            && !is_set_aside(&path)
            && let Some(text) = folder.read(&name)?
            && !matches!(route::parse(0, &stem, &path, &text), Ok(None))
        {
            return Err(stray(&path));
        }
    }
    Ok(())
}

/// Whether `path` is plainly not meant to fly. A link is not followed, so there can be no loop.
fn is_set_aside(path: &Path) -> bool {
    let name = file_name(path);
    let last_word = route::words(name.trim_end_matches(".md")).last();
    name.starts_with(['_', '.'])
        || matches!(last_word, Some("archive" | "archived" | "template" | "templates"))
        || path.is_symlink()
}

fn stray(path: &Path) -> StoreError {
    let reason = "this route is in no phase: move it straight into a numbered folder, such as .autopilot/phases/001/, or start its name with `_` to leave it out";
    StoreError::Damaged { path: path.to_owned(), line: 1, reason: reason.into() }
}
