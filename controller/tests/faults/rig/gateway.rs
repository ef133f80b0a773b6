//! One controller's way to the real API server. It passes each request on, or spoils it, and it
//! shows the controller only the rig's own objects.

use std::{
    collections::HashSet,
    future::{pending, ready},
    net::Ipv4Addr,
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
use kube::Client;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch, task::JoinSet, time::sleep};

use super::{Gate, Step, wire::Wire};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Weather {
    Clear,
    /// Each request waits this long, and is then carried out even if its sender has given up.
    Slow(Duration),
    /// Every write but the election's and a token's review gets this status.
    Refusing(StatusCode),
    /// Writes of a status get 429.
    RefusingStatuses,
    /// Lists and watches bring nothing, until the weather changes.
    Lagging,
}

/// The two ways of saying that a watch cannot resume.
#[derive(Clone, Copy)]
pub(crate) enum Gone {
    AsEvent,
    AsStatus,
}

#[derive(Default)]
struct Journal {
    listed: HashSet<String>,
    /// While set, only what has been listed since may be watched.
    gone: Option<Gone>,
    /// The status of each write to a pod.
    pod_writes: Vec<StatusCode>,
}

struct Relay {
    client: Client,
    rig: String,
    gate: Gate,
    weather: watch::Sender<Weather>,
    /// Each change ends the flow of the watches that are open.
    strandings: watch::Sender<()>,
    journal: Mutex<Journal>,
}

pub(crate) struct Gateway {
    pub(crate) wire: Wire,
    relay: Arc<Relay>,
    _serving: JoinSet<()>,
}

impl Gateway {
    pub(super) async fn start(client: Client, rig: String, gate: Gate) -> Self {
        let weather = watch::Sender::new(Weather::Clear);
        let (strandings, journal) = (watch::Sender::new(()), Mutex::default());
        let relay = Arc::new(Relay { client, rig, gate, weather, strandings, journal });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let routes = Router::new().fallback(receive).with_state(relay.clone());
        let mut serving = JoinSet::new();
        serving.spawn(async { axum::serve(listener, routes).await.unwrap() });
        Self { wire: Wire::to(move || ready(Some(port))).await, relay, _serving: serving }
    }

    pub(crate) fn set(&self, weather: Weather) {
        self.relay.weather.send_replace(weather);
    }

    /// As after a compaction. Watches that are open go on.
    pub(crate) fn forget_versions(&self, gone: Gone) {
        let mut journal = self.relay.journal.lock().unwrap();
        journal.listed.clear();
        journal.gone = Some(gone);
    }

    /// The watches that are open bring nothing more, and never end. All else works.
    pub(crate) fn strand_watches(&self) {
        self.relay.strandings.send_replace(());
    }

    pub(crate) fn pod_writes(&self, status: StatusCode) -> usize {
        self.relay.journal.lock().unwrap().pod_writes.iter().filter(|&&it| it == status).count()
    }
}

async fn receive(State(relay): State<Arc<Relay>>, request: Request) -> Response {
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
        let response = relay.answer(request, is_pod_write).await;
        if is_pod_write {
            relay.journal.lock().unwrap().pod_writes.push(response.status());
        }
        response
    });
    answering.await.unwrap_or_else(|_| refusal(StatusCode::BAD_GATEWAY))
}

type Outgoing = http::Request<kube::client::Body>;

impl Relay {
    async fn answer(&self, request: Outgoing, is_pod_write: bool) -> Response {
        let (path, weather) = (request.uri().path(), *self.weather.borrow());
        let (is_read, is_resize) = (request.method() == Method::GET, path.ends_with("/resize"));
        let is_spared = is_read || path.contains("/leases") || path.ends_with("/tokenreviews");
        match weather {
            Weather::Slow(delay) => sleep(delay).await,
            Weather::Refusing(status) if !is_spared => return refusal(status),
            Weather::RefusingStatuses if path.ends_with("/status") => {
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
        until_current(self.weather.subscribe()).await;
        let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
        let is_watch = query.contains("watch=true");
        {
            let mut journal = self.journal.lock().unwrap();
            if !is_watch {
                journal.listed.insert(path.into());
            }
            match journal.gone.filter(|_| !journal.listed.contains(path)) {
                Some(Gone::AsStatus) => return refusal(StatusCode::GONE),
                Some(Gone::AsEvent) => {
                    let event = json!({"type": "ERROR", "object": failure(StatusCode::GONE)});
                    return format!("{event}\n").into_response();
                }
                None => {}
            }
        }
        *request.uri_mut() = self.narrowed(path, query);
        let (weather, stranded) = (self.weather.subscribe(), self.strandings.subscribe());
        self.forward(request).await.map(|body| {
            // The end of the stream is held back as a chunk is.
            let chunks = body.into_data_stream().chain(stream::iter([Ok(<_>::default())]));
            Body::from_stream(chunks.then(move |chunk| {
                let (weather, is_stranded) = (weather.clone(), stranded.has_changed());
                async move {
                    if is_watch && is_stranded.unwrap_or(false) {
                        pending::<()>().await;
                    }
                    until_current(weather).await;
                    chunk
                }
            }))
        })
    }

    fn narrowed(&self, path: &str, query: &str) -> Uri {
        let ((group, kind), rig) = (path.rsplit_once('/').unwrap(), &self.rig);
        let uri = if group.contains("/namespaces/") {
            format!("{path}?{query}")
        } else if matches!(kind, "nodes" | "namespaces" | "clustersizingdefaults") {
            format!("{path}?{query}&fieldSelector=metadata.name%3D{rig}")
        } else {
            format!("{group}/namespaces/{rig}/{kind}?{query}")
        };
        uri.parse().unwrap()
    }

    async fn forward(&self, request: Outgoing) -> Response {
        let response = self.client.send(request).await;
        response.map_or_else(|_| refusal(StatusCode::BAD_GATEWAY), |it| it.map(Body::new))
    }
}

async fn until_current(mut weather: watch::Receiver<Weather>) {
    weather.wait_for(|&weather| weather != Weather::Lagging).await.ok();
}

fn failure(status: StatusCode) -> Value {
    let (code, message) = (status.as_u16(), "the test's gateway refused it");
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message})
}

fn refusal(status: StatusCode) -> Response {
    (status, Json(failure(status))).into_response()
}
