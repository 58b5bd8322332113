//! Slows down an address that keeps offering secrets that nobody issued.
//!
//! A good secret is never refused here. Behind a proxy a whole team has one address, and one
//! mistyped token must not lock the others out.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::{Mutex as Queue, MutexGuard};

use crate::ApiError;

const WINDOW: Duration = Duration::from_secs(60);
const FAILURES_PER_WINDOW: u32 = 20;
const MAX_ADDRESSES: usize = 10_000;

#[derive(Debug)]
struct Window {
    start: Instant,
    failures: HashMap<IpAddr, u32>,
}

#[derive(Debug)]
pub(super) struct Throttle {
    window: Mutex<Window>,
    slow_lane: Queue<()>,
}

impl Throttle {
    pub(super) fn new() -> Self {
        let window = Window { start: Instant::now(), failures: HashMap::new() };
        Self { window: Mutex::new(window), slow_lane: Queue::new(()) }
    }

    /// Adds `new` to the address's failures. Past the limit, gives what is left of the window.
    fn count(&self, address: IpAddr, new: u32) -> Option<Duration> {
        let mut window = self.window.lock();
        if window.start.elapsed() >= WINDOW {
            *window = Window { start: Instant::now(), failures: HashMap::new() };
        }
        let failures = match window.failures.get(&address) {
            Some(failures) => failures.saturating_add(new),
            None if window.failures.len() >= MAX_ADDRESSES => return Some(WINDOW),
            None => new,
        };
        if new > 0 {
            window.failures.insert(address, failures);
        }
        (failures > FAILURES_PER_WINDOW).then(|| WINDOW.saturating_sub(window.start.elapsed()))
    }

    /// Throttled addresses take turns at the database, so that they can't crowd others out of it.
    pub(super) async fn turn(&self, address: IpAddr) -> Option<MutexGuard<'_, ()>> {
        self.count(address, 0)?;
        Some(self.slow_lane.lock().await)
    }

    /// Counts a failure, and gives the reply to it.
    pub(super) async fn refuse(&self, address: IpAddr, cause: &str) -> ApiError {
        let Some(left) = self.count(address, 1) else {
            tracing::warn!(%address, "a sign-in failed");
            return ApiError::unauthorized(cause);
        };
        tokio::time::sleep(Duration::from_secs(1)).await;
        let message = format!("too many failed sign-ins from this address, and {cause}");
        ApiError::new(StatusCode::TOO_MANY_REQUESTS, "SIGN_IN_THROTTLED", message)
            .retry_after(left.as_secs() + 1)
    }
}
