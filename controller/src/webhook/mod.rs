//! The admission webhook: it sizes new pods and warns about policies. It never refuses anything.

mod patch;
mod queue;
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
use headroom_api::{SizingPolicy, native};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Client,
    core::{
        DynamicObject,
        admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
    },
};
use queue::AdmissionQueue;
pub(crate) use queue::{NewPods, admission_queue};
pub(crate) use secret::Secret;
use serde::Deserialize;
use serde_json::json;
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

/// The object stays as it came, so that a patch keeps fields that are newer than this program.
type Review = Json<AdmissionReview<DynamicObject>>;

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

/// Refuses callers without the secret, since an answer shows sizes and a body takes memory.
async fn require_secret(
    State((secret, caller)): State<(watch::Receiver<Option<Secret>>, Caller)>,
    request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    let offered = Secret::in_path(request.uri().path());
    if offered.is_none() || offered != *secret.borrow() {
        return Err(StatusCode::NOT_FOUND);
    }
    let _authenticated = caller.authenticate();
    Ok(next.run(request).await)
}

async fn size_pod(
    State(webhook): State<Arc<Webhook>>,
    Json(review): Review,
) -> Result<Review, StatusCode> {
    let request: AdmissionRequest<_> = review.try_into().or(Err(StatusCode::BAD_REQUEST))?;
    let response = AdmissionResponse::from(&request);
    let object = json!(request.object);
    let draft = Pod::deserialize(&object).ok().and_then(|mut pod| {
        pod.metadata.namespace = request.namespace;
        native::draft(&pod, &webhook.own_namespace)
    });
    let (outcome, patch) = match draft {
        None => ("unreadable", None),
        Some(draft) => match timeout(DEADLINE, webhook.admissions.ask(draft)).await {
            Ok(Some(admission)) => ("sized", patch::of(&object, &admission)),
            Ok(None) => ("unchanged", None),
            Err(_) => ("late", None),
        },
    };
    webhook.metrics.admissions.add(outcome);
    let patched = patch.and_then(|patch| response.clone().with_patch(patch).ok());
    Ok(Json(patched.unwrap_or(response).into_review()))
}

async fn check_policy(Json(review): Review) -> Result<Review, StatusCode> {
    let request: AdmissionRequest<_> = review.try_into().or(Err(StatusCode::BAD_REQUEST))?;
    let mut response = AdmissionResponse::from(&request);
    let policy = request.object.and_then(|object| object.try_parse::<SizingPolicy>().ok());
    response.warnings = policy.map(|policy| headroom_api::warnings(&policy));
    Ok(Json(response.into_review()))
}
