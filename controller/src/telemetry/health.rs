//! `/healthz`, `/readyz` and `/metrics`.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{
    Router,
    extract::State,
    http::{
        StatusCode,
        header::{CONNECTION, CONTENT_TYPE},
    },
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::get,
};
use tokio::{net::TcpListener, sync::watch, time::Instant};

use crate::{port, telemetry::metrics::Metrics, tls::Certificate};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Far longer than the slowest step, which follows the first lists.
const STUCK_AFTER: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct Health {
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) certificate: Arc<Certificate>,
    listed: AtomicBool,
    last_pulse: watch::Sender<Option<Instant>>,
}

impl Health {
    pub(crate) fn mark_listed(&self) {
        self.listed.store(true, Ordering::Relaxed);
    }

    fn is_listed(&self) -> bool {
        self.listed.load(Ordering::Relaxed)
    }

    /// Shows that the task which polls this is not stuck.
    pub(crate) async fn pulse(&self) -> Infallible {
        loop {
            self.last_pulse.send_replace(Some(Instant::now()));
            tokio::time::sleep(STUCK_AFTER / 10).await;
        }
    }

    /// Serves the routes. No caller has a credential, so each connection ends with its answer.
    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener) -> Infallible {
        let routes = Router::new()
            .route("/healthz", get(alive))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics))
            .layer(map_response(async |answer: Response| ([(CONNECTION, "close")], answer)))
            .with_state(self);
        port::serve(listener, Duration::ZERO, |socket, _| port::http1(socket, routes.clone())).await
    }
}

/// Fails if the main task is stuck. Another task renews the lease, and would keep it for ever.
async fn alive(State(health): State<Arc<Health>>) -> (StatusCode, &'static str) {
    if health.last_pulse.borrow().is_some_and(|pulse| pulse.elapsed() >= STUCK_AFTER) {
        (StatusCode::SERVICE_UNAVAILABLE, "the main loop is stuck\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

/// Passes if this replica is able to lead. Were a standby not ready, no rolling update could
/// finish.
async fn ready(State(health): State<Arc<Health>>) -> (StatusCode, &'static str) {
    if health.certificate.current().is_none() {
        (StatusCode::SERVICE_UNAVAILABLE, "no serving certificate yet; the log says why\n")
    } else if !health.is_listed() {
        (StatusCode::SERVICE_UNAVAILABLE, "still listing the cluster; the log names any failure\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

async fn metrics(State(health): State<Arc<Health>>) -> impl IntoResponse {
    let text = health.metrics.encode().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
    text.map(|text| ([(CONTENT_TYPE, OPEN_METRICS)], text))
}

#[cfg(test)]
mod tests {
    use tokio::time::{sleep, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_replica_is_alive_only_while_its_main_loop_turns() {
        let health = Arc::new(Health::default());
        timeout(STUCK_AFTER * 2, health.pulse()).await.unwrap_err();
        assert_eq!(alive(State(health.clone())).await.0, StatusCode::OK);
        sleep(STUCK_AFTER).await;
        assert_eq!(alive(State(health)).await.0, StatusCode::SERVICE_UNAVAILABLE);
    }
}
