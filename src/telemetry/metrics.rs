//! Prometheus metrics. Every label value is a `&'static str`, so no client can create one.
//!
//! Gauges only report. Whatever decides, such as a limit or the end of a drain, keeps its own
//! count.

use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

type Labels<const N: usize> = [(&'static str, &'static str); N];
type Latencies = Family<Labels<2>, Histogram, fn() -> Histogram>;

const LATENCY_BUCKETS: [f64; 8] = [0.0001, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0];

/// The logger belongs to the process, and starts before any server.
pub(crate) static DROPPED_LOG_LINES: LazyLock<Counter> = LazyLock::new(Counter::default);

pub(crate) struct Metrics {
    registry: Registry,
    /// What the game added with `Server::metric`.
    pub added: OnceLock<Registry>,
    pub users: Gauge,
    pub sockets: Gauge,
    pub rooms: Gauge,
    pub late_ticks: Counter,
    pub work: Gauge,
    pub draining: Gauge,
    pub(super) displacements: Counter,
    pub(super) closes: Family<Labels<1>, Counter>,
    pub(super) refusals: Family<Labels<1>, Counter>,
    connections: Family<Labels<1>, Gauge>,
    calls: Family<Labels<3>, Counter>,
    latencies: Latencies,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("oneseat");
        let latencies: Latencies = Family::new_with_constructor(|| Histogram::new(LATENCY_BUCKETS));
        registry.register(
            "call_duration_seconds",
            "Time spent in hub methods",
            latencies.clone(),
        );
        registry.register(
            "log_lines_dropped",
            "Log lines dropped because standard error was not read",
            DROPPED_LOG_LINES.clone(),
        );
        let to = &mut registry;
        Self {
            connections: add(to, "connections", "Registered connections"),
            users: add(to, "users", "Users with a socket on this server"),
            sockets: add(to, "sockets", "Open websockets, registered or not"),
            rooms: add(to, "rooms", "Rooms and other entities on this server"),
            late_ticks: add(
                to,
                "late_ticks",
                "Ticks that rooms skipped because they were late",
            ),
            work: add(
                to,
                "work",
                "Plays, room memberships and other work that a drain waits for",
            ),
            draining: add(to, "draining", "1 during a drain"),
            displacements: add(
                to,
                "displacements",
                "Logins that displaced another client instance",
            ),
            closes: add(to, "closes", "Registered connections that ended"),
            refusals: add(
                to,
                "refusals",
                "Requests and handshakes that were turned away",
            ),
            calls: add(to, "calls", "Calls from clients"),
            latencies,
            registry,
            added: OnceLock::new(),
        }
    }

    pub fn for_hub(&self, hub: &'static str, methods: &[&'static str]) -> HubMetrics {
        let names = methods.iter().copied().chain(["unknown"]);
        HubMetrics {
            hub,
            connections: self.connections.get_or_create_owned(&[("hub", hub)]),
            methods: names.map(|name| (name, OnceLock::new())).collect(),
            calls: self.calls.clone(),
            latencies: self.latencies.clone(),
        }
    }

    fn registries(&self) -> impl Iterator<Item = &Registry> {
        [&self.registry].into_iter().chain(self.added.get())
    }

    /// The OpenMetrics text format, which Prometheus scrapes.
    pub fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        for registry in self.registries() {
            let _ = encode_registry(&mut text, registry);
        }
        let _ = encode_eof(&mut text);
        text
    }

    /// The same series in Prometheus's text format 0.0.4.
    pub fn render_prometheus_text(&self) -> String {
        let mut text = String::new();
        for registry in self.registries() {
            let _ = prometheus_client::encoding::prometheus_text::encode(&mut text, registry);
        }
        text
    }
}

pub(crate) struct HubMetrics {
    hub: &'static str,
    pub connections: Gauge,
    /// A method's series appear with its first call. The last entry is for unknown methods.
    methods: Vec<(&'static str, OnceLock<MethodMetrics>)>,
    calls: Family<Labels<3>, Counter>,
    latencies: Latencies,
}

struct MethodMetrics {
    ok: Counter,
    error: Counter,
    latency: Histogram,
}

#[derive(Clone, Copy)]
pub(crate) enum CallOutcome {
    Ok,
    Error,
}

impl HubMetrics {
    pub fn count_call(&self, method: Option<usize>, outcome: CallOutcome, elapsed: Duration) {
        let (name, series) = &self.methods[method.unwrap_or(self.methods.len() - 1)];
        let series = series.get_or_init(|| {
            let (hub, method) = (("hub", self.hub), ("method", *name));
            let counter = |outcome| {
                self.calls
                    .get_or_create_owned(&[hub, method, ("outcome", outcome)])
            };
            MethodMetrics {
                ok: counter("ok"),
                error: counter("error"),
                latency: self.latencies.get_or_create_owned(&[hub, method]),
            }
        });
        match outcome {
            CallOutcome::Ok => series.ok.inc(),
            CallOutcome::Error => series.error.inc(),
        };
        series.latency.observe(elapsed.as_secs_f64());
    }
}

/// Counts in a gauge for as long as it lives.
pub(crate) struct Counted(Gauge);

impl Counted {
    pub fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
