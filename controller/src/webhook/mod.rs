//! The admission webhook: it sizes new pods and warns about policies. It never refuses anything.

mod desk;
mod patch;
mod review;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    routing::post,
};
use desk::Desk;
pub(crate) use desk::{Questions, desk};
use headroom_api::SizingPolicy;
use k8s_openapi::api::core::v1::Pod;
use review::{Reply, Review};
use serde::Deserialize;
use tokio::time::timeout;
use tracing::error;

use crate::{facts, metrics::Metrics, tls::Connections};

/// Half of the API server's own patience.
const DEADLINE: Duration = Duration::from_secs(1);
/// The API server's own limit on an object.
const BODY_BYTES: usize = 3 << 20;

pub(crate) struct Webhook {
    pub(crate) desk: Desk,
    pub(crate) own_namespace: String,
    pub(crate) metrics: Arc<Metrics>,
}

impl Webhook {
    pub(crate) async fn serve(self, connections: Connections) {
        let routes = Router::new()
            .route("/pods", post(size_pod))
            .route("/policies", post(check_policy))
            .layer(DefaultBodyLimit::max(BODY_BYTES))
            .with_state(Arc::new(self));
        if let Err(error) = axum::serve(connections, routes).await {
            error!(%error, "the webhook has stopped");
        }
    }
}

async fn size_pod(State(webhook): State<Arc<Webhook>>, Json(review): Json<Review>) -> Json<Reply> {
    let object = &review.request.object;
    let draft = Pod::deserialize(object).ok().and_then(|mut pod| {
        pod.metadata.namespace.clone_from(&review.request.namespace);
        facts::draft(&pod, &webhook.own_namespace)
    });
    let (outcome, patch) = match draft {
        None => ("unreadable", None),
        Some(draft) => match timeout(DEADLINE, webhook.desk.ask(draft)).await {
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
