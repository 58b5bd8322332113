//! Keeps the bridge's thread awake through a run of quick calls.
//!
//! Waking an idle core takes longer than all of the bridge's work on a small call.
//!
//! **Invariant:** it polls only where that pays: not for occasional calls, for several at once, or
//! on a busy machine.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// The longest gap in a run, and so how long the thread polls for the next message.
const GAP: Duration = Duration::from_micros(300);

/// How many messages make a run.
const RUN: u32 = 16;

/// A turn this long means that another program has the core, and then a sleeper is served sooner.
const CROWDED: Duration = Duration::from_millis(2);

const LONGEST_REST: Duration = Duration::from_secs(1);

pub(crate) struct Vigil {
    run: Mutex<Run>,
    stirred: Notify,
}

struct Run {
    messages: u32,
    last: Instant,
}

impl Run {
    fn is_on(&self, now: Instant) -> bool {
        self.messages >= RUN && now < self.last + GAP
    }

    fn add(&mut self, now: Instant, calls: usize) {
        let goes_on = calls <= 1 && now < self.last + GAP;
        *self = Self { messages: if goes_on { RUN.min(self.messages + 1) } else { 0 }, last: now };
    }
}

impl Vigil {
    pub(crate) fn new() -> Self {
        Self { run: Mutex::new(Run { messages: 0, last: Instant::now() }), stirred: Notify::new() }
    }

    /// Says that a message went to or from a server while `calls` were in flight.
    pub(crate) fn stir(&self, calls: usize) {
        let (now, mut run) = (Instant::now(), self.run.lock());
        run.add(now, calls);
        if run.is_on(now) {
            self.stirred.notify_one();
        }
    }

    /// Runs for ever.
    pub(crate) async fn keep(&self) {
        loop {
            let began = Instant::now();
            if !self.run.lock().is_on(began) {
                self.stirred.notified().await;
                continue;
            }
            // The program that has to answer may be waiting for this very core.
            std::thread::yield_now();
            let away = began.elapsed();
            if away > CROWDED {
                tokio::time::sleep(LONGEST_REST.min(away * 20)).await;
            }
            // The runtime looks for I/O, without blocking, before it resumes a task that yields.
            tokio::task::yield_now().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_run_of_quick_single_calls_keeps_the_thread_awake() {
        let after = |gap: Duration, calls| {
            let mut run = Run { messages: 0, last: Instant::now() };
            (0..RUN).for_each(|_| run.add(run.last + gap, calls));
            [run.is_on(run.last), run.is_on(run.last + GAP)]
        };
        assert_eq!(after(GAP / 2, 1), [true, false]);
        assert_eq!(after(GAP * 2, 1), [false, false]);
        assert_eq!(after(GAP / 2, 2), [false, false]);
    }
}
