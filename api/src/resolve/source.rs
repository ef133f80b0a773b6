//! Where history comes from besides the agents, and whether the cluster allows it.

use std::{collections::BTreeMap, time::Duration};

use super::{Layer, Origins};
use crate::spec::{MetricsSource, Prometheus, PrometheusAccess, SecretKey, Tls};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// The agents alone.
    #[default]
    Agents,
    Prometheus(Box<PrometheusSource>),
    /// With no name, the one that targets the workload.
    Vpa {
        name: Option<String>,
    },
    /// The policy still works, from the agents alone.
    Refused(SourceRefusal),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrometheusSource {
    pub location: Location,
    pub credential: Credential,
    pub headers: BTreeMap<String, String>,
    pub query_parameters: BTreeMap<String, String>,
    pub tls: Tls,
    pub rate_window: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// With no slash at the end.
    Address(String),
    /// A Service in one of these namespaces.
    Discover(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Credential {
    None,
    /// In the policy's namespace.
    Secret(SecretKey),
    /// The controller's own token, if it was given one.
    Controller,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SourceRefusal {
    #[error(
        "{0} is not an allowed Prometheus address; add it to prometheusAccess.allowed in the \
         ClusterSizingDefaults"
    )]
    AddressNotAllowed(String),
    #[error(
        "there is nowhere to look for Prometheus; set metricsSource.prometheus.address, or \
         prometheusAccess.discoveryNamespaces in the ClusterSizingDefaults"
    )]
    NowhereToDiscover,
    #[error(
        "metricsSource.vpa.namespace is {0}, but a VerticalPodAutoscaler only covers its own \
         namespace; remove the field"
    )]
    ForeignVpa(String),
}

const PROMETHEUS: &str = "metricsSource.prometheus";

/// Chooses between Prometheus and a VPA: the one in the higher layer counts.
pub(super) fn source(
    metrics: &MetricsSource,
    namespace: &str,
    access: &PrometheusAccess,
    origins: &Origins,
) -> Source {
    if let Some(vpa) = &metrics.vpa
        && origins.layer("metricsSource.vpa") < origins.layer(PROMETHEUS)
    {
        return match &vpa.namespace {
            Some(other) if other != namespace => {
                Source::Refused(SourceRefusal::ForeignVpa(other.clone()))
            }
            _ => Source::Vpa { name: vpa.name.clone() },
        };
    }
    match prometheus(metrics, access, origins) {
        None => Source::Agents,
        Some(Ok(source)) => Source::Prometheus(Box::new(source)),
        Some(Err(refusal)) => Source::Refused(refusal),
    }
}

/// The Prometheus to query, if the cluster allows it. It is `None` if no layer names one.
pub(super) fn prometheus(
    metrics: &MetricsSource,
    access: &PrometheusAccess,
    origins: &Origins,
) -> Option<Result<PrometheusSource, SourceRefusal>> {
    let written = metrics.prometheus.as_ref()?;
    let permitted = permit(written, origins.layer(PROMETHEUS), access);
    Some(permitted.map(|(location, fallback)| PrometheusSource {
        location,
        credential: written.bearer_token_secret.clone().map_or(fallback, Credential::Secret),
        headers: written.headers.clone(),
        query_parameters: written.query_parameters.clone(),
        tls: written.tls.clone(),
        rate_window: metrics.rate_window.0,
    }))
}

/// Checks the block against `prometheusAccess`. It returns where the queries go, and their
/// credential if the block names no Secret.
fn permit(
    written: &Prometheus,
    layer: Layer,
    access: &PrometheusAccess,
) -> Result<(Location, Credential), SourceRefusal> {
    let Some(address) = written.address.as_deref().map(|url| url.trim_end_matches('/')) else {
        return match &access.discovery_namespaces[..] {
            [] => Err(SourceRefusal::NowhereToDiscover),
            namespaces => Ok((Location::Discover(namespaces.to_vec()), Credential::None)),
        };
    };
    let trusted = layer == Layer::Cluster || {
        let entry =
            access.allowed.iter().find(|entry| entry.address.trim_end_matches('/') == address);
        let entry = entry.ok_or_else(|| SourceRefusal::AddressNotAllowed(address.into()))?;
        // The cluster vouched for an address, not for whichever server a tenant's TLS settings trust.
        entry.send_controller_token == Some(true)
            && written.tls.insecure_skip_verify != Some(true)
            && written.tls.ca.is_none()
    };
    let credential = if trusted { Credential::Controller } else { Credential::None };
    Ok((Location::Address(address.into()), credential))
}
