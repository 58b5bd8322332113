//! The limit on how deep relayed JSON may nest.

use autopilot_core::Invalid;
use serde_json::value::RawValue;

/// With its envelope, this stays under the 128 levels at which common parsers give up.
const MAX_DEPTH: usize = 100;

/// Refuses JSON that its receiver may be unable to read: a server drops such a request without an
/// answer, and a client loses the whole list of tools that holds it.
pub fn check_nesting(what: &str, json: &RawValue) -> Result<(), Invalid> {
    let mut rest = json.get().as_bytes();
    // Most JSON has too few brackets to be deep, which is quick to see.
    if memchr::memchr2_iter(b'[', b'{', rest).nth(MAX_DEPTH).is_none() {
        return Ok(());
    }
    let mut depth = 0;
    while let [byte, after @ ..] = rest {
        rest = after;
        match byte {
            b'"' => rest = after_string(rest),
            b'[' | b'{' if depth == MAX_DEPTH => {
                return Err(Invalid(format!("{what} may nest at most {MAX_DEPTH} levels deep")));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
    }
    Ok(())
}

/// What follows the string whose opening quote came just before `rest`.
fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = &rest[at + 2..];
    }
    &[]
}
