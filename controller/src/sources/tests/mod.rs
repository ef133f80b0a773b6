//! Every address here is a server that the test itself started on loopback.

mod cluster;
mod faults;
mod guardrails;
mod real_prometheus;
mod shared_store;

use std::path::PathBuf;

use headroom_api::{Defaults, Resolved, SourceProblem, SourceState, resolve};
use headroom_model::Timestamp;
use headroom_sizing::facts::{TemplateContainer, WorkloadFacts, WorkloadId, WorkloadKind};
use headroom_testkit::wait::soon;
use kube::{Client, Config};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{News, Sources, Update};
use crate::client::clock::{Clock, wall_time};
pub(crate) use cluster::create_vpa;
pub(crate) use faults::matrix;
pub(crate) use real_prometheus::Prometheus;

fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn workload(kind: WorkloadKind, name: &str) -> WorkloadId {
    WorkloadId { namespace: "shop".into(), kind, name: name.into() }
}

fn api() -> WorkloadId {
    workload(WorkloadKind::Deployment, "api")
}

/// With the source set by the cluster's defaults, which may name any address.
fn with_source(metrics_source: &Value) -> Resolved {
    let policy = json!({"metadata": {}, "spec": {"targetRef": {"kind": "Job", "name": "any"}}});
    let cluster = typed(json!({"metadata": {}, "spec": {"metricsSource": metrics_source}}));
    resolve(&typed(policy), Defaults::choose([], [&cluster])).unwrap()
}

fn facts() -> WorkloadFacts {
    let template = [("app".into(), TemplateContainer::default())].into();
    WorkloadFacts { template, ..WorkloadFacts::default() }
}

/// For tests that make no call to Kubernetes. The client leads to the test's own server.
fn without_cluster(own_server: &str, token_file: Option<PathBuf>) -> Sources {
    at_time(wall_time(), own_server, token_file)
}

fn at_time(now: Timestamp, own_server: &str, token_file: Option<PathBuf>) -> Sources {
    let mut config = Config::new(own_server.parse().unwrap());
    config.root_cert = Some(Vec::new());
    Sources::new(Client::try_from(config).unwrap(), Clock::start(now), token_file)
}

async fn next(sources: &mut Sources) -> Update {
    match soon(sources.next()).await {
        Some(News::Read(update)) => update,
        other => panic!("{other:?}"),
    }
}

async fn first_read(sources: &mut Sources, id: &WorkloadId, metrics_source: &Value) -> Update {
    sources.forget(id);
    sources.follow(id, &with_source(metrics_source), &facts());
    next(sources).await
}

#[track_caller]
fn assert_no_data(update: &Update, expected: SourceProblem, words: &str) {
    let fits = matches!(
        &update.state,
        SourceState::NoData(problem, message) if *problem == expected && message.contains(words)
    );
    assert!(fits && update.profiles.is_empty(), "wanted {expected:?}, {words}: {:?}", update.state);
}
