//! One route's file.

use std::path::Path;

use autopilot_core::{Route, RouteId, StoreError, StoreResult, leading_number};

use super::{named_phases, title};
use crate::files::front_matter::FrontMatter;
use crate::files::markdown::{Document, Section};
use crate::files::values;

/// The words of a file's name, without their numbers.
pub(super) fn words(stem: &str) -> impl Iterator<Item = &str> {
    let words =
        stem.split(['-', '_', ' ', '.']).map(|word| word.trim_end_matches(char::is_numeric));
    words.filter(|word| !word.is_empty())
}

/// Whether the name is that of a report on a route, as `01-SUMMARY.md` is and `route-02-summary-page.md` isn't.
fn is_report(stem: &str) -> bool {
    let reports = |word| matches!(word, "logbook" | "summary" | "verification" | "research");
    match words(stem).next() {
        Some("route") => words(stem).last().is_some_and(reports),
        _ => words(stem).any(reports),
    }
}

/// Reads a file in the folder of `phase`. `None` means that it is some other kind of file.
pub(super) fn parse(phase: u32, stem: &str, path: &Path, text: &str) -> StoreResult<Option<Route>> {
    if stem.starts_with('_') || is_report(stem) {
        return Ok(None);
    }
    let named_as_route = words(stem).any(|word| matches!(word, "route" | "plan"));
    let numbers_itself = |line: &str| line.starts_with("plan:") || line.starts_with("wave:");
    let front = match FrontMatter::parse(path, text) {
        Ok(front) if named_as_route || front.has("plan") || front.has("wave") => front,
        Err(error) if named_as_route || text.lines().any(numbers_itself) => return Err(error),
        _ => return Ok(None),
    };
    if text.trim().is_empty() {
        let reason = "this route is empty: write its work into it, or remove it".into();
        return Err(StoreError::Damaged { path: path.to_owned(), line: 1, reason });
    }
    let document = Document::parse(text);
    if let Some(line) = document.conflict() {
        return Err(StoreError::Damaged {
            path: path.to_owned(),
            line,
            reason: "a git conflict was never resolved".into(),
        });
    }
    let root = document.root();
    let number = |text: &str| text.trim().parse().ok();
    let in_name = stem.rsplit(|c: char| !c.is_ascii_digit()).find_map(number);
    let id =
        RouteId { phase, plan: front.one("plan", "a number", number)?.or(in_name).unwrap_or(1) };
    let dependency = |text: &str| match text.split_once(['.', '-']) {
        Some((phase, plan)) => Some(RouteId { phase: leading_number(phase)?, plan: number(plan)? }),
        None => Some(RouteId { phase, plan: number(text)? }),
    };
    let truth = |text: &str| match text.to_lowercase().as_str() {
        "true" | "yes" => Some(true),
        "false" | "no" => Some(false),
        _ => None,
    };
    let mut prerequisites: Vec<_> = root
        .section(&["prerequisites"])
        .iter()
        .flat_map(Section::lines)
        .map(|(_, line)| line)
        .collect();
    prerequisites.extend(root.field("prerequisites"));
    let files = front.texts("files_modified").into_iter().flat_map(|files| files_in(&files));
    let task_files = root
        .fields()
        .filter(|field| matches!(field.label.as_str(), "files" | "creates" | "modifies"));
    Ok(Some(Route {
        id,
        name: front.texts("name").pop().or_else(|| title(&root)).unwrap_or_else(|| stem.to_owned()),
        path: path.to_owned(),
        wave: front.one("wave", "a number", number)?.unwrap_or(1),
        autonomous: front.one("autonomous", "true or false", truth)?.unwrap_or(true),
        depends_on: front
            .all("depends_on", r#"a list of routes, such as ["01", "2.1"]"#, dependency)?
            .into_iter()
            .collect(),
        after_phases: prerequisites
            .into_iter()
            .flat_map(named_phases)
            .filter(|&after| after != phase && after != 0)
            .collect(),
        files: files.chain(task_files.flat_map(|field| files_in(field.value))).collect(),
        estimate: front.texts("estimated_cost").pop().and_then(|text| values::money(&text)),
    }))
}

/// The paths in backticks, or else those between commas.
fn files_in(text: &str) -> Vec<String> {
    let paths: Vec<_> = if text.contains('`') {
        text.split('`').skip(1).step_by(2).collect()
    } else {
        text.split(',').collect()
    };
    paths
        .into_iter()
        .map(str::trim)
        .filter(|path| !values::is_blank(path))
        .map(|path| path.replace('\\', "/"))
        .collect()
}
