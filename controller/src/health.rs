//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};

use crate::{metrics::Metrics, tls::Certificate};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Default)]
pub(crate) struct Health {
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) certificate: Arc<Certificate>,
    listed: AtomicBool,
}

impl Health {
    pub(crate) fn mark_listed(&self) {
        self.listed.store(true, Ordering::Relaxed);
    }

    pub(crate) fn routes(self: Arc<Self>) -> Router {
        Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics))
            .with_state(self)
    }
}

/// Ready means able to lead. Were a standby not ready, no rolling update could finish.
async fn ready(State(health): State<Arc<Health>>) -> (StatusCode, &'static str) {
    if health.certificate.current().is_none() {
        (StatusCode::SERVICE_UNAVAILABLE, "no serving certificate yet; the log says why\n")
    } else if !health.listed.load(Ordering::Relaxed) {
        (StatusCode::SERVICE_UNAVAILABLE, "still listing the cluster; the log names any failure\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

async fn metrics(State(health): State<Arc<Health>>) -> impl IntoResponse {
    let text = health.metrics.encode().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
    text.map(|text| ([(CONTENT_TYPE, OPEN_METRICS)], text))
}
