//! Errors as the user sees them: the cause, the next step and an exit code.

use std::fmt::Display;
use std::io::ErrorKind;

use autopilot_core::{Invalid, StoreError};
use autopilot_detect::DetectError;
use autopilot_store_local::ledger::Ledger;
use autopilot_store_local::zone::UnknownZone;

use crate::output::{Text, style, to_stderr};

/// The result of a command.
pub(crate) type CliResult<T = ()> = Result<T, CliError>;

/// The way out for a record that the tower will never take.
pub(crate) const DISCARD: &str = "to give a record up, find its id with `autopilot sync --list` and run `autopilot sync --discard ID`";

/// The exit codes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Unavailable = 3,
    TokenRefused = 4,
    #[cfg(feature = "guard")]
    Aborted = 5,
    Budget = 6,
    Config = 7,
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// A failure, ready to be shown.
#[derive(Debug)]
pub(crate) struct CliError {
    pub(crate) exit: Exit,
    /// What failed, and on what. If it is empty, the command has said all there is to say.
    pub(crate) cause: String,
    /// What to do next.
    pub(crate) hints: Vec<String>,
    trouble: Option<&'static Trouble>,
}

/// A way for a tower to fail, with the steps that find the cause.
#[derive(Debug, PartialEq)]
struct Trouble {
    headline: &'static str,
    steps: &'static [&'static str],
}

const UNREACHABLE: Trouble = Trouble {
    headline: "Control Tower MCP unavailable.",
    steps: &[
        "Verify the server is running:  autopilot serve",
        "Check the MCP config:          autopilot detect   (or /mcp in Claude Code)",
        "Verify the database:           autopilot doctor",
        "Check the server's logs for connection errors",
    ],
};

const TOKEN_REFUSED: Trouble = Trouble {
    headline: "Control Tower refused the token.",
    steps: &[
        "See which tower is in use:     autopilot detect",
        "Ask an admin for a new token:  autopilot admin token create USER --scope all",
        "Store it:                      autopilot login URL   (or set AUTOPILOT_TOKEN)",
    ],
};

const DATABASE: Trouble = Trouble {
    headline: "Control Tower database error.",
    steps: &[
        "Verify the database:           autopilot doctor",
        "Check that the tower's database is running, and that its disk has room",
        "Check the server's logs for database errors",
    ],
};

impl CliError {
    pub(crate) fn new(exit: Exit, cause: impl Display) -> Self {
        Self { exit, cause: cause.to_string(), hints: Vec::new(), trouble: None }
    }

    /// Ends the command with `exit`, and prints nothing more.
    pub(crate) fn silent(exit: Exit) -> Self {
        Self::new(exit, "")
    }

    /// Adds a next step.
    #[must_use]
    pub(crate) fn hint(mut self, hint: impl Display) -> Self {
        self.hints.push(hint.to_string());
        self
    }

    /// A command or a configuration that needs a feature that this build lacks.
    #[cfg(not(all(feature = "bridge", feature = "guard", feature = "server")))]
    pub(crate) fn needs_feature(exit: Exit, what: impl Display, feature: &str) -> Self {
        Self::new(exit, format!("{what} needs the `{feature}` feature, which this build lacks"))
            .hint(format!("install autopilot again with `--features {feature}`, or `--features full` for everything"))
    }

    /// The error as it is shown.
    pub(crate) fn text(&self) -> Text {
        let mut text = Text::default();
        if let Some(trouble) = self.trouble {
            text.styled(style::BAD, trouble.headline).line("\n\nTroubleshooting steps:");
            for (index, step) in trouble.steps.iter().enumerate() {
                text.line(format_args!("  {}) {step}", index + 1));
            }
            text.line(format_args!("\nError details: {}", self.cause));
        } else if !self.cause.is_empty() {
            text.styled(style::BAD, "error: ").line(&self.cause);
        }
        for hint in &self.hints {
            text.styled(style::ACCENT, "hint: ").line(hint);
        }
        text
    }

    /// Prints the error and gives its exit code.
    pub(crate) fn report(&self) -> Exit {
        to_stderr(&self.text());
        self.exit
    }
}

impl From<Invalid> for CliError {
    fn from(invalid: Invalid) -> Self {
        Self::new(Exit::Usage, invalid)
    }
}

impl From<UnknownZone> for CliError {
    fn from(error: UnknownZone) -> Self {
        Self::new(Exit::Config, error)
            .hint("set TZ to a name such as Europe/Paris, unset it, or install the system's tzdata")
    }
}

pub(crate) fn io_hint(error: &std::io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
            "check that you may read and write there, then try again"
        }
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some disk space, then try again",
        _ => "check that path, then try again",
    }
}

impl From<StoreError> for CliError {
    fn from(error: StoreError) -> Self {
        let trouble = |exit, trouble| Self { trouble: Some(trouble), ..Self::new(exit, &error) };
        let plain = |exit, hint| Self::new(exit, &error).hint(hint);
        match &error {
            StoreError::Invalid(_) => Self::new(Exit::Usage, &error),
            StoreError::NotFound(_) => plain(
                Exit::Failed,
                "check the id against a listing, such as `autopilot checkpoint list`",
            ),
            StoreError::Io { path, source } if path.ends_with(Ledger::FILE_NAME) => {
                Self::new(Exit::Failed, &error).hint(format!(
                    "{}; or set AUTOPILOT_HOME to a folder that you can write",
                    io_hint(source)
                ))
            }
            StoreError::Io { source, .. } => plain(Exit::Failed, io_hint(source)),
            StoreError::Damaged { .. } => {
                plain(Exit::Failed, "put the file right by hand, then try again")
            }
            StoreError::Unreachable(_) => trouble(Exit::Unavailable, &UNREACHABLE),
            StoreError::TokenRefused(_) => trouble(Exit::TokenRefused, &TOKEN_REFUSED),
            StoreError::Database(_) => trouble(Exit::Unavailable, &DATABASE),
            StoreError::Forbidden(_) => plain(
                Exit::TokenRefused,
                "ask the tower's admin for a role or a token that allows this",
            ),
            StoreError::MissingTool(_) => plain(
                Exit::Config,
                "run `autopilot detect` to see which server that is, then upgrade it or rename its entry",
            ),
            StoreError::Protocol(_) => {
                plain(Exit::Failed, "run `autopilot doctor`, and check the server's logs")
            }
        }
    }
}

impl From<DetectError> for CliError {
    fn from(error: DetectError) -> Self {
        let hint = match &error {
            DetectError::Io { source, .. } => io_hint(source).to_owned(),
            DetectError::Syntax { .. } => "put the file right, then try again (`--local` skips the search for a tower)".to_owned(),
            DetectError::BadTower { .. } => "correct it, or pass `--local` to use the project's files".to_owned(),
            DetectError::UnsetVariable { name, .. } => format!("set {name}, or give it a default: ${{{name}:-value}}"),
            DetectError::Untrusted { .. } => {
                "read the entry, then run `autopilot trust` (in CI, set AUTOPILOT_TRUST=1); or pass `--local`".to_owned()
            }
            DetectError::PlainHttp { host } => format!(
                "use https://; on a network that you trust, run `autopilot login --allow-http URL` or set AUTOPILOT_ALLOW_HTTP={host}"
            ),
            DetectError::Newer { .. } => "upgrade autopilot".to_owned(),
        };
        Self::new(Exit::Config, error).hint(hint)
    }
}

#[cfg(feature = "mcp")]
impl From<CliError> for autopilot_store_mcp::tools::ToolError {
    fn from(error: CliError) -> Self {
        use autopilot_store_mcp::tools::ErrorKind;
        let kind = match error.exit {
            Exit::Usage => ErrorKind::Invalid,
            Exit::Unavailable if error.trouble == Some(&DATABASE) => ErrorKind::Database,
            Exit::Unavailable => ErrorKind::Unreachable,
            Exit::TokenRefused if error.trouble.is_some() => ErrorKind::TokenRefused,
            Exit::TokenRefused => ErrorKind::Forbidden,
            _ => ErrorKind::Failed,
        };
        let lines: Vec<_> = [error.cause].into_iter().chain(error.hints).collect();
        Self::new(kind, lines.join("\n"))
    }
}
