//! Users' text: decoding it, bounding it and making it safe to show.

use std::borrow::Cow;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Invalid, StoreError};

/// The longest lane, model, phase, task or checkpoint name, in bytes.
pub const MAX_NAME_BYTES: usize = 1024;

/// The longest message, in bytes.
pub const MAX_MESSAGE_BYTES: usize = 1024 * 1024;

/// A file's bytes as text: UTF-8, or whatever its byte order mark says.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Whether `bytes` start with the byte order mark of UTF-16.
pub fn is_utf16(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff")
}

/// A JSON string that is copied only if it holds an escape. Serde doesn't borrow a bare `Cow` inside an `Option`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Bytes that [`decode`] can't give back, such as an accent in Windows-1252.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("this line is not valid UTF-8 and can't be read exactly: save the file as UTF-8")]
pub struct Misencoded {
    /// The first line that has any, counted from 1.
    pub line: usize,
}

impl Misencoded {
    /// The error that names the file.
    pub fn in_file(self, path: &Path) -> StoreError {
        StoreError::Damaged { path: path.to_owned(), line: self.line, reason: self.to_string() }
    }
}

/// [`decode`] for text that will be stored or written back, where a replaced character is a lost one.
pub fn decode_exactly(bytes: &[u8]) -> Result<Cow<'_, str>, Misencoded> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, _, true) => {
            let before = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER));
            Err(Misencoded { line: before.unwrap_or(0) + 1 })
        }
    }
}

/// `text` with each character that could steer a terminal written as an escape. Newlines and tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(steers) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if steers(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    Cow::Owned(safe)
}

/// At most `max` characters of `text`, the last being `…` if some were left out.
pub fn shorten(text: &str, max: usize) -> Cow<'_, str> {
    match text.chars().nth(max) {
        None => Cow::Borrowed(text),
        Some(_) => Cow::Owned(text.chars().take(max.saturating_sub(1)).chain(['…']).collect()),
    }
}

/// Enough of a bad value to quote in an error.
pub fn excerpt(text: &str) -> Cow<'_, str> {
    shorten(text, 60)
}

/// Refuses `text` if it is longer than `max` bytes. `what` starts the error, as in "a message".
pub fn check_size(what: &str, text: &str, max: usize) -> Result<(), Invalid> {
    if text.len() > max {
        return Err(Invalid(format!(
            "{what} may be at most {max} bytes, and this one has {}",
            text.len()
        )));
    }
    Ok(())
}

/// Refuses a name that is blank, too long or holds a control character.
pub fn check_name(what: &str, name: &str) -> Result<(), Invalid> {
    if name.trim().is_empty() || name.contains(char::is_control) {
        return Err(Invalid(format!("{what} must be one line of text, and not blank")));
    }
    check_size(what, name, MAX_NAME_BYTES)
}

/// `text` as a spreadsheet cell that stays text: a leading formula character gets a `'` before it.
pub fn csv_cell(text: &str) -> Cow<'_, str> {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        Cow::Owned(format!("'{text}"))
    } else {
        Cow::Borrowed(text)
    }
}

/// A count with commas between the thousands.
pub fn thousands(count: u64) -> String {
    let digits = count.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// A count with its noun: `1 reply`, `1,200 replies`.
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", thousands(count), if count == 1 { one } else { many })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_cannot_reach_a_terminal() {
        assert_eq!(
            printable("a\x1b[2J\u{9b}b\r\n\tc\r\u{202e}"),
            "a\\u{1b}[2J\\u{9b}b\n\tc\\r\\u{202e}"
        );
    }

    #[test]
    fn a_byte_order_mark_chooses_the_encoding() {
        assert_eq!(decode(b"\xef\xbb\xbfa\xc3\xb1"), "añ");
        assert_eq!(decode(b"\xff\xfea\0\xf1\0"), "añ");
    }

    #[test]
    fn counts_are_grouped() {
        assert_eq!([0, 999, 1000, 1_234_567].map(thousands), ["0", "999", "1,000", "1,234,567"]);
    }
}
