//! The admission webhook: it sizes new pods and warns about policies. It never refuses anything.

mod patch;
mod queue;
mod review;
mod secret;

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Request, State},
    http::StatusCode,
    middleware::{Next, from_fn_with_state},
    response::Response,
    routing::post,
};
use headroom_api::SizingPolicy;
use headroom_api::native;
use k8s_openapi::api::core::v1::Pod;
use kube::Client;
use queue::AdmissionQueue;
pub(crate) use queue::{Questions, admission_queue};
use review::{Reply, Review};
pub(crate) use secret::Secret;
use serde::Deserialize;
use tokio::{net::TcpListener, sync::watch, time::timeout};
use tokio_rustls::TlsAcceptor;

use crate::{
    port::{self, Caller},
    telemetry::metrics::Metrics,
};

/// Half of the API server's own patience.
const DEADLINE: Duration = Duration::from_secs(1);
/// The API server's own limit on an object.
const BODY_BYTES: usize = 3 << 20;
/// The API server closes its end after 90 s, so it never sends a pod into a closing connection.
const IDLE: Duration = Duration::from_mins(2);

pub(crate) struct Webhook {
    pub(crate) admissions: AdmissionQueue,
    pub(crate) own_namespace: String,
    pub(crate) metrics: Arc<Metrics>,
}

impl Webhook {
    pub(crate) async fn serve(
        self,
        listener: TcpListener,
        tls: TlsAcceptor,
        client: Client,
    ) -> Infallible {
        let routes = Router::new()
            .route("/{secret}/pods", post(size_pod))
            .route("/{secret}/policies", post(check_policy))
            .layer(DefaultBodyLimit::max(BODY_BYTES))
            .with_state(Arc::new(self));
        let (learn, secret) = watch::channel(None);
        let serving = port::serve(listener, IDLE, |socket, caller| {
            let guard = from_fn_with_state((secret.clone(), caller), require_secret);
            let (handshake, routes) = (tls.accept(socket), routes.clone());
            async move { port::http1(handshake.await?, routes.layer(guard)).await }
        });
        tokio::join!(serving, secret::follow(client, learn)).0
    }
}

/// An answer shows a workload's sizes, and a body takes memory. Neither is for strangers.
async fn require_secret(
    State((secret, caller)): State<(watch::Receiver<Option<Secret>>, Caller)>,
    request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    let offered = Secret::in_path(request.uri().path());
    if offered.is_none() || offered != *secret.borrow() {
        return Err(StatusCode::NOT_FOUND);
    }
    let _vouched = caller.vouch();
    Ok(next.run(request).await)
}

async fn size_pod(State(webhook): State<Arc<Webhook>>, Json(review): Json<Review>) -> Json<Reply> {
    let object = &review.request.object;
    let draft = Pod::deserialize(object).ok().and_then(|mut pod| {
        pod.metadata.namespace.clone_from(&review.request.namespace);
        native::draft(&pod, &webhook.own_namespace)
    });
    let (outcome, patch) = match draft {
        None => ("unreadable", None),
        Some(draft) => match timeout(DEADLINE, webhook.admissions.ask(draft)).await {
            Ok(Some(admission)) => ("sized", patch::of(object, &admission)),
            Ok(None) => ("unchanged", None),
            Err(_) => ("late", None),
        },
    };
    webhook.metrics.admissions.add(outcome);
    Json(review.allow().patched(patch))
}

async fn check_policy(Json(review): Json<Review>) -> Json<Reply> {
    let policy = SizingPolicy::deserialize(&review.request.object);
    let warnings = policy.map(|policy| headroom_api::warnings(&policy)).unwrap_or_default();
    Json(review.allow().warning(warnings))
}
