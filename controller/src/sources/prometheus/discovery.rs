//! Finds Prometheus by the Services that its usual installers make.
//!
//! It looks only in their usual namespaces, since a tenant could make such a Service in its own.

use std::net::SocketAddr;

use headroom_api::SourceProblem;
use k8s_openapi::api::core::v1::Service;
use kube::{Api, Client, ResourceExt, api::ListParams};

use crate::{client::call::with_deadline, sources::NoData};

/// Best first. Helm puts its release's name before these. The last is the operator's own.
const NAMES: [&str; 4] =
    ["prometheus-k8s", "prometheus-server", "prometheus", "prometheus-operated"];
const PORT_NAMES: [&str; 3] = ["web", "http-web", "http"];

/// The address of the best Service in the first namespace that has one.
pub(in crate::sources) async fn find(
    client: &Client,
    namespaces: &[String],
) -> Result<String, NoData> {
    for namespace in namespaces {
        let services = Api::<Service>::namespaced(client.clone(), namespace);
        let list = with_deadline(services.list(&ListParams::default().match_any())).await;
        let list = list.map_err(|error| {
            NoData(
                SourceProblem::Unreachable,
                format!("cannot list Services in {namespace}: {error}"),
            )
        })?;
        if let Some(address) = best(&list.items) {
            return Ok(address);
        }
    }
    let message = format!(
        "no Prometheus Service was found in {}; set metricsSource.prometheus.address",
        namespaces.join(", ")
    );
    Err(NoData(SourceProblem::NotFound, message))
}

pub(in crate::sources) fn best(services: &[Service]) -> Option<String> {
    let candidates = services.iter().filter_map(|service| {
        let name = service.name_any();
        let fits = |known: &&str| {
            name.strip_suffix(known)
                .is_some_and(|release| release.is_empty() || release.ends_with('-'))
        };
        Some((NAMES.iter().position(fits)?, name.len(), address(service)?))
    });
    candidates.min().map(|(.., address)| address)
}

/// The Service's URL, by IP where there is one so that it needs no cluster DNS.
fn address(service: &Service) -> Option<String> {
    let spec = service.spec.as_ref()?;
    let ports = spec.ports.as_deref()?;
    let named = ports
        .iter()
        .find(|port| port.name.as_deref().is_some_and(|name| PORT_NAMES.contains(&name)));
    let port = u16::try_from(named.or(ports.first())?.port).ok()?;
    // An `ExternalName` Service, which could lead anywhere, has no cluster IP at all.
    Some(match spec.cluster_ip.as_deref()? {
        "None" => format!("http://{}.{}.svc:{port}", service.name_any(), service.namespace()?),
        ip => format!("http://{}", SocketAddr::new(ip.parse().ok()?, port)),
    })
}
