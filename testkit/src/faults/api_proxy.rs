//! A proxy between one controller and the real API server. It passes each request on or makes it
//! fail, and it shows the controller only the test's own objects.

use std::{
    collections::HashSet,
    future::{pending, ready},
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use http::{Method, StatusCode, Uri, header::HOST};

use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::{Gate, Step};
use crate::{cluster::TestNamespace, http::serve, proxy::TcpProxy};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ApiFault {
    None,
    /// Each request waits this long, and is then carried out even if its sender has given up.
    Slow(Duration),
    /// Every write but the election's and a token's review gets this status.
    Refusing(StatusCode),
    /// Writes of a status get 429.
    RefusingStatuses,
    /// Lists and watches bring nothing, until the fault ends.
    Lagging,
}

/// The two ways of saying that a watch cannot resume.
#[derive(Clone, Copy)]
pub enum Gone {
    AsEvent,
    AsStatus,
}

#[derive(Default)]
struct RequestLog {
    listed: HashSet<String>,
    /// While set, only what has been listed since may be watched.
    gone: Option<Gone>,
    /// The status of each write to a pod.
    pod_writes: Vec<StatusCode>,
}

struct Shared {
    namespace: TestNamespace,
    gate: Gate,
    fault: watch::Sender<ApiFault>,
    /// Each change ends the flow of the watches that are open.
    stalls: watch::Sender<()>,
    log: Mutex<RequestLog>,
}

pub struct ApiProxy {
    pub tcp: TcpProxy,
    shared: Arc<Shared>,
}

impl ApiProxy {
    pub(super) async fn start(namespace: TestNamespace, gate: Gate) -> Self {
        let fault = watch::Sender::new(ApiFault::None);
        let (stalls, log) = (watch::Sender::new(()), Mutex::default());
        let shared = Arc::new(Shared { namespace, gate, fault, stalls, log });
        let port = serve(Router::new().fallback(receive).with_state(shared.clone())).await.port();
        Self { tcp: TcpProxy::to(move || ready(Some(port))).await, shared }
    }

    pub fn set(&self, fault: ApiFault) {
        self.shared.fault.send_replace(fault);
    }

    /// Lets no watch resume, as after a compaction. Watches that are open go on.
    pub fn forget_versions(&self, gone: Gone) {
        let mut log = self.shared.log.lock().unwrap();
        log.listed.clear();
        log.gone = Some(gone);
    }

    /// Makes the open watches bring nothing more, and never end. All else works.
    pub fn stall_watches(&self) {
        self.shared.stalls.send_replace(());
    }

    pub fn pod_writes(&self, status: StatusCode) -> usize {
        self.shared.log.lock().unwrap().pod_writes.iter().filter(|&&code| code == status).count()
    }
}

async fn receive(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else {
        return refusal(StatusCode::BAD_REQUEST);
    };
    head.headers.remove(HOST);
    let request = http::Request::from_parts(head, body.to_vec().into());
    // In a task, so that it outlives its sender as a packet on the way would.
    let answering = tokio::spawn(async move {
        let is_pod_write =
            request.method() == Method::PATCH && request.uri().path().contains("/pods/");
        let response = shared.answer(request, is_pod_write).await;
        if is_pod_write {
            shared.log.lock().unwrap().pod_writes.push(response.status());
        }
        response
    });
    answering.await.unwrap_or_else(|_| refusal(StatusCode::BAD_GATEWAY))
}

type Outgoing = http::Request<kube::client::Body>;

impl Shared {
    async fn answer(&self, request: Outgoing, is_pod_write: bool) -> Response {
        let (path, fault) = (request.uri().path(), *self.fault.borrow());
        let (is_read, is_resize) = (request.method() == Method::GET, path.ends_with("/resize"));
        let is_spared = is_read || path.contains("/leases") || path.ends_with("/tokenreviews");
        match fault {
            ApiFault::Slow(delay) => sleep(delay).await,
            ApiFault::Refusing(status) if !is_spared => return refusal(status),
            ApiFault::RefusingStatuses if path.ends_with("/status") => {
                return refusal(StatusCode::TOO_MANY_REQUESTS);
            }
            _ => {}
        }
        if is_read && request.uri().query().is_some_and(|query| !query.is_empty()) {
            return self.list_or_watch(request).await;
        }
        if is_pod_write {
            self.gate.pass(if is_resize { Step::Resize } else { Step::Record }).await;
        }
        let response = self.forward(request).await;
        if is_resize {
            self.gate.pass(Step::Answer).await;
        }
        response
    }

    async fn list_or_watch(&self, mut request: Outgoing) -> Response {
        until_current(self.fault.subscribe()).await;
        let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
        let is_watch = query.contains("watch=true");
        {
            let mut log = self.log.lock().unwrap();
            if !is_watch {
                log.listed.insert(path.into());
            }
            match log.gone.filter(|_| !log.listed.contains(path)) {
                Some(Gone::AsStatus) => return refusal(StatusCode::GONE),
                Some(Gone::AsEvent) => {
                    let event = json!({"type": "ERROR", "object": failure(StatusCode::GONE)});
                    return format!("{event}\n").into_response();
                }
                None => {}
            }
        }
        *request.uri_mut() = self.narrowed(path, query);
        let (fault, stalls) = (self.fault.subscribe(), self.stalls.subscribe());
        self.forward(request).await.map(|body| {
            // The end of the stream is held back as a chunk is.
            let chunks = body.into_data_stream().chain(stream::iter([Ok(<_>::default())]));
            Body::from_stream(chunks.then(move |chunk| {
                let (fault, is_stalled) = (fault.clone(), stalls.has_changed());
                async move {
                    if is_watch && is_stalled.unwrap_or(false) {
                        pending::<()>().await;
                    }
                    until_current(fault).await;
                    chunk
                }
            }))
        })
    }

    fn narrowed(&self, path: &str, query: &str) -> Uri {
        let ((group, kind), own) = (path.rsplit_once('/').unwrap(), &self.namespace.name);
        let uri = if group.contains("/namespaces/") {
            format!("{path}?{query}")
        } else if matches!(kind, "nodes" | "namespaces" | "clustersizingdefaults") {
            format!("{path}?{query}&fieldSelector=metadata.name%3D{own}")
        } else {
            format!("{group}/namespaces/{own}/{kind}?{query}")
        };
        uri.parse().unwrap()
    }

    async fn forward(&self, request: Outgoing) -> Response {
        let response = self.namespace.client.send(request).await;
        response.map_or_else(|_| refusal(StatusCode::BAD_GATEWAY), |answer| answer.map(Body::new))
    }
}

async fn until_current(mut fault: watch::Receiver<ApiFault>) {
    fault.wait_for(|&fault| fault != ApiFault::Lagging).await.ok();
}

fn failure(status: StatusCode) -> Value {
    let (code, message) = (status.as_u16(), "the test's proxy refused it");
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message})
}

fn refusal(status: StatusCode) -> Response {
    (status, Json(failure(status))).into_response()
}
