//! The builds of the binary.

/// A set of features that is shipped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Variant {
    Minimal,
    Default,
    Laptop,
    Tower,
    Full,
}

impl Variant {
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub(crate) fn features(self) -> &'static str {
        match self {
            Self::Minimal => "",
            Self::Default => "default",
            Self::Laptop => "default,bridge",
            Self::Tower => "postgres",
            Self::Full => "full",
        }
    }
}

/// Cargo's arguments for the binary with exactly these features.
pub(crate) fn cargo_args(features: &str) -> [&str; 6] {
    ["--locked", "--package", "autopilot", "--no-default-features", "--features", features]
}
