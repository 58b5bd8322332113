//! Takes the fields of one JSON object by name, and notes what is wrong with each.

use std::fmt;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::text::{Text, excerpt, shorten};

/// An object whose values are not parsed until they are taken, since its `event` decides their types.
pub(super) struct Fields<'a> {
    rest: Vec<(Text<'a>, &'a RawValue)>,
    /// The optional fields that were asked for and absent: what a leftover key may have meant.
    absent: Vec<&'static str>,
    /// One `path: message` for each fault.
    pub(super) faults: Vec<String>,
}

impl<'a> Fields<'a> {
    pub(super) fn parse(json: &'a str) -> Result<Self, serde_json::Error> {
        serde_json::from_str(json)
    }

    fn take(&mut self, name: &str) -> Option<&'a RawValue> {
        let at = self.rest.iter().position(|(key, _)| key.0 == name)?;
        // Models write null for a field that they mean to leave out.
        Some(self.rest.swap_remove(at).1).filter(|value| value.get() != "null")
    }

    fn typed<T: Deserialize<'a>>(&mut self, name: &str, value: &'a RawValue) -> Option<T> {
        // Most values are words, which need no second pass by the JSON parser.
        let word = value.get().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        if let Some(word) = word.filter(|word| word.bytes().all(|byte| byte != b'\\'))
            && let Ok(typed) =
                T::deserialize(BorrowedStrDeserializer::<serde_json::Error>::new(word))
        {
            return Some(typed);
        }
        let note = |error: serde_json::Error| {
            let error = error.to_string();
            let message = error.rsplit_once(" at line ").map_or(&*error, |(message, _)| message);
            self.faults.push(format!("{name}: {}", shorten(message, 400)));
        };
        serde_json::from_str(value.get()).map_err(note).ok()
    }

    pub(super) fn required<T: Deserialize<'a>>(&mut self, name: &'static str) -> Option<T> {
        let Some(value) = self.take(name) else {
            self.faults.push(format!("{name}: required"));
            return None;
        };
        self.typed(name, value)
    }

    pub(super) fn optional<T: Deserialize<'a>>(&mut self, name: &'static str) -> Option<T> {
        let Some(value) = self.take(name) else {
            // With no key left over, nothing can be a misspelling, and a long log allocates less.
            if !self.rest.is_empty() {
                self.absent.push(name);
            }
            return None;
        };
        self.typed(name, value)
    }

    pub(super) fn ignore(&mut self, name: &str) {
        self.take(name);
    }

    /// The keys that nobody took. One that is close to an absent field's name is a fault instead.
    pub(super) fn unknown(&mut self) -> Vec<String> {
        let mut unknown = Vec::new();
        for (Text(key), _) in self.rest.drain(..) {
            let key = excerpt(&key).into_owned();
            let plain = key.to_lowercase().replace(['_', '-'], "");
            let close = |name: &&&str| {
                strsim::osa_distance(&plain, &name.to_lowercase()) <= (name.len() - 1) / 4
            };
            match self.absent.iter().find(close) {
                Some(name) => self.faults.push(format!("{key}: no such field; write `{name}`")),
                None => unknown.push(key),
            }
        }
        unknown
    }
}

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Object;

        impl<'de> Visitor<'de> for Object {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(r#"an object such as {"event":"phase_started","phase":"planning"}"#)
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fields<'de>, A::Error> {
                let mut rest = Vec::with_capacity(12);
                while let Some(field) = map.next_entry()? {
                    rest.push(field);
                }
                Ok(Fields { rest, absent: Vec::new(), faults: Vec::new() })
            }
        }

        deserializer.deserialize_map(Object)
    }
}
