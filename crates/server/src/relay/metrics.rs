//! What the relay counts.

use autopilot_bridge::api::Outcome;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use crate::Tower;

#[derive(Debug, Default)]
pub(super) struct Metrics {
    pub(super) connected: Gauge,
    pub(super) in_flight: Gauge,
    pub(super) rate_limited: Counter,
    calls: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Metrics {
    pub(super) fn register(tower: &Tower) -> Self {
        let metrics = Self::default();
        tower.register_metric(
            "bridges_connected",
            "Laptops connected to this replica",
            metrics.connected.clone(),
        );
        tower.register_metric(
            "bridge_calls_in_flight",
            "Bridged calls that callers wait for",
            metrics.in_flight.clone(),
        );
        tower.register_metric(
            "bridge_calls_rate_limited",
            "Bridged calls refused with 429",
            metrics.rate_limited.clone(),
        );
        tower.register_metric(
            "bridge_calls",
            "Bridged calls, by how they ended",
            metrics.calls.clone(),
        );
        metrics
    }

    pub(super) fn count(&self, outcome: Outcome) {
        self.calls.get_or_create(&[("outcome", outcome.into())]).inc();
    }
}
