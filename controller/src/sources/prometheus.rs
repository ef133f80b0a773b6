//! Connects to a policy's Prometheus, and imports a workload's usage from it.

use std::time::Duration;

use headroom_api::{Location, PrometheusSource, SourceProblem};
use headroom_model::Timestamp;
use headroom_prometheus::{Endpoint, History, Range, Route, Server, Wording};
use headroom_sizing::{facts::WorkloadId, record::Slot};
use k8s_openapi::api::core::v1::Service;
use kube::{Api, Client, api::ListParams};

use super::{Access, Found, NoData, Subscription, token};
use crate::client::call::with_deadline;

const WORDING: Wording = Wording {
    address: "metricsSource.prometheus.address",
    matchers: "metricsSource.prometheus.labelMatchers",
    headers: "metricsSource.prometheus.headers",
    ca: "metricsSource.prometheus.tls.ca",
    window: "historyWindow",
    role_arn: "sigv4.roleArn",
    too_large: "lengthen queryStep",
    no_aws_identity: "the controller has no AWS credentials; give its ServiceAccount a role, with \
                      EKS Pod Identity or IRSA",
};

/// Reads the usage of the `span` before `now`.
pub(super) async fn import(
    access: &Access,
    Subscription { id, history, containers, .. }: &Subscription,
    source: &PrometheusSource,
    span: Duration,
    now: Timestamp,
) -> Result<Found, NoData> {
    let history = History::of(id, containers, source, Range::before(now, span, history.step))?;
    let server = connect(access, source, id).await?;
    let imported = history.usage(&server).await?;
    let lack = ", which has no container_memory_rss, so that history raises no memory";
    let lack = if imported.has_rss { "" } else { lack };
    let message = format!("usage was imported from {}{lack}", server.address());
    let profiles = imported.profiles.into_iter().map(|(name, profile)| (Slot::all(name), profile));
    Ok(Found { message, profiles: profiles.collect(), ..Found::default() })
}

pub(super) async fn connect(
    access: &Access,
    source: &PrometheusSource,
    id: &WorkloadId,
) -> Result<Server, NoData> {
    let address = match &source.location {
        Location::Address(address) => address.clone(),
        Location::Discover(namespaces) => discover(&access.client, namespaces).await?,
    };
    let token = token::read(access, &source.credential, &id.namespace).await?;
    Server::new(Route::Direct(address), source, token.as_deref(), &access.aws, &WORDING)
}

/// Returns the address of the best Service in the first namespace that has one. It looks in no
/// others, since a tenant could make such a Service in its own.
pub(super) async fn discover(client: &Client, namespaces: &[String]) -> Result<String, NoData> {
    for namespace in namespaces {
        let services = Api::<Service>::namespaced(client.clone(), namespace);
        let list = with_deadline(services.list(&ListParams::default().match_any())).await;
        let list = list.map_err(|error| {
            let message = format!("cannot list Services in {namespace}: {error}");
            NoData(SourceProblem::Unreachable, message)
        })?;
        if let Some(endpoint) = Endpoint::best(&list) {
            return Ok(endpoint.url());
        }
    }
    let (places, field) = (namespaces.join(", "), WORDING.address);
    let message = format!("no Prometheus Service was found in {places}; set {field}");
    Err(NoData(SourceProblem::NotFound, message))
}
