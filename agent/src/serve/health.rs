//! Probes and Prometheus metrics.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use headroom_model::Harm;
use headroom_proto::KernelFeature;
use parking_lot::Mutex;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::feed::Outbox;

/// A sampler that has not swept for this long is stuck.
const STUCK: Duration = Duration::from_secs(30);

type Label = [(&'static str, &'static str); 1];

#[derive(Debug)]
pub(crate) struct Health {
    started: Instant,
    last_sweep: Mutex<Option<Instant>>,
    containers: Gauge,
    sweeps: Histogram,
    events: Family<Label, Counter>,
    lacks: Family<Label, Gauge>,
    outbox: Outbox,
}

impl Health {
    pub(crate) fn new(lacks: &[KernelFeature], outbox: Outbox) -> Self {
        let health = Self {
            started: Instant::now(),
            last_sweep: Mutex::default(),
            containers: Gauge::default(),
            sweeps: Histogram::new(exponential_buckets(0.0001, 4.0, 7)),
            events: Family::default(),
            lacks: Family::default(),
            outbox,
        };
        for harm in Harm::ALL {
            health.events.get_or_create_owned(&[("kind", harm.name())]);
        }
        for feature in lacks {
            health.lacks.get_or_create(&[("feature", feature.into())]).set(1);
        }
        health
    }

    pub(crate) fn began(&self, harm: Harm) {
        self.events.get_or_create(&[("kind", harm.name())]).inc();
    }

    pub(crate) fn swept(&self, took: Duration, containers: usize) {
        *self.last_sweep.lock() = Some(Instant::now());
        self.sweeps.observe(took.as_secs_f64());
        self.containers.set(i64::try_from(containers).unwrap_or(i64::MAX));
    }

    fn registry(&self) -> Registry {
        let feed = self.outbox.status();
        let mut all = Registry::with_prefix("headroom_agent");
        all.register("containers", "Containers being watched", self.containers.clone());
        all.register("sweep_seconds", "Time that a tick's reads took", self.sweeps.clone());
        all.register("events", "Episodes begun, and OOM kills", self.events.clone());
        all.register("kernel_lacks", "Features that this kernel lacks", self.lacks.clone());
        for (name, help, value) in [
            (
                "feed_connected",
                "Whether the controller has accepted the feed",
                feed.connected.into(),
            ),
            ("feed_standbys", "Standbys that get the feed too", feed.standbys),
            ("feed_unacknowledged_events", "Events held for replay", feed.unacknowledged_events),
        ] {
            all.register(name, help, ConstGauge::new(value as f64));
        }
        for (name, help, value) in [
            ("feed_connections", "Streams that the controller accepted", feed.connections),
            ("feed_dropped_events", "Events lost to a full buffer", feed.dropped_events),
            ("feed_dropped_reports", "Other reports lost to a full buffer", feed.dropped_reports),
            ("feed_refusals", "Reports that the controller refused", feed.refusals),
        ] {
            all.register(name, help, ConstCounter::new(value));
        }
        all
    }
}

pub(crate) fn routes(health: Arc<Health>) -> Router {
    Router::new()
        .route("/healthz", get(alive))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(health)
}

async fn alive(State(health): State<Arc<Health>>) -> impl IntoResponse {
    sweeping(Some(health.last_sweep.lock().unwrap_or(health.started)))
}

/// The controller has no part in this: its absence must not hold up a rollout of agents.
async fn ready(State(health): State<Arc<Health>>) -> impl IntoResponse {
    sweeping(*health.last_sweep.lock())
}

fn sweeping(last: Option<Instant>) -> (StatusCode, &'static str) {
    if last.is_some_and(|at| at.elapsed() < STUCK) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the sampler is not sweeping\n")
    }
}

async fn metrics(State(health): State<Arc<Health>>) -> Result<impl IntoResponse, StatusCode> {
    let mut text = String::new();
    encode(&mut text, &health.registry()).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
