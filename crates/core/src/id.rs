//! Ids and names.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Invalid;

/// Declares an id type that wraps a UUID. The calling crate needs `serde` and `schemars`.
#[macro_export]
macro_rules! uuid_id {
    ($(#[$doc:meta])* $name:ident, $what:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, schemars::JsonSchema)]
        #[schemars(inline, with = "String", description = "")]
        pub struct $name(uuid::Uuid);

        impl $name {
            /// A new id, which sorts after those that this process made before.
            pub fn generate() -> Self {
                Self(uuid::Uuid::now_v7())
            }

            /// The id that `name` always gives, for a thing that must be stored once wherever it is seen.
            pub fn derive(name: &[u8]) -> Self {
                Self(uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, name))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.trim().parse().map(Self).map_err(|_| {
                    $crate::Invalid(format!("`{}` is not {} id: ids are UUIDs", $crate::text::excerpt(text), $what))
                })
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let $crate::text::Text(text) = serde::Deserialize::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }

        impl TryFrom<String> for $name {
            type Error = $crate::Invalid;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }
    };
}

uuid_id!(
    /// Names a project within one store.
    ProjectId,
    "a project"
);
uuid_id!(
    /// Names one flight.
    ExecutionId,
    "an execution"
);
uuid_id!(
    /// Names a checkpoint, log entry or cost record. The client makes it, so a retry stores the record once.
    RecordId,
    "a record"
);

impl RecordId {
    /// The id's 16 bytes, which sort as the id does.
    pub fn as_bytes(&self) -> &[u8; 16] {
        self.0.as_bytes()
    }

    /// The inverse of [`RecordId::as_bytes`].
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(uuid::Uuid::from_bytes(bytes))
    }
}

/// Keeps parallel work apart: a git branch, or a name that the user chose.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String", description = "")]
pub struct Lane(String);

impl Lane {
    /// The name as it was given. It may hold `/` and `..`, so it is no path.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Lane {
    type Error = Invalid;

    fn try_from(name: String) -> Result<Self, Invalid> {
        crate::text::check_name("a lane", &name)?;
        Ok(Self(name))
    }
}

impl FromStr for Lane {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        name.to_owned().try_into()
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
