//! Rate limits on tool calls, for each key.
//!
//! A key may make a second's worth of calls at once, and earns them back evenly. All that is kept
//! of it is the time by which it has paid for the calls that it has made.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::TokenId;

/// How far ahead of the clock a key may be.
pub(super) const BURST: Duration = Duration::from_secs(1);

/// What one call costs, at `rate` calls a second. A rate of 0 is no limit.
pub(super) fn cost(rate: u32) -> Option<Duration> {
    BURST.checked_div(rate)
}

/// The count of one process.
#[derive(Debug, Default)]
pub(super) struct Limiter(Mutex<HashMap<TokenId, Instant>>);

impl Limiter {
    /// Counts a call, or says how long to wait.
    pub(super) fn admit(&self, key: TokenId, cost: Duration, now: Instant) -> Result<(), Duration> {
        let mut keys = self.0.lock();
        let paid_by = keys.entry(key).or_insert(now);
        let next = now.max(*paid_by) + cost;
        if next > now + BURST {
            return Err(next - (now + BURST));
        }
        *paid_by = next;
        Ok(())
    }

    /// Forgets the keys that owe nothing.
    pub(super) fn sweep(&self, now: Instant) {
        self.0.lock().retain(|_, paid_by| *paid_by > now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_spends_a_burst_and_earns_it_back_evenly() {
        let (limiter, cost, now) = (Limiter::default(), cost(4).unwrap(), Instant::now());
        let (key, other) = (TokenId::generate(), TokenId::generate());
        for _ in 0..4 {
            assert_eq!(limiter.admit(key, cost, now), Ok(()));
        }
        assert_eq!(limiter.admit(key, cost, now), Err(cost));
        assert_eq!(limiter.admit(other, cost, now), Ok(()));
        assert_eq!(limiter.admit(key, cost, now + cost), Ok(()));
        assert_eq!(limiter.admit(key, cost, now + cost), Err(cost));
    }
}
