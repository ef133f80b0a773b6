//! The pages, and the stream that tells one when to fetch itself again. Each answers only to GET.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{Path, Query, State},
    http::{StatusCode, header},
    response::{Html, IntoResponse, Redirect, Response, Sse, sse::Event},
    routing::get,
};
use futures::{Stream, stream};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{sources::Sources, state::Topic};
use crate::{
    cluster::Key,
    render::html::dashboard::{self as pages, Frame, Page},
    view::{Loaded, overview, workload},
};

/// A page is fetched at least this often, since it tells how long ago things happened.
const REFRESH_EVERY: Duration = Duration::from_secs(30);
const RECONNECT_AFTER: Duration = Duration::from_secs(1);

type Shared = State<Arc<Sources>>;

/// Every page is in one folder, so that links need not know the token.
pub(super) fn all() -> Router<Arc<Sources>> {
    let folder = async |Path(token): Path<String>| Redirect::temporary(&format!("/{token}/"));
    Router::new()
        .route("/{token}", get(folder))
        .route("/{token}/", get(overview))
        .route("/{token}/workload", get(workload))
        .route("/{token}/what-if", get(what_if))
        .route("/{token}/nodes", get(nodes))
        .route("/{token}/events", get(events))
        .route("/{token}/changes", get(changes))
        .route("/{token}/{asset}", get(asset))
}

#[derive(Serialize, Deserialize)]
struct Changes {
    #[serde(flatten)]
    topic: Topic,
    /// The stamp of the page as it was served.
    seen: String,
}

/// The stamp is taken before the page is made, so that a change in between is not missed.
async fn page(sources: &Sources, topic: Topic, make: impl Future<Output = Page>) -> Html<String> {
    let seen = sources.state.borrow().stamp(&topic);
    let changes = pages::link("changes", &Changes { topic, seen });
    let (page, cluster) = (make.await, &sources.cluster);
    let is_connected = sources.state.borrow().is_connected();
    let frame = Frame {
        context: &cluster.context,
        namespace: cluster.namespace.as_deref(),
        changes,
        is_connected,
    };
    Html(frame.around(&page).into_string())
}

fn now() -> headroom_model::Timestamp {
    jiff::Timestamp::now().into()
}

async fn overview(State(sources): Shared, Query(query): Query<overview::Query>) -> Html<String> {
    let make = async {
        let state = sources.state.borrow();
        let policies = state.policies.value.as_ref();
        let mut view =
            state.workloads.map(|all| overview::Overview::new(all, policies, &query, now()));
        if view.value.is_some() {
            sources.nodes_wanted.notify_one();
        }
        let refusal = state.policies.trouble.iter().filter(|problem| problem.is_forbidden());
        view.warnings.extend(refusal.map(|problem| format!("policies are left out: {problem}")));
        pages::overview::page(&view, &state.nodes, &query, now())
    };
    page(&sources, Topic::Overview, make).await
}

async fn workload(State(sources): Shared, Query(key): Query<Key>) -> Html<String> {
    let make = async {
        let read = async |cluster| workload::read(&cluster, &key, now()).await;
        pages::workload::page(&key, &Loaded::read(&sources.cluster, read).await, now())
    };
    page(&sources, Topic::Workload(key.clone()), make).await
}

#[derive(Deserialize)]
struct Tried {
    #[serde(flatten)]
    key: Key,
    #[serde(flatten)]
    values: BTreeMap<String, String>,
}

async fn what_if(
    State(sources): Shared,
    Query(Tried { key, values }): Query<Tried>,
) -> Html<String> {
    let make = async {
        let subject = sources.subject(&key).await;
        pages::what_if::page(
            &key,
            &subject.map(|it| (&it.sizing.spec.workload_ref, it.what_if(&values))),
        )
    };
    page(&sources, Topic::Workload(key.clone()), make).await
}

async fn nodes(State(sources): Shared) -> Html<String> {
    sources.nodes_wanted.notify_one();
    page(&sources, Topic::Nodes, async { pages::nodes::page(&sources.state.borrow().nodes) }).await
}

async fn events(
    State(sources): Shared,
    Query(filter): Query<pages::events::Filter>,
) -> Html<String> {
    sources.events_wanted.set(()).ok();
    let make = async { pages::events::page(&sources.state.borrow().events, &filter) };
    page(&sources, Topic::Events, make).await
}

async fn changes(
    State(sources): Shared,
    Query(changes): Query<Changes>,
) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let opening = stream::iter([Ok(Event::default().retry(RECONNECT_AFTER))]);
    let later =
        stream::unfold((sources.state.subscribe(), changes), async |(mut state, mut changes)| {
            let news = state.wait_for(|state| state.stamp(&changes.topic) != changes.seen);
            drop(timeout(REFRESH_EVERY, news).await);
            changes.seen = state.borrow().stamp(&changes.topic);
            Some((Ok(Event::default().data(&changes.seen)), (state, changes)))
        });
    Sse::new(futures::StreamExt::chain(opening, later))
}

async fn asset(Path((_, name)): Path<(String, String)>) -> Response {
    match pages::ASSETS.iter().find(|(known, ..)| *known == name) {
        Some(&(_, kind, text)) => ([(header::CONTENT_TYPE, kind)], text).into_response(),
        None => (StatusCode::NOT_FOUND, "The dashboard has no such page.\n").into_response(),
    }
}
