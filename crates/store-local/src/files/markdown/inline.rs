//! What fits on one line: labels, fields, list items and escaped text.

use std::borrow::Cow;
use std::ops::Range;

use crate::files::values::is_blank;

/// A heading, column or field name as it is compared: its words in lower case, without marks, emoji
/// or a closing note. `💰 **Est. Cost** *(rough)*` is `est cost`.
pub(crate) fn label(text: &str) -> String {
    let text = text.split('(').next().unwrap_or(text).trim();
    let note = [" *", " _"].iter().filter_map(|mark| text.split_once(mark)).next();
    let text = note
        .map(|(name, _)| name)
        .filter(|name| name.contains(char::is_alphanumeric))
        .unwrap_or(text);
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ").to_lowercase()
}

/// `text` without the emphasis or backticks around it.
pub(crate) fn plain(text: &str) -> &str {
    text.trim_matches(|c: char| matches!(c, '*' | '_' | '`') || c.is_whitespace())
}

/// A line that gives a value a name: `**Name:** value`, `- **Name**: value` or `- Name: value`.
#[derive(Debug, Clone)]
pub(crate) struct Field<'a> {
    /// Its line, counted from 0.
    pub(crate) line: usize,
    /// The [`label`] of its name.
    pub(crate) label: String,
    /// All of the line before the value.
    pub(crate) lead: &'a str,
    /// The value, trimmed and still escaped.
    pub(crate) value: &'a str,
}

impl<'a> Field<'a> {
    /// Reads `text`, which is line number `line`.
    pub(crate) fn parse(line: usize, text: &'a str) -> Option<Self> {
        let (name, value) = text.split_once(':')?;
        if name.len() > 60 || name.contains(['|', '#']) {
            return None;
        }
        let is_open = |mark: &&str| name.matches(mark).count() == 1;
        let close = ["**", "__"].into_iter().find(is_open).unwrap_or("");
        let value = value.strip_prefix(close).unwrap_or(value);
        let lead = text.strip_suffix(value)?;
        Some(Self { line, label: label(name), lead, value: value.trim() })
    }
}

/// An item of a list.
#[derive(Debug, Clone)]
pub(crate) struct Item<'a> {
    /// Its lines, counted from 0.
    pub(crate) lines: Range<usize>,
    /// Whether its box is ticked, if it has one.
    pub(crate) checked: Option<bool>,
    /// Its first line, after the bullet and the box, still escaped.
    pub(crate) text: &'a str,
    /// Its other lines, trimmed.
    pub(crate) more: Vec<&'a str>,
}

impl<'a> Item<'a> {
    /// Reads `text`, which is line number `line`.
    pub(crate) fn parse(line: usize, text: &'a str) -> Option<Self> {
        let text = text.trim_start();
        let numbered = || {
            let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
            rest.strip_prefix(['.', ')']).filter(|_| rest.len() < text.len())
        };
        let rest = text.strip_prefix(['-', '*', '+', '•', '–']).or_else(numbered)?;
        if rest.starts_with(|c: char| !c.is_whitespace()) {
            return None;
        }
        let rest = rest.trim();
        let boxes = [("[ ]", false), ("[]", false), ("[x]", true), ("[X]", true)];
        let boxed = boxes.iter().find_map(|(mark, on)| Some((Some(*on), rest.strip_prefix(mark)?)));
        let (checked, text) = boxed.unwrap_or((None, rest));
        Some(Self { lines: line..line + 1, checked, text: text.trim_start(), more: Vec::new() })
    }
}

/// `text` as one line that stays text in a list, a table or a field. [`unescape`] gives it back exactly.
pub(crate) fn escape(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    let (mut chars, mut previous) = (text.chars(), None);
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        let is_first = previous.is_none();
        let needs_backslash = match c {
            '\\' => !rest.starts_with(char::is_alphanumeric),
            '|' => true,
            '<' => !rest.starts_with(' '),
            '&' => entity(rest).is_some(),
            '[' => is_first || previous == Some('!'),
            '#' | '-' | '+' | '*' | '_' | '>' | '~' | '=' | '{' => is_first,
            '`' => is_first && rest.starts_with("``"),
            _ => false,
        };
        // Readers trim the edges, and take words such as `None` for no value.
        let would_vanish =
            (c.is_whitespace() && (is_first || rest.is_empty())) || (is_first && is_blank(text));
        if c == '\n' {
            line.push_str("<br>");
        } else if needs_backslash {
            line.extend(['\\', c]);
        } else if would_vanish || c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') {
            line.push_str(&format!("&#{};", u32::from(c)));
        } else {
            line.push(c);
        }
        previous = Some(c);
    }
    line
}

/// The character that a reference names, and the text after it. `text` starts after the `&`.
fn entity(text: &str) -> Option<(char, &str)> {
    let end = text.bytes().take(9).position(|byte| byte == b';')?;
    let c = match text.get(..end)? {
        "amp" => '&',
        "lt" => '<',
        "gt" => '>',
        name => char::from_u32(name.strip_prefix('#')?.parse().ok()?)?,
    };
    Some((c, text.get(end + 1..)?))
}

/// The text that a line stands for: backslash escapes, `<br>` and character references are resolved.
pub(crate) fn unescape(line: &str) -> Cow<'_, str> {
    if memchr::memchr3(b'\\', b'<', b'&', line.as_bytes()).is_none() {
        return Cow::Borrowed(line);
    }
    let mut text = String::with_capacity(line.len());
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        let resolved = match c {
            '\\' => {
                let mut after = rest.chars();
                after.next().filter(char::is_ascii_punctuation).map(|c| (c, after.as_str()))
            }
            '<' => rest.strip_prefix("br>").map(|rest| ('\n', rest)),
            '&' => entity(rest),
            _ => None,
        };
        let (c, rest) = resolved.unwrap_or((c, rest));
        text.push(c);
        chars = rest.chars();
    }
    Cow::Owned(text)
}
