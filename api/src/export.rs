//! A recommendation as a ConfigMap, for tools that put sizes into Git.
//!
//! `tests/samples` holds each version of the schema. Within a version, keys are only added.

use std::collections::BTreeMap;

use headroom_model::Size;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Resource, ResourceExt, core::ObjectMeta};

use crate::{
    WorkloadSizing,
    status::{Conditions, Recommendation},
    workload::fitted_name,
};

const SCHEMA: &str = "v1";
const SCHEMA_LABEL: &str = "headroom.dev/export-schema";

/// One container of a pod template.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TemplateSize {
    pub original: Size,
    /// As far as Auto would take it.
    pub recommended: Size,
}

impl WorkloadSizing {
    /// By container, and empty while there is no recommendation to act on. A DaemonSet has a size
    /// for each class of node but one template, which must fit the largest.
    pub fn template_sizes(&self) -> BTreeMap<String, TemplateSize> {
        let ready = self.status.iter();
        let ready = ready.filter(|it| it.conditions.with_status(Conditions::READY, true).is_some());
        let mut sizes = BTreeMap::<_, TemplateSize>::new();
        for it in ready.flat_map(|it| &it.recommendations) {
            let Some(template) = it.template() else { continue };
            let TemplateSize { original, recommended } =
                sizes.entry(it.container.clone()).or_default();
            *original = original.union(it.original.into());
            *recommended = recommended.union(template.into());
        }
        sizes
    }

    pub fn export_name(&self) -> String {
        fitted_name(format!("headroom-{}", self.name_any()))
    }

    /// `None` while there is no recommendation to act on. It holds no time, so it changes only
    /// when a value does.
    pub fn export(&self) -> Option<ConfigMap> {
        let sizes = self.template_sizes();
        let status = self.status.as_ref().filter(|_| !sizes.is_empty())?;
        let about = [
            ("schema-version", SCHEMA),
            ("kind", &self.spec.workload_ref.kind),
            ("workload", &self.spec.workload_ref.name),
            ("policy", &self.spec.policy),
        ];
        let mut data = BTreeMap::from(about.map(|(key, value)| (key.into(), value.into())));
        for (container, size) in &sizes {
            data.extend(entries(container, size.recommended, &status.recommendations));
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

fn entries(
    container: &str,
    Size { cpu, memory }: Size,
    all: &[Recommendation],
) -> impl Iterator<Item = (String, String)> {
    let classes = all.iter().filter(|it| it.container == container);
    let confidence = classes.map(|it| it.confidence_percent).min();
    let entries = [
        ("cpu-request", cpu.request.map(|it| it.to_string())),
        ("cpu-limit", cpu.limit.map(|it| it.to_string())),
        ("memory-request", memory.request.map(|it| it.to_string())),
        ("memory-limit", memory.limit.map(|it| it.to_string())),
        ("confidence-percent", confidence.map(|it| it.to_string())),
    ];
    entries.into_iter().filter_map(move |(key, value)| Some((format!("{container}.{key}"), value?)))
}
