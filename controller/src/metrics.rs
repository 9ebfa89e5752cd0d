//! The controller's metrics. None has a label for each node.

use std::{collections::BTreeMap, fmt, sync::LazyLock};

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::fleet::Census;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Label = [(&'static str, &'static str); 1];

/// What is counted as it happens. The rest is counted when it is asked for.
pub struct Metrics {
    pub change_to_file: Histogram,
    pub change_to_api: Histogram,
    pub store_errors: Counter,
    api_errors: Family<Label, Counter>,
}

impl Metrics {
    fn new() -> Self {
        // From half a millisecond to a minute.
        let latency = || Histogram::new(exponential_buckets(0.0005, 2.0, 18));
        let api_errors = Family::<Label, Counter>::default();
        for class in ["unavailable", "refused"] {
            drop(api_errors.get_or_create(&[("class", class)]));
        }
        Self { change_to_file: latency(), change_to_api: latency(), store_errors: Counter::default(), api_errors }
    }

    pub fn count_api_error(&self, class: &'static str) {
        self.api_errors.get_or_create(&[("class", class)]).inc();
    }

    /// In the OpenMetrics text format. Only the leader has a census.
    pub fn to_text(&self, census: Option<&Census>) -> Result<String, fmt::Error> {
        let mut all = Registry::with_prefix("granary");
        all.register("change_to_file_seconds", "From receiving a change to its file", self.change_to_file.clone());
        all.register("change_to_api_seconds", "From receiving a change to its object", self.change_to_api.clone());
        all.register("api_errors", "Calls to the API server that failed", self.api_errors.clone());
        all.register("store_errors", "Saves that failed", self.store_errors.clone());
        all.register("leader", "Whether this replica writes to the cluster", gauge(census.is_some()));
        if let Some(census) = census {
            all.register("nodes", "Enrolled nodes", gauges("state", &census.nodes));
            all.register("services", "Definitions", gauges("state", &census.services));
            all.register("objects", "Objects that Granary keeps in place", gauges("state", &census.objects));
            all.register("input_faults", "Whether a file is unusable", gauges("input", &census.input_faults));
            all.register("unready_services", "Workloads whose pods are not all ready", gauge(census.unready_services));
            all.register("held_removals", "Objects that wait for granary prune --confirm", gauge(census.held_removals));
            all.register("paused_nodes", "Nodes for which writing is paused", gauge(census.paused_nodes));
            if let Some(expiry) = census.first_expiry {
                let name = "certificate_expiry_timestamp_seconds";
                all.register(name, "When the first node certificate runs out", gauge(expiry.as_second()));
            }
        }
        let mut text = String::new();
        encode(&mut text, &all).map(|()| text)
    }
}

fn gauge(value: impl Into<i64>) -> Gauge {
    let gauge = Gauge::default();
    gauge.set(value.into());
    gauge
}

fn gauges(label: &'static str, counts: &BTreeMap<&'static str, u32>) -> Family<Label, Gauge> {
    let family = Family::<Label, Gauge>::default();
    for (value, count) in counts {
        family.get_or_create(&[(label, value)]).set((*count).into());
    }
    family
}
