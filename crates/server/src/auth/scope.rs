//! What a user may do, and how much of that a token may.

use std::fmt;
use std::str::FromStr;

use autopilot_core::Invalid;
use autopilot_core::text::excerpt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// One thing that a token may be allowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, VariantArray)]
pub enum Scope {
    /// Read flight state and runs.
    #[serde(rename = "state:read")]
    StateRead,
    /// Write flight state and runs.
    #[serde(rename = "state:write")]
    StateWrite,
    /// Connect a laptop's bridge.
    #[serde(rename = "bridge:connect")]
    BridgeConnect,
    /// List and call the tools of collections.
    #[serde(rename = "mcp:execute")]
    McpExecute,
    /// See bridges, collections and the call log.
    #[serde(rename = "collection:read")]
    CollectionRead,
    /// Change collections.
    #[serde(rename = "collection:write")]
    CollectionWrite,
    /// List, create and revoke the user's own tokens.
    #[serde(rename = "token:manage")]
    TokenManage,
    /// Read the tower's metrics.
    #[serde(rename = "metrics:read")]
    MetricsRead,
    /// Manage users and their tokens, and read the audit log.
    #[serde(rename = "admin")]
    Admin,
}

impl Scope {
    /// What it allows, in a few words.
    pub fn purpose(self) -> &'static str {
        match self {
            Self::StateRead => "Read flight state and runs",
            Self::StateWrite => "Write flight state and runs",
            Self::BridgeConnect => "Connect a laptop's bridge",
            Self::McpExecute => "Call the tools of collections",
            Self::CollectionRead => "See bridges and collections",
            Self::CollectionWrite => "Change collections",
            Self::TokenManage => "Manage your keys",
            Self::MetricsRead => "Read metrics",
            Self::Admin => "Manage users",
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A set of scopes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Vec<Scope>", into = "Vec<Scope>")]
#[schemars(inline, with = "Vec<Scope>")]
pub struct Scopes(u16);

impl Scopes {
    /// Every scope.
    pub const ALL: Self = Self::of(Scope::VARIANTS);

    /// Flight state, which is what a token gets unless more is asked for.
    pub const STATE: Self = Self::of(&[Scope::StateRead, Scope::StateWrite]);

    /// The set of these scopes.
    pub const fn of(scopes: &[Scope]) -> Self {
        match scopes {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u16 | Self::of(rest).0),
        }
    }

    /// Whether `scope` is in the set.
    pub fn has(self, scope: Scope) -> bool {
        self.0 & Self::of(&[scope]).0 != 0
    }

    /// The scopes that are in `other` too.
    #[must_use]
    pub fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// The scopes, in the order of their declaration.
    pub fn iter(self) -> impl Iterator<Item = Scope> {
        Scope::VARIANTS.iter().copied().filter(move |scope| self.has(*scope))
    }
}

impl FromIterator<Scope> for Scopes {
    fn from_iter<I: IntoIterator<Item = Scope>>(scopes: I) -> Self {
        Self(scopes.into_iter().fold(0, |bits, scope| bits | Self::of(&[scope]).0))
    }
}

impl From<Vec<Scope>> for Scopes {
    fn from(scopes: Vec<Scope>) -> Self {
        scopes.into_iter().collect()
    }
}

impl From<Scopes> for Vec<Scope> {
    fn from(scopes: Scopes) -> Self {
        scopes.iter().collect()
    }
}

/// Reads names with commas or spaces between them. `state` stands for both of its scopes.
impl FromStr for Scopes {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.split([',', ' ']).filter(|name| !name.is_empty()).try_fold(Self(0), |set, name| {
            let named = match name.to_ascii_lowercase().as_str() {
                "state" => Self::STATE,
                lower => Self::ALL.iter().filter(|scope| scope.to_string() == lower).collect(),
            };
            if named == Self(0) {
                let name = excerpt(name);
                return Err(Invalid(format!("`{name}` is not a scope: use state, {}", Self::ALL)));
            }
            Ok(Self(set.0 | named.0))
        })
    }
}

impl fmt::Display for Scopes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(|scope| scope.to_string()).collect::<Vec<_>>().join(", "))
    }
}

/// What a user is to the team. It caps the scopes of all the user's tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// May do everything.
    Admin,
    /// May do everything but manage other users.
    #[default]
    Member,
    /// May change nothing.
    Viewer,
}

impl Role {
    /// The most that a user with this role may do.
    pub fn scopes(self) -> Scopes {
        match self {
            Self::Admin => Scopes::ALL,
            Self::Member => Scopes::ALL.iter().filter(|scope| *scope != Scope::Admin).collect(),
            Self::Viewer => {
                Scopes::of(&[Scope::StateRead, Scope::CollectionRead, Scope::MetricsRead])
            }
        }
    }
}

impl FromStr for Role {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        serde_json::from_value(text.trim().to_ascii_lowercase().into()).map_err(|_| {
            Invalid(format!("`{}` is not a role: use admin, member or viewer", excerpt(text)))
        })
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scopes_read_back_as_they_are_written() {
        assert_eq!(Scopes::ALL.to_string().parse(), Ok(Scopes::ALL));
        assert_eq!("State".parse(), Ok(Scopes::STATE));
        assert!("state,root".parse::<Scopes>().unwrap_err().0.starts_with("`root` is not a scope"));
    }
}
