//! The table, printed as markdown a row at a time.

use std::fmt;
use std::time::Duration;

/// Something measured.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Figure {
    Time(Duration),
    PerSecond(f64),
    Bytes(u64),
}

impl Figure {
    /// A number that is smaller when the figure is better.
    fn cost(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::PerSecond(rate) => 1.0 / rate,
            Self::Bytes(bytes) => bytes as f64,
        }
    }
}

impl From<Duration> for Figure {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Time(time) if time.as_millis() >= 100 => write!(f, "{} ms", time.as_millis()),
            Self::Time(time) if time.as_millis() >= 1 => {
                write!(f, "{:.2} ms", time.as_secs_f64() * 1e3)
            }
            Self::Time(time) => write!(f, "{:.3} ms", time.as_secs_f64() * 1e3),
            Self::PerSecond(rate) => write!(f, "{rate:.0}/s"),
            Self::Bytes(bytes) if bytes >= 1_000_000 => write!(f, "{:.1} MB", bytes as f64 / 1e6),
            Self::Bytes(bytes) => write!(f, "{:.0} KB", bytes as f64 / 1e3),
        }
    }
}

/// What a ratio should be.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Target {
    /// At least this many times better.
    Better(f64),
    /// At most this many times the cost.
    Within(f64),
    /// It is shown for scale.
    None,
}

pub(crate) struct Report {
    targets: usize,
    missed: usize,
}

impl Report {
    pub(crate) fn start(seed: u64) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        println!("Seed {seed}, {cores} cores. Times are medians.\n");
        println!(
            "| Work | Ours | Beside | Its figure | Ratio | Target |\n|---|--:|---|--:|--:|---|"
        );
        Self { targets: 0, missed: 0 }
    }

    pub(crate) fn compare(
        &mut self,
        work: &str,
        ours: impl Into<Figure>,
        beside: &str,
        theirs: impl Into<Figure>,
        target: Target,
    ) {
        let (ours, theirs) = (ours.into(), theirs.into());
        let better = theirs.cost() / ours.cost();
        let ratio = match target {
            Target::Better(_) | Target::None if better >= 1.0 => format!("{better:.1}x better"),
            _ => format!("{:.2}x the cost", 1.0 / better),
        };
        let verdict = match target {
            Target::Better(times) => self.verdict(better >= times, format!("{times}x better")),
            Target::Within(times) => {
                self.verdict(1.0 / better <= times, format!("at most {times}x"))
            }
            Target::None => String::new(),
        };
        println!("| {work} | {ours} | {beside} | {theirs} | {ratio} | {verdict} |");
    }

    /// A size that has a limit of its own.
    pub(crate) fn size(&mut self, what: &str, bytes: u64, limit: u64) {
        let verdict = self.verdict(bytes < limit, format!("under {}", Figure::Bytes(limit)));
        println!("| {what} | {} | | | | {verdict} |", Figure::Bytes(bytes));
    }

    /// A figure that is shown for scale.
    pub(crate) fn note(&mut self, what: &str, figure: impl Into<Figure>) {
        println!("| {what} | {} | | | | |", figure.into());
    }

    fn verdict(&mut self, met: bool, target: String) -> String {
        self.targets += 1;
        self.missed += usize::from(!met);
        if met { target } else { format!("**missed:** {target}") }
    }

    pub(crate) fn finish(self) {
        println!("\n{} of {} targets met.", self.targets - self.missed, self.targets);
    }
}
