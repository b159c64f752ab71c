//! Prometheus metrics. No label's value comes from a caller.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use hyper::StatusCode;
use prometheus::core::Collector;
use prometheus::local::{LocalHistogram, LocalIntCounter};
use prometheus::process_collector::ProcessCollector;
use prometheus::{GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry, TextEncoder};

use crate::failure::{Failure, FailureKind};

const MAX_PROVIDER_CODES: usize = 32;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics::new().expect("metric names are valid constants"));

pub struct Metrics {
    registry: Registry,
    requests: IntCounterVec,
    request_duration: HistogramVec,
    exchanges: IntCounterVec,
    exchange_duration: HistogramVec,
    last_exchange_succeeded: GaugeVec,
    codes_seen: Mutex<BTreeSet<String>>,
    pub cache_lookups: IntCounterVec,
    token_expiry: GaugeVec,
    projected_token_expiry: GaugeVec,
    pub connections_dropped: IntCounterVec,
    pub log_lines_dropped: IntCounter,
}

fn register<C: Collector + Clone + 'static>(registry: &Registry, metric: C) -> prometheus::Result<C> {
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

impl Metrics {
    fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let options = |name: &str, help: &str| Opts::new(name, help).namespace("sidekey_agent");
        let counters =
            |name, help, labels: &[&str]| register(&registry, IntCounterVec::new(options(name, help), labels)?);
        let gauges = |name, help, label| register(&registry, GaugeVec::new(options(name, help), &[label])?);
        let histograms = |name, help, label, buckets: &[f64]| {
            let options = HistogramOpts::from(options(name, help)).buckets(buckets.to_vec());
            register(&registry, HistogramVec::new(options, &[label])?)
        };
        registry.register(Box::new(ProcessCollector::for_self()))?;
        gauges("build_info", "The agent's version.", "version")?
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1.0);
        Ok(Self {
            requests: counters("requests_total", "Requests on the proxy port.", &["route", "result"])?,
            request_duration: histograms(
                "request_duration_seconds",
                "Time from a request to the head of its reply.",
                "route",
                &[0.0001, 0.001, 0.01, 0.1, 0.5, 2.5, 10.0],
            )?,
            exchanges: counters("exchanges_total", "Exchanges with a provider.", &["cloud", "result", "code"])?,
            exchange_duration: histograms(
                "exchange_duration_seconds",
                "Time that an exchange took.",
                "cloud",
                &[0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0],
            )?,
            last_exchange_succeeded: gauges(
                "last_exchange_succeeded",
                "Whether the latest exchange succeeded.",
                "cloud",
            )?,
            codes_seen: Mutex::default(),
            cache_lookups: counters("cache_lookups_total", "Requests for a credential.", &["cloud", "result"])?,
            token_expiry: gauges("token_expiry_seconds", "Time until the first cached token in use expires.", "cloud")?,
            projected_token_expiry: gauges(
                "projected_token_expiry_timestamp_seconds",
                "When the projected service-account token expires.",
                "cloud",
            )?,
            connections_dropped: counters("connections_dropped_total", "Connections closed to make room.", &["port"])?,
            log_lines_dropped: register(
                &registry,
                IntCounter::with_opts(options("log_lines_dropped_total", "Lines that the log pipe did not take."))?,
            )?,
            registry,
        })
    }

    pub fn record_exchange(&self, cloud: &'static str, failure: Option<&Failure>, took: Duration) {
        let result = match failure.map(|failure| failure.kind) {
            None => "ok",
            Some(FailureKind::Refused) => "refused",
            Some(FailureKind::Throttled) => "throttled",
            Some(FailureKind::Unavailable) => "unavailable",
        };
        let code = failure.map_or("none", |failure| self.code_label(&failure.code));
        self.exchanges.with_label_values(&[cloud, result, code]).inc();
        self.last_exchange_succeeded.with_label_values(&[cloud]).set(failure.is_none().into());
        self.exchange_duration.with_label_values(&[cloud]).observe(took.as_secs_f64());
    }

    /// A provider chooses its codes, so only the first few get a series of their own.
    fn code_label<'a>(&self, code: &'a str) -> &'a str {
        let Ok(mut seen) = self.codes_seen.lock() else { return "other" };
        if !seen.contains(code) {
            if seen.len() >= MAX_PROVIDER_CODES {
                return "other";
            }
            seen.insert(code.to_owned());
        }
        code
    }

    /// `token` is the time left, and `projected_token` is in seconds since the epoch.
    pub fn set_expiries(&self, cloud: &str, token: Option<Duration>, projected_token: Option<u64>) {
        set_or_remove(&self.token_expiry, cloud, token.map(|left| left.as_secs()));
        set_or_remove(&self.projected_token_expiry, cloud, projected_token);
    }

    pub fn render(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

fn set_or_remove(gauges: &GaugeVec, cloud: &str, seconds: Option<u64>) {
    if let Some(seconds) = seconds {
        gauges.with_label_values(&[cloud]).set(seconds as f64);
    } else {
        // This fails only when the series is already gone.
        let _ = gauges.remove_label_values(&[cloud]);
    }
}

/// Counts the requests on the proxy port. It keeps the few series that it has used, because finding one by its labels
/// costs more than counting. Its counts need no atomic operation, and reach [`METRICS`] at [`Self::flush`].
#[derive(Default)]
pub struct RequestMetrics(RefCell<Vec<RequestSeries>>);

struct RequestSeries {
    route: &'static str,
    result: &'static str,
    count: LocalIntCounter,
    duration: LocalHistogram,
}

impl RequestMetrics {
    pub fn record(&self, route: &'static str, status: StatusCode, took: Duration) {
        let result = match status.as_u16() {
            ..400 => "ok",
            404 => "not_found",
            429 => "throttled",
            400..500 => "refused",
            _ => "unavailable",
        };
        let mut used = self.0.borrow_mut();
        let known = used.iter().position(|series| series.route == route && series.result == result);
        let index = known.unwrap_or_else(|| {
            let count = METRICS.requests.with_label_values(&[route, result]).local();
            let duration = METRICS.request_duration.with_label_values(&[route]).local();
            used.push(RequestSeries { route, result, count, duration });
            used.len() - 1
        });
        used[index].count.inc();
        used[index].duration.observe(took.as_secs_f64());
    }

    pub fn flush(&self) {
        for series in self.0.borrow().iter() {
            series.count.flush();
            series.duration.flush();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_cannot_make_the_code_label_unbounded() {
        let metrics = Metrics::new().unwrap();
        for code in 0..1000 {
            metrics.record_exchange("azure", Some(&Failure::unavailable(&code.to_string(), "")), Duration::ZERO);
        }
        let text = metrics.render().unwrap();
        assert_eq!(text.matches("sidekey_agent_exchanges_total{").count(), MAX_PROVIDER_CODES + 1);
    }
}
