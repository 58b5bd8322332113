//! One route's file.

use std::collections::BTreeMap;
use std::path::Path;

use autopilot_core::{Route, RouteId, StoreError, StoreResult, leading_number};
use serde_json::Value;

use super::{named_phases, title};
use crate::files::markdown::{self, Document, Section};
use crate::files::values;

/// Reads a file in the folder of `phase`. `None` means that it is some other kind of file.
pub(super) fn parse(phase: u32, stem: &str, path: &Path, text: &str) -> StoreResult<Option<Route>> {
    let words: Vec<_> = stem.split(['-', '_', ' ', '.']).collect();
    if words.iter().any(|word| matches!(*word, "logbook" | "summary" | "verification" | "research"))
    {
        return Ok(None);
    }
    let named_as_route = words
        .iter()
        .any(|word| matches!(word.trim_end_matches(char::is_numeric), "route" | "plan"));
    let front = match FrontMatter::parse(path, text) {
        Ok(front)
            if named_as_route
                || front.fields.contains_key("plan")
                || front.fields.contains_key("wave") =>
        {
            front
        }
        Err(error) if named_as_route => return Err(error),
        _ => return Ok(None),
    };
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

/// The front matter, with its keys in lower case and `_` for `-`.
struct FrontMatter<'a> {
    path: &'a Path,
    lines: Vec<&'a str>,
    fields: BTreeMap<String, Value>,
}

fn key_name(key: &str) -> String {
    key.trim().to_lowercase().replace(['-', ' '], "_")
}

impl<'a> FrontMatter<'a> {
    fn parse(path: &'a Path, text: &'a str) -> StoreResult<Self> {
        let lines = markdown::lines(text);
        // People put a title or a comment above it.
        let above = lines
            .iter()
            .take_while(|line| line.trim() != "---" && !line.starts_with("## "))
            .count();
        let below = lines[above..].join("\n");
        let is_key = |line: &str| {
            line.split_once(':').is_some_and(|(key, _)| {
                matches!(
                    key_name(key).as_str(),
                    "phase" | "plan" | "wave" | "depends_on" | "autonomous"
                )
            })
        };
        let found = Document::parse(&below)
            .front_matter()
            .filter(|(yaml, _)| above == 0 || yaml.lines().any(is_key));
        let (yaml, before) = found.unwrap_or_default();
        let fields: Option<BTreeMap<String, Value>> =
            serde_saphyr::from_str(&yaml).map_err(|error| StoreError::Damaged {
                path: path.to_owned(),
                line: above
                    + before
                    + error.location().and_then(|at| usize::try_from(at.line()).ok()).unwrap_or(1),
                reason: format!("the front matter is not valid YAML: {}", error.without_snippet()),
            })?;
        if yaml.is_empty()
            && lines.get(above).is_some_and(|line| line.trim() == "---")
            && lines.get(above + 1).is_some_and(|line| is_key(line))
        {
            let reason = "the front matter that starts here has no closing `---`".to_owned();
            return Err(StoreError::Damaged { path: path.to_owned(), line: above + 1, reason });
        }
        Ok(Self {
            path,
            lines,
            fields: fields
                .into_iter()
                .flatten()
                .map(|(key, value)| (key_name(&key), value))
                .collect(),
        })
    }

    /// The value of `key`, or each item if it is a list.
    fn texts(&self, key: &str) -> Vec<String> {
        let items = self
            .fields
            .get(key)
            .map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        let text = |value: &Value| match value {
            Value::String(text) => text.clone(),
            // YAML takes a padded number such as `08` for a fraction.
            Value::Number(number) => number.to_string().trim_end_matches(".0").to_owned(),
            other => other.to_string(),
        };
        items
            .into_iter()
            .flatten()
            .filter(|value| !value.is_null())
            .map(text)
            .filter(|text| !values::is_blank(text))
            .collect()
    }

    fn all<T>(
        &self,
        key: &str,
        expected: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> StoreResult<Vec<T>> {
        let wrong = |text: &str| StoreError::Damaged {
            path: self.path.to_owned(),
            line: self.lines.iter().position(|line| key_name(line).starts_with(key)).unwrap_or(0)
                + 1,
            reason: format!(
                "`{key}` must be {expected}, not `{}`",
                autopilot_core::text::excerpt(text)
            ),
        };
        let texts = self.texts(key);
        texts
            .iter()
            .flat_map(|text| text.split(','))
            .map(str::trim)
            .map(|text| read(text).ok_or_else(|| wrong(text)))
            .collect()
    }

    fn one<T>(
        &self,
        key: &str,
        expected: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> StoreResult<Option<T>> {
        Ok(self.all(key, expected, read)?.pop())
    }
}
