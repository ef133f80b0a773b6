//! The admission webhook: it sizes new pods and warns about policies. It never refuses anything.

mod patch;
mod review;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::{HeaderValue, header::CONNECTION},
    middleware::map_response_with_state,
    response::Response,
    routing::post,
};
use headroom_api::SizingPolicy;
use headroom_sizing::{Admission, facts::PodFacts};
use k8s_openapi::api::core::v1::Pod;
use review::{Reply, Review};
use serde::Deserialize;
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{sleep, timeout},
};
use tracing::error;

use crate::{facts, metrics::Metrics, tls::Connections};

/// Half of the API server's own patience.
const DEADLINE: Duration = Duration::from_secs(1);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(20);
const BACKLOG: usize = 256;
/// The API server's own limit on an object.
const BODY_BYTES: usize = 3 << 20;

/// What size should this pod start with?
pub(crate) struct Question {
    pub(crate) draft: Box<PodFacts>,
    pub(crate) answer: oneshot::Sender<Answer>,
}

pub(crate) enum Answer {
    Sized(Admission),
    Unchanged,
    /// A new ReplicaSet's or Job's first pod can arrive before the watch shows its owner.
    OwnerUnknown,
}

/// Where the leader takes questions.
pub(crate) type Desk = mpsc::Sender<Question>;

pub(crate) fn desk() -> (Desk, mpsc::Receiver<Question>) {
    mpsc::channel(BACKLOG)
}

pub(crate) struct Webhook {
    pub(crate) leading: watch::Receiver<Option<Desk>>,
    pub(crate) own_namespace: String,
    pub(crate) metrics: Arc<Metrics>,
}

impl Webhook {
    pub(crate) async fn serve(self, connections: Connections) {
        let webhook = Arc::new(self);
        let routes = Router::new()
            .route("/pods", post(size_pod))
            .route("/policies", post(check_policy))
            .layer(DefaultBodyLimit::max(BODY_BYTES))
            .layer(map_response_with_state(webhook.clone(), hang_up_unless_leading))
            .with_state(webhook);
        if let Err(error) = axum::serve(connections, routes).await {
            error!(%error, "the webhook has stopped");
        }
    }

    /// `None` if this replica does not lead.
    async fn ask(&self, draft: PodFacts) -> Option<Answer> {
        let desk = self.leading.borrow().clone()?;
        loop {
            let (answer, answered) = oneshot::channel();
            desk.send(Question { draft: Box::new(draft.clone()), answer }).await.ok()?;
            match answered.await.ok()? {
                Answer::OwnerUnknown => sleep(ASK_AGAIN_AFTER).await,
                answer => return Some(answer),
            }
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
        Some(draft) => match timeout(DEADLINE, webhook.ask(draft)).await {
            Ok(Some(Answer::Sized(admission))) => ("sized", patch::of(object, &admission)),
            Ok(Some(_)) => ("unchanged", None),
            Ok(None) => ("not_leading", None),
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

/// The API server keeps its connections, and would go on asking a replica that has lost the lease.
async fn hang_up_unless_leading(
    State(webhook): State<Arc<Webhook>>,
    mut response: Response,
) -> Response {
    if webhook.leading.borrow().is_none() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
