//! What the tower counts, for Prometheus.

use std::time::Duration;

use http::Method;
use parking_lot::Mutex;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Labels {
    method: &'static str,
    route: &'static str,
    status: u16,
}

#[derive(Debug)]
pub(crate) struct Metrics {
    registry: Mutex<Registry>,
    requests: Family<Labels, Histogram, fn() -> Histogram>,
    connections: Gauge,
}

/// Counts as an open connection until it is dropped.
#[derive(Debug)]
pub(crate) struct OpenConnection<'a>(&'a Gauge);

impl Drop for OpenConnection<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let metrics = Self {
            registry: Mutex::new(Registry::with_prefix("autopilot")),
            requests: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.000_25, 4.0, 9))
            }),
            connections: Gauge::default(),
        };
        metrics.register(
            "http_request_duration_seconds",
            "Time from a request's headers to its reply's",
            metrics.requests.clone(),
        );
        metrics.register("http_connections", "Open HTTP connections", metrics.connections.clone());
        metrics
    }

    pub(crate) fn register(&self, name: &str, help: &str, metric: impl Metric) {
        self.registry.lock().register(name, help, metric);
    }

    pub(crate) fn observe(
        &self,
        method: &Method,
        route: &'static str,
        status: u16,
        took: Duration,
    ) {
        let names = ["GET", "POST", "PUT", "PATCH", "DELETE"];
        let method = names.into_iter().find(|name| method == name).unwrap_or("OTHER");
        self.requests.get_or_create(&Labels { method, route, status }).observe(took.as_secs_f64());
    }

    pub(crate) fn connection(&self) -> OpenConnection<'_> {
        self.connections.inc();
        OpenConnection(&self.connections)
    }

    /// Every metric, in the OpenMetrics text format.
    pub(crate) fn render(&self) -> String {
        let mut rendered = String::new();
        text::encode(&mut rendered, &self.registry.lock()).expect("a String takes any text");
        rendered
    }
}
