//! Secrets, and the digests that are stored in their place.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use secrecy::SecretString;
use sha2::{Digest as _, Sha256};

/// What a secret is for. One kind is never accepted in place of another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Kind {
    /// A bearer token.
    Token,
    /// A browser's cookie.
    Session,
    /// The code in a one-time sign-in link.
    Link,
}

impl Kind {
    /// A new secret of 256 random bits. Its prefix lets people and secret scanners know it.
    pub(crate) fn generate(self) -> SecretString {
        let prefix = match self {
            Self::Token => "apt_",
            Self::Session => "aps_",
            Self::Link => "apl_",
        };
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).expect("the system has a source of randomness");
        format!("{prefix}{}", URL_SAFE_NO_PAD.encode(bytes)).into()
    }
}

/// The SHA-256 of a secret. Secrets are random and long, so a slow hash would add nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Digest([u8; 32]);

impl Digest {
    pub(crate) fn of(secret: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(secret).into())
    }

    pub(crate) fn to_hex(self) -> String {
        hex::encode(self.0)
    }

    /// A session's CSRF token. It follows from the cookie, so every replica knows it.
    pub(crate) fn csrf_token(self) -> String {
        Self::of([b"csrf".as_slice(), &self.0].concat()).to_hex()
    }
}

/// Writes a secret out, for the one reply that shows it.
pub(super) fn reveal<S: serde::Serializer>(
    secret: &SecretString,
    to: S,
) -> Result<S::Ok, S::Error> {
    to.serialize_str(secrecy::ExposeSecret::expose_secret(secret))
}
