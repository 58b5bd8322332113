//! Edits a JSON file and keeps its layout, order and comments.

use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstObject, CstRootNode};
use serde_json::Value;

use super::{Change, inside};
use crate::DetectError;
use crate::files::{read_text, read_to_rewrite};

/// A JSON file, open for editing. A missing or blank one starts as `{}`.
pub(super) struct JsonFile {
    path: PathBuf,
    root: CstRootNode,
    pub(super) top: CstObject,
    before: String,
}

impl JsonFile {
    /// Opens a file of the project, which may be changed.
    pub(super) fn in_project(root: &Path, file: &str) -> Result<Self, DetectError> {
        let path = inside(root, file)?;
        Self::parse(read_to_rewrite(&path)?, path)
    }

    /// Opens a file that is only looked at.
    pub(super) fn open(path: PathBuf) -> Result<Self, DetectError> {
        Self::parse(read_text(&path)?, path)
    }

    fn parse(text: Option<String>, path: PathBuf) -> Result<Self, DetectError> {
        let before =
            text.filter(|text| !text.trim().is_empty()).unwrap_or_else(|| "{}\n".to_owned());
        // Editors allow comments and trailing commas in these files, but none of the other liberties.
        let options = ParseOptions {
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            ..ParseOptions::default()
        };
        let syntax = |line, reason| DetectError::Syntax { path: path.clone(), line, reason };
        let root = CstRootNode::parse(&before, &options).map_err(|error| {
            syntax(error.line_display(), format!("not valid JSON: {}", error.kind()))
        })?;
        let top = root
            .object_value_or_create()
            .ok_or_else(|| syntax(1, "the file is not a JSON object".to_owned()))?;
        Ok(Self { path, root, top, before })
    }

    /// Refuses comments and trailing commas, for a file whose readers allow neither.
    pub(super) fn check_plain(&self) -> Result<(), DetectError> {
        let parsed = serde_json::from_str::<serde::de::IgnoredAny>(&self.before);
        parsed.map(drop).map_err(|error| DetectError::json(&self.path, &error))
    }

    pub(super) fn value(&self) -> Value {
        self.top.to_serde_value().unwrap_or_default()
    }

    /// The object at `key` in `parent`, made if it is missing.
    pub(super) fn object(&self, parent: &CstObject, key: &str) -> Result<CstObject, DetectError> {
        parent.object_value_or_create(key).ok_or_else(|| self.wrong_type(key, "an object"))
    }

    /// The list at `key` in `parent`, made if it is missing.
    pub(super) fn list(&self, parent: &CstObject, key: &str) -> Result<CstArray, DetectError> {
        parent.array_value_or_create(key).ok_or_else(|| self.wrong_type(key, "a list"))
    }

    fn wrong_type(&self, key: &str, expected: &str) -> DetectError {
        let line =
            self.before.lines().position(|line| line.contains(&format!("\"{key}\""))).unwrap_or(0)
                + 1;
        DetectError::Syntax {
            path: self.path.clone(),
            line,
            reason: format!("`{key}` must be {expected}"),
        }
    }

    /// The change that the edits come to, if any.
    pub(super) fn change(self, summary: impl Into<String>) -> Option<Change> {
        let after = self.root.to_string();
        let is_empty = after.split_whitespace().collect::<String>() == "{}";
        (after != self.before).then(|| Change {
            path: self.path,
            summary: summary.into(),
            content: (!is_empty).then_some(after),
        })
    }
}

/// Removes `key` from `parent` if nothing is left in its object or list.
pub(super) fn remove_if_empty(parent: &CstObject, key: &str) {
    let is_empty = parent.object_value(key).is_some_and(|object| object.properties().is_empty())
        || parent.array_value(key).is_some_and(|list| list.elements().is_empty());
    if let Some(property) = parent.get(key).filter(|_| is_empty) {
        property.remove();
    }
}
