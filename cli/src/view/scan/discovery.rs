//! Finds the Prometheus that a scan reads.

use std::{collections::BTreeMap, str::FromStr};

use headroom_api::names;
use headroom_prometheus::Endpoint;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Service;
use kube::{ResourceExt, api::ListParams};

use crate::{
    cluster::Cluster,
    problem::{Problem, problem},
};

/// Where its installers put it, best first. Whoever can make a Service there is trusted with sizes.
const USUAL_NAMESPACES: [&str; 6] = [
    "monitoring",
    "prometheus",
    "kube-prometheus-stack",
    "observability",
    "cattle-monitoring-system",
    "kube-system",
];
const NAME_IT: &str = "name it with --prometheus, as NAMESPACE/SERVICE or a URL";

/// The value of `--prometheus`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    /// With no slash at the end.
    Url(String),
    Service {
        namespace: String,
        name: String,
        port: Option<u16>,
        path: String,
    },
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "write a URL with no user or query, such as https://prometheus.example, \
                             or NAMESPACE/SERVICE[:PORT][/PATH]";
        let text = text.trim_end_matches('/');
        if text.contains(['?', '#', '@'])
            || text.parse::<hyper::Uri>().is_err() && text.contains("://")
        {
            return Err(FORMS);
        } else if text.starts_with("http://") || text.starts_with("https://") {
            return Ok(Self::Url(text.into()));
        }
        let (namespace, rest) = text.split_once('/').ok_or(FORMS)?;
        let (service, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (name, port) =
            service.split_once(':').map_or((service, None), |(name, port)| (name, Some(port)));
        // They become part of a URL on the API server, which must not lead out of the proxy.
        let is_plain = |part: &str| {
            part != ".." && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
        };
        let is_label = |name: &str| names::is_valid(name) && !name.contains('.');
        if !(is_label(namespace) && is_label(name) && path.split('/').all(is_plain)) {
            return Err(FORMS);
        }
        let port = port.map(str::parse).transpose().map_err(|_| FORMS)?;
        Ok(Self::Service {
            namespace: namespace.into(),
            name: name.into(),
            port,
            path: path.into(),
        })
    }
}

pub(crate) async fn named(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
) -> Result<Endpoint, Problem> {
    let service = cluster.within(Some(namespace)).get::<Service>(name).await.map_err(|error| {
        let missing = problem!("there is no Service {namespace}/{name}", "check --prometheus");
        if error.is_not_found() { missing } else { error }
    })?;
    Endpoint::of(&service).ok_or_else(|| {
        problem!("the Service {namespace}/{name} has no pods' port", "give --prometheus a URL")
    })
}

/// Looks in the usual namespaces, and else takes the only Prometheus that there is.
pub(crate) async fn find(cluster: &Cluster) -> Result<Endpoint, Problem> {
    let (services, is_whole) = match services(&cluster.within(None)).await {
        Err(refusal) if refusal.is_forbidden() => (in_usual_namespaces(cluster).await?, false),
        listed => (listed?, true),
    };
    let by_namespace =
        services.iter().into_group_map_by(|service| service.namespace().unwrap_or_default());
    let mut found: BTreeMap<_, _> = by_namespace
        .into_iter()
        .filter_map(|(namespace, services)| Some((namespace, Endpoint::best(services)?)))
        .collect();
    if let Some(usual) = USUAL_NAMESPACES.iter().find_map(|&namespace| found.remove(namespace)) {
        return Ok(usual);
    }
    found.into_values().exactly_one().map_err(|several| {
        match several.map(|it| format!("{}/{}", it.namespace, it.name)).join(", ") {
            none if none.is_empty() && is_whole => {
                problem!("no Service in this cluster looks like Prometheus", "{NAME_IT}")
            }
            none if none.is_empty() => problem!(
                "no Prometheus is in the namespaces whose Services you may list",
                "{NAME_IT}"
            ),
            several => problem!(
                "several Services look like Prometheus: {several}",
                "choose one with --prometheus"
            ),
        }
    })
}

async fn in_usual_namespaces(cluster: &Cluster) -> Result<Vec<Service>, Problem> {
    let mut all = Vec::new();
    for namespace in USUAL_NAMESPACES.into_iter().chain(cluster.namespace.as_deref()) {
        match services(&cluster.within(Some(namespace))).await {
            Err(refusal) if refusal.is_forbidden() => {}
            listed => all.extend(listed?),
        }
    }
    Ok(all)
}

async fn services(cluster: &Cluster) -> Result<Vec<Service>, Problem> {
    let mut likely = Vec::new();
    let take = |service: Service| likely.extend(Endpoint::best([&service]).map(|_| service));
    cluster.visit::<Service, _>(ListParams::default(), take).await?;
    Ok(likely)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_url_or_a_service_and_cannot_lead_out_of_the_proxy() {
        let (namespace, name, path) = ("vm".into(), "select".into(), "/select/0/prometheus".into());
        let service = Address::Service { namespace, name, port: Some(8481), path };
        assert_eq!("vm/select:8481/select/0/prometheus/".parse(), Ok(service));
        assert_eq!("https://p.example/x/".parse(), Ok(Address::Url("https://p.example/x".into())));
        for wrong in [
            "prometheus",
            "localhost:9090",
            "a/b/../..",
            "a/b/%2e%2e",
            "a/b:x",
            "http://u:p@h",
            "ftp://h",
            "p.example/x",
        ] {
            assert!(wrong.parse::<Address>().is_err(), "{wrong}");
        }
    }
}
