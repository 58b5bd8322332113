//! The YAML at the top of a route or a holding pattern.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use autopilot_core::text::excerpt;
use autopilot_core::{StoreError, StoreResult, yaml};

use super::markdown::{self, Document};
use super::values;

/// The text of each key's value, or of its items, by [`key_name`].
type Fields = BTreeMap<String, Vec<String>>;

pub(crate) struct FrontMatter<'a> {
    path: &'a Path,
    lines: Vec<&'a str>,
    fields: Fields,
}

/// One name for `depends_on`, `Depends-On` and `dependsOn`.
fn key_name(key: &str) -> String {
    key.trim().to_lowercase().replace(['-', ' ', '_'], "")
}

/// Quotes a value that people write as prose, and that YAML would cut or refuse: `API: fix #12`.
fn quote_prose(line: &str) -> Cow<'_, str> {
    let Some((key, value)) = line.split_once(": ") else { return line.into() };
    let value = value.split(" # ").next().unwrap_or(value).trim();
    let has_number =
        value.split(" #").skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let is_prose = key.starts_with(char::is_alphabetic)
        && value.starts_with(|c: char| c.is_alphanumeric() || c == '`')
        && (has_number || value.contains(": ") || value.starts_with('`'));
    if is_prose { format!("{key}: '{}'", value.replace('\'', "''")).into() } else { line.into() }
}

impl<'a> FrontMatter<'a> {
    /// Reads the front matter of `text`. A file that has none has no keys.
    pub(crate) fn parse(path: &'a Path, text: &'a str) -> StoreResult<Self> {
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
                    "phase" | "plan" | "wave" | "dependson" | "autonomous"
                )
            })
        };
        let found = Document::parse(&below)
            .front_matter()
            .filter(|(yaml, _)| above == 0 || yaml.lines().any(is_key));
        let (yaml, before) = found.unwrap_or_default();
        // With the lines above it put back as blank ones, the parser counts lines as the file does.
        let quoted: Vec<_> = yaml.lines().map(quote_prose).collect();
        let text = "\n".repeat(above + before) + &quoted.join("\n");
        let fields = yaml::spellings(&text).map_err(|error| StoreError::Damaged {
            path: path.to_owned(),
            line: error.line,
            reason: format!("the front matter is not valid YAML: {error}"),
        })?;
        let fields = fields.into_iter().map(|(key, texts)| (key_name(&key), texts)).collect();
        if yaml.is_empty()
            && lines.get(above).is_some_and(|line| line.trim() == "---")
            && lines.get(above + 1).is_some_and(|line| is_key(line))
        {
            let reason = "the front matter that starts here has no closing `---`".to_owned();
            return Err(StoreError::Damaged { path: path.to_owned(), line: above + 1, reason });
        }
        let orders = |line: &&str| {
            ["wave:", "depends_on:", "autonomous:"].iter().any(|key| line.starts_with(key))
        };
        let mut head = lines.iter().take_while(|line| !line.starts_with("## "));
        if yaml.is_empty()
            && let Some(before) = head.position(orders)
        {
            let reason =
                "this key counts only in the front matter, between one pair of `---` lines"
                    .to_owned();
            return Err(StoreError::Damaged { path: path.to_owned(), line: before + 1, reason });
        }
        Ok(Self { path, lines, fields })
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.fields.contains_key(&key_name(key))
    }

    /// The value of `key`, or each item if it is a list.
    pub(crate) fn texts(&self, key: &str) -> Vec<String> {
        let texts = self.fields.get(&key_name(key)).into_iter().flatten();
        texts.filter(|text| !values::is_blank(text)).cloned().collect()
    }

    /// Each item of `key`, which may also be parted by commas.
    pub(crate) fn all<T>(
        &self,
        key: &str,
        expected: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> StoreResult<Vec<T>> {
        let texts = self.texts(key);
        let items = texts.iter().flat_map(|text| text.split(',')).map(str::trim);
        items.map(|text| read(text).ok_or_else(|| self.wrong(key, expected, text))).collect()
    }

    /// The one value of `key`.
    pub(crate) fn one<T>(
        &self,
        key: &str,
        expected: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> StoreResult<Option<T>> {
        let text = Some(self.texts(key).join(", ")).filter(|text| !text.is_empty());
        text.map(|text| read(&text).ok_or_else(|| self.wrong(key, expected, &text))).transpose()
    }

    fn wrong(&self, key: &str, expected: &str, text: &str) -> StoreError {
        let name = key_name(key);
        let sets_it =
            |line: &&str| line.split_once(':').is_some_and(|(key, _)| key_name(key) == name);
        StoreError::Damaged {
            path: self.path.to_owned(),
            line: self.lines.iter().position(sets_it).unwrap_or(0) + 1,
            reason: format!("`{key}` must be {expected}, not `{}`", excerpt(text)),
        }
    }
}
