//! An API server that holds 150,000 pods and costs next to nothing: lists, watches and writes with
//! preconditions, over plain HTTP. It validates nothing, and its kubelets resize at once.

mod store;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    fmt::Write,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{Query, State},
    response::{IntoResponse, Response},
    routing::{get, post},
    serve::ListenerExt,
};
use futures::{StreamExt, stream};
use headroom_api::{names::CONTROLLER, status::Resources};
use headroom_model::{PodUid, Size};
use headroom_testkit::{cluster::accepted_review, wait::in_parallel};
use headroom_tests::kubectl::text;
use http::{HeaderMap, Method, StatusCode, Uri, header::ACCEPT};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::mpsc};

use self::store::{Seed, Store, Wanted, key, key_of, merge, note_manager};
use crate::scale::{
    NAMESPACE,
    api::plural,
    population::{self, Population},
};

/// A resize that a controller asked for.
pub(crate) struct Resize {
    pub(crate) pod: PodUid,
    /// Of its first container.
    pub(crate) size: Size,
    pub(crate) arrived: Instant,
}

pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    store: Mutex<Store>,
    writes: Mutex<BTreeMap<String, u64>>,
    resizes: mpsc::UnboundedSender<Resize>,
    /// While this is set, other resources seem to have no objects, and nobody can lead.
    pub(crate) shows_only: Mutex<Option<&'static [&'static str]>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Parameters {
    watch: bool,
    resource_version: String,
    timeout_seconds: Option<u64>,
    limit: Option<usize>,
    r#continue: String,
    field_selector: String,
}

/// An agent's token is its node's name.
pub(crate) async fn serve(
    population: &Population,
) -> Result<(Arc<Server>, mpsc::UnboundedReceiver<Resize>)> {
    let (resizes, receiver) = mpsc::unbounded_channel();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?.into_std()?;
    let (address, store) = (listener.local_addr()?, seeded(population)?);
    let (writes, shows_only) = Default::default();
    let server = Arc::new(Server { address, store, writes, resizes, shows_only });
    let version = json!({"major": "1", "minor": "34", "gitVersion": "v1.34.3"});
    let routes = Router::new()
        .route("/version", get(async || Json(version)))
        .route("/metrics", get(metrics))
        .route("/apis/authentication.k8s.io/v1/tokenreviews", post(review))
        .fallback(answer)
        .with_state(server.clone());
    // On a thread of its own, so that the Lease does not wait behind thousands of agents.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    thread::spawn(move || {
        runtime.block_on(async {
            let listener = TcpListener::from_std(listener)?;
            axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), routes).await
        })
    });
    Ok((server, receiver))
}

fn seeded(population: &Population) -> Result<Mutex<Store>> {
    let store = Mutex::<Store>::default();
    let seed = |object: &Value, _| {
        let seed = Seed::of(object);
        store.lock().seed(seed);
    };
    (0..population.nodes).for_each(|number| seed(&population::node(number), None));
    population.quotas().for_each(|object| seed(&object, None));
    let threads = thread::available_parallelism()?.get();
    in_parallel(0..threads, |first| {
        let mut numbers = population.namespaces().skip(first).step_by(threads);
        numbers.try_for_each(|number| population.visit_namespace(number, seed))
    })?;
    Ok(store)
}

async fn metrics(State(server): State<Arc<Server>>) -> String {
    server.writes.lock().iter().fold(String::new(), |mut page, (resource, count)| {
        let labels = format!(r#"code="200",resource="{resource}",verb="PUT""#);
        writeln!(page, "apiserver_request_total{{{labels}}} {count}").ok();
        page
    })
}

async fn review(Json(mut review): Json<Value>) -> Json<Value> {
    review["status"] = accepted_review(NAMESPACE, text(&review["spec"]["token"]));
    Json(review)
}

async fn answer(
    State(server): State<Arc<Server>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    Query(parameters): Query<Parameters>,
    body: Bytes,
) -> Response {
    let before_resource = if uri.path().starts_with("/apis/") { 4 } else { 3 };
    let parts: Vec<_> = uri.path().split('/').skip(before_resource).collect();
    let (namespace, resource, rest) = match parts[..] {
        ["namespaces", namespace, resource, ref rest @ ..] => (namespace, resource, rest),
        [resource, ref rest @ ..] => ("", resource, rest),
        [] => return refuse(StatusCode::NOT_FOUND),
    };
    let outcome = match (&method, rest) {
        (&Method::GET, []) => {
            let name = parameters.field_selector.strip_prefix("metadata.name=").unwrap_or_default();
            let accepted = headers.get(ACCEPT).and_then(|value| value.to_str().ok());
            let wanted = Wanted {
                key: (!namespace.is_empty()).then(|| key(namespace, name)),
                is_metadata: accepted.is_some_and(|types| types.contains("PartialObjectMetadata")),
            };
            return server.list_or_watch(resource, wanted, &parameters);
        }
        (&Method::GET, [name, ..]) => {
            let found = server.store.lock().get(resource, &key(namespace, name)).cloned();
            found.ok_or(StatusCode::NOT_FOUND)
        }
        _ => server.write(&method, namespace, resource, rest, &body),
    };
    outcome.map_or_else(refuse, IntoResponse::into_response)
}

fn refuse(code: StatusCode) -> Response {
    let reason = code.canonical_reason().unwrap_or_default().replace(' ', "");
    let status =
        json!({"status": "Failure", "code": code.as_u16(), "reason": reason, "message": reason});
    (code, Json(status)).into_response()
}

impl Server {
    /// Stores an object as some other client would.
    pub(crate) fn put(&self, mut object: Value) {
        let patch = object.clone();
        note_manager(&mut object, ("kube-controller-manager", ""), &patch);
        self.store.lock().put(&plural(&object), key_of(&object), &mut object);
    }

    pub(crate) fn remove(&self, mut object: Value) {
        self.store.lock().remove(&plural(&object), key_of(&object), &mut object);
    }

    fn list_or_watch(&self, resource: &str, wanted: Wanted, asked: &Parameters) -> Response {
        let is_hidden = self.shows_only.lock().is_some_and(|shown| !shown.contains(&resource));
        let resource = if is_hidden && wanted.key.is_none() { "" } else { resource };
        let mut store = self.store.lock();
        if !asked.watch {
            let limit = asked.limit.unwrap_or(usize::MAX);
            return store.list(resource, &wanted, &asked.r#continue, limit).into_response();
        }
        let changes = store.changes(resource).subscribe();
        let seen: u64 = asked.resource_version.parse().unwrap_or(0);
        let next = changes.borrow().partition_point(|(version, ..)| *version <= seen);
        let lines = stream::unfold((changes, next), |(mut changes, next)| async move {
            let change = changes.wait_for(|all| all.len() > next).await.ok()?[next].clone();
            Some((change, (changes, next + 1)))
        });
        let lines = lines.filter_map(move |(_, key, line)| {
            std::future::ready(wanted.has(&key).then_some(Ok::<_, Infallible>(line)))
        });
        let end = asked.timeout_seconds.map_or(Duration::MAX, Duration::from_secs);
        Body::from_stream(lines.take_until(tokio::time::sleep(end))).into_response()
    }

    fn write(
        &self,
        method: &Method,
        namespace: &str,
        resource: &str,
        rest: &[&str],
        body: &[u8],
    ) -> Result<String, StatusCode> {
        let arrived = Instant::now();
        if resource == "leases" && self.shows_only.lock().is_some() {
            return Err(StatusCode::FORBIDDEN);
        }
        *self.writes.lock().entry(resource.into()).or_default() += 1;
        let sent: Value = serde_json::from_slice(body).map_err(|_| StatusCode::BAD_REQUEST)?;
        let key = key(namespace, rest.first().unwrap_or(&text(&sent["metadata"]["name"])));
        let mut store = self.store.lock();
        let old = store.get(resource, &key).and_then(|old| serde_json::from_str::<Value>(old).ok());
        let expected = sent["metadata"].get("resourceVersion");
        let is_stale = |old: &Value| {
            expected.is_some_and(|version| *version != old["metadata"]["resourceVersion"])
        };
        let mut object = match old {
            Some(old) if method == Method::POST || is_stale(&old) => {
                return Err(StatusCode::CONFLICT);
            }
            Some(mut old) if method == Method::PATCH => {
                merge(&mut old, &sent);
                if let [_, "resize"] = rest {
                    note_manager(&mut old, (CONTROLLER, "resize"), &sent);
                }
                old
            }
            // Of patches, only a whole object that is applied creates one.
            None if sent.get("kind").is_none() => return Err(StatusCode::NOT_FOUND),
            _ => sent,
        };
        let answer = store.put(resource, key.clone(), &mut object);
        if let ("pods", [_, "resize"]) = (resource, rest) {
            let size = play_kubelet(&mut object).ok_or(StatusCode::BAD_REQUEST)?;
            store.put(resource, key, &mut object);
            let pod = text(&object["metadata"]["uid"]).into();
            self.resizes.send(Resize { pod, size, arrived }).ok();
        }
        Ok(answer)
    }
}

/// Shows the spec's sizes in the status, and returns the first.
fn play_kubelet(pod: &mut Value) -> Option<Size> {
    for index in 0..pod["spec"]["containers"].as_array()?.len() {
        pod["status"]["containerStatuses"][index]["resources"] =
            pod["spec"]["containers"][index]["resources"].clone();
    }
    Resources::deserialize(&pod["spec"]["containers"][0]["resources"]).ok().map(Size::from)
}
