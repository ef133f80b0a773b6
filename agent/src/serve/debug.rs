//! Serves containers and events to a person with `kubectl port-forward`. It needs no controller.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{Arc, mpsc::Sender},
    time::Duration,
};

use axum::{
    Json, Router,
    body::Body,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::{broadcast, oneshot},
    time::timeout,
};
use tokio_stream::{
    StreamExt,
    wrappers::{BroadcastStream, errors::BroadcastStreamRecvError::Lagged},
};

use crate::{
    Command, Finding, Root,
    cgroup::remedy,
    feed::{FeedStatus, Outbox},
    view,
};

const RECENT: usize = 256;

const INDEX: &str = "\
/containers     live numbers and enforced limits
/events         the most recent events
/events/stream  events as they happen, one JSON object a line
/feed           the connection to the controller
/kernel         the cgroup root, and what this kernel lacks
";

#[derive(Debug)]
pub(crate) struct DebugState {
    root: Root,
    outbox: Outbox,
    sampler: Sender<Command>,
    recent: Mutex<VecDeque<Finding>>,
    live: broadcast::Sender<Finding>,
}

impl DebugState {
    pub(crate) fn new(root: Root, outbox: Outbox, sampler: Sender<Command>) -> Self {
        Self {
            root,
            outbox,
            sampler,
            recent: Mutex::default(),
            live: broadcast::Sender::new(RECENT),
        }
    }

    pub(crate) fn record(&self, finding: Finding) {
        let mut recent = self.recent.lock();
        if recent.len() == RECENT {
            recent.pop_front();
        }
        recent.push_back(finding.clone());
        // This fails when nobody is listening.
        self.live.send(finding).ok();
    }
}

type Shared = State<Arc<DebugState>>;

pub(crate) fn routes(debug_state: Arc<DebugState>) -> Router {
    Router::new()
        .route("/", get(INDEX))
        .route("/containers", get(containers))
        .route("/events", get(events))
        .route("/events/stream", get(stream))
        .route("/feed", get(feed))
        .route("/kernel", get(kernel))
        .fallback((StatusCode::NOT_FOUND, INDEX))
        .with_state(debug_state)
}

async fn containers(State(debug_state): Shared) -> Result<Json<Value>, impl IntoResponse> {
    let (reply, answer) = oneshot::channel();
    // If the sampler is gone, so is `reply`, and the wait below fails.
    debug_state.sampler.send(Command::Describe(reply)).ok();
    match timeout(Duration::from_secs(10), answer).await {
        Ok(Ok(all)) => Ok(Json(all.iter().map(view::container_json).collect())),
        _ => Err((StatusCode::SERVICE_UNAVAILABLE, "the sampler does not answer\n")),
    }
}

async fn events(State(debug_state): Shared) -> Json<Value> {
    let recent = debug_state.recent.lock().clone();
    Json(recent.iter().map(view::finding_json).collect())
}

async fn stream(State(debug_state): Shared) -> impl IntoResponse {
    let lines = BroadcastStream::new(debug_state.live.subscribe()).map(|next| {
        let line = match next {
            Ok(finding) => view::finding_json(&finding),
            Err(Lagged(count)) => json!({"kind": "missed", "count": count}),
        };
        Ok::<_, Infallible>(format!("{line}\n"))
    });
    ([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines))
}

async fn feed(State(debug_state): Shared) -> Json<FeedStatus> {
    Json(debug_state.outbox.status())
}

async fn kernel(State(debug_state): Shared) -> Json<Value> {
    let root = &debug_state.root;
    let lacks = root
        .lacks()
        .iter()
        .map(|&lack| json!({"feature": lack.to_string(), "effect": remedy(lack)}));
    Json(json!({
        "cgroup_root": root.path().to_string_lossy(),
        "plain_folder": !root.is_kernel(),
        "lacks": lacks.collect::<Value>(),
    }))
}
