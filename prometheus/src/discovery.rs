//! Recognises Prometheus by the Services that its usual installers make.

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;

/// Best first. Helm puts its release's name before these. The last is the operator's own.
const NAMES: [&str; 4] =
    ["prometheus-k8s", "prometheus-server", "prometheus", "prometheus-operated"];
const PORT_NAMES: [&str; 3] = ["web", "http-web", "http"];

/// A port of a Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub namespace: String,
    pub name: String,
    pub port: u16,
    /// A headless Service has none.
    ip: Option<IpAddr>,
}

impl Endpoint {
    /// Returns the port that Prometheus would have, whatever the Service's name.
    pub fn of(service: &Service) -> Option<Self> {
        let spec = service.spec.as_ref()?;
        let ports = spec.ports.as_deref()?;
        let named = ports
            .iter()
            .find(|port| port.name.as_deref().is_some_and(|name| PORT_NAMES.contains(&name)));
        Some(Self {
            namespace: service.namespace()?,
            name: service.name_any(),
            port: u16::try_from(named.or(ports.first())?.port).ok()?,
            // An `ExternalName` Service, which could lead anywhere, has no cluster IP at all.
            ip: spec.cluster_ip.as_deref()?.parse().ok(),
        })
    }

    /// Picks the Service whose name is most like a Prometheus's, if any is.
    pub fn best<'a>(services: impl IntoIterator<Item = &'a Service>) -> Option<Self> {
        let candidates = services.into_iter().filter_map(Self::of).filter_map(|endpoint| {
            let fits = |known: &&str| {
                let release = endpoint.name.strip_suffix(known);
                release.is_some_and(|release| release.is_empty() || release.ends_with('-'))
            };
            Some((NAMES.iter().position(fits)?, endpoint))
        });
        let best = candidates.min_by_key(|(rank, it)| (*rank, it.name.len(), it.name.clone()));
        best.map(|(_, endpoint)| endpoint)
    }

    /// Its URL inside the cluster, by IP where there is one so that it needs no cluster DNS.
    pub fn url(&self) -> String {
        let by_ip = |ip| format!("http://{}", SocketAddr::new(ip, self.port));
        self.ip.map_or_else(|| self.url_by_name(), by_ip)
    }

    pub fn url_by_name(&self) -> String {
        format!("http://{}.{}.svc:{}", self.name, self.namespace, self.port)
    }
}
