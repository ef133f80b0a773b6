//! A recommendation as a ConfigMap, for tools that put sizes into Git.
//!
//! `tests/samples` holds each version of the schema. Within a version, keys are only added.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Resource, ResourceExt, core::ObjectMeta};

use crate::{
    WorkloadSizing,
    status::{Conditions, Recommendation},
    workload::fitted_name,
};

const SCHEMA: &str = "v1";
const SCHEMA_LABEL: &str = "headroom.dev/export-schema";

impl WorkloadSizing {
    pub fn export_name(&self) -> String {
        fitted_name(format!("headroom-{}", self.name_any()))
    }

    /// `None` while there is no recommendation to act on. It holds no time, so it changes only
    /// when a value does.
    pub fn export(&self) -> Option<ConfigMap> {
        let status = self.status.as_ref().filter(|it| !it.recommendations.is_empty())?;
        status.conditions.with_status(Conditions::READY, true)?;
        let about = [
            ("schema-version", SCHEMA),
            ("kind", &self.spec.workload_ref.kind),
            ("workload", &self.spec.workload_ref.name),
            ("policy", &self.spec.policy),
        ];
        let mut data = BTreeMap::from(about.map(|(key, value)| (key.into(), value.into())));
        for recommendation in &status.recommendations {
            data.extend(entries(&recommendation.container, &status.recommendations));
        }
        let metadata = ObjectMeta {
            name: Some(self.export_name()),
            namespace: self.namespace(),
            labels: Some([(SCHEMA_LABEL.into(), SCHEMA.into())].into()),
            owner_references: Some(vec![self.owner_ref(&())?]),
            ..ObjectMeta::default()
        };
        Some(ConfigMap { metadata, data: Some(data), ..ConfigMap::default() })
    }

    /// By name, so that it also holds for one that an earlier object of this name made.
    pub fn has_exported(&self, found: &ConfigMap) -> bool {
        let mut owners = found.owner_references().iter();
        owners.any(|it| it.kind == Self::kind(&()) && it.name == self.name_any())
    }
}

/// A DaemonSet has a size for each class of node but one template, which must fit the largest.
fn entries(container: &str, all: &[Recommendation]) -> impl Iterator<Item = (String, String)> {
    fn largest<A: Ord + ToString>(values: impl Iterator<Item = Option<A>>) -> Option<String> {
        values.flatten().max().map(|it| it.to_string())
    }
    let classes = || all.iter().filter(|it| it.container == container);
    let sizes = || classes().map(|it| it.recommended);
    let confidence = classes().map(|it| it.confidence_percent).min();
    let entries = [
        ("cpu-request", largest(sizes().map(|it| it.requests.cpu))),
        ("cpu-limit", largest(sizes().map(|it| it.limits.cpu))),
        ("memory-request", largest(sizes().map(|it| it.requests.memory))),
        ("memory-limit", largest(sizes().map(|it| it.limits.memory))),
        ("confidence-percent", confidence.map(|it| it.to_string())),
    ];
    entries.into_iter().filter_map(move |(key, value)| Some((format!("{container}.{key}"), value?)))
}
