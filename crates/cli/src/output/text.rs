//! Text for a terminal.

use std::fmt::{Display, Write};

use anstyle::Style;
use autopilot_core::text::printable;

/// The styles that output may use. They are left out where colour isn't wanted.
pub(crate) mod style {
    use anstyle::{AnsiColor, Style};

    pub(crate) const STRONG: Style = Style::new().bold();
    pub(crate) const DIM: Style = Style::new().dimmed();
    pub(crate) const ACCENT: Style = AnsiColor::Cyan.on_default();
    pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
    pub(crate) const WARN: Style = AnsiColor::Yellow.on_default();
    pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
}

const BANNER_WIDTH: usize = 61;

/// Text in which the only terminal escapes are our own styles.
#[derive(Debug, Default)]
pub(crate) struct Text(String);

impl Text {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn push(&mut self, text: impl Display) -> &mut Self {
        self.0.push_str(&printable(&text.to_string()));
        self
    }

    /// Adds `text` and ends the line.
    pub(crate) fn line(&mut self, text: impl Display) -> &mut Self {
        self.push(text).0.push('\n');
        self
    }

    pub(crate) fn styled(&mut self, style: Style, text: impl Display) -> &mut Self {
        write!(self.0, "{style}{}{style:#}", printable(&text.to_string()))
            .expect("a String takes any text");
        self
    }

    /// Adds the banner that `takeoff`, `cockpit` and `altitude` open with, and a blank line.
    pub(crate) fn banner(&mut self, command: &str, source: &str, purpose: &str) -> &mut Self {
        let rule = "━".repeat(BANNER_WIDTH);
        let title = format!("AUTOPILOT: {command}");
        let room = BANNER_WIDTH.saturating_sub(title.len());
        self.styled(style::ACCENT, &rule).line("");
        self.styled(style::STRONG, title).line(format_args!("{source:>room$}"));
        self.line(format_args!("   {purpose}"));
        self.styled(style::ACCENT, &rule).line("\n")
    }
}
