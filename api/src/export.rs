//! A recommendation as a ConfigMap, for tools that put sizes into Git.
//!
//! `tests/samples` holds each version of the schema. Within a version, keys are only added.

use std::collections::BTreeMap;

use headroom_model::Size;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Resource, ResourceExt, core::ObjectMeta};

use crate::{WorkloadSizing, status::Recommendation, workload::truncated_name};

const SCHEMA: &str = "v1";
const SCHEMA_LABEL: &str = "headroom.dev/export-schema";

/// One container of a pod template.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TemplateSize {
    pub original: Size,
    /// As far as Auto would take it, with CPU for the busy hours.
    pub recommended: Size,
}

impl TemplateSize {
    /// Replicas may have several sizes but one template, which must fit the largest.
    pub fn of(recommendations: &[Recommendation]) -> BTreeMap<String, Self> {
        let mut sizes = BTreeMap::<_, Self>::new();
        for advice in recommendations {
            let Some(template) = advice.template() else { continue };
            let Self { original, recommended } = sizes.entry(advice.container.clone()).or_default();
            *original = original.union(advice.original.into());
            *recommended = recommended.union(template.into());
        }
        sizes
    }
}

impl WorkloadSizing {
    /// The size for each container of the template, or none while there is no recommendation to act on.
    pub fn template_sizes(&self) -> BTreeMap<String, TemplateSize> {
        let ready = self.status.as_ref().filter(|status| status.conditions.is_ready());
        ready.map(|status| TemplateSize::of(&status.recommendations)).unwrap_or_default()
    }

    pub fn export_name(&self) -> String {
        truncated_name(format!("headroom-{}", self.name_any()))
    }

    /// The ConfigMap, or `None` while there is no recommendation to act on. It holds no time, so it
    /// changes only when a value does.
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

    /// Whether it owns this ConfigMap. It compares names, so that one made by an earlier object of
    /// this name counts too.
    pub fn has_exported(&self, found: &ConfigMap) -> bool {
        let mut owners = found.owner_references().iter();
        owners.any(|owner| owner.kind == Self::kind(&()) && owner.name == self.name_any())
    }
}

fn entries(
    container: &str,
    Size { cpu, memory }: Size,
    all: &[Recommendation],
) -> impl Iterator<Item = (String, String)> {
    let classes = all.iter().filter(|advice| advice.container == container);
    let confidence = classes.map(|advice| advice.confidence_percent).min();
    let entries = [
        ("cpu-request", cpu.request.map(|amount| amount.to_string())),
        ("cpu-limit", cpu.limit.map(|amount| amount.to_string())),
        ("memory-request", memory.request.map(|amount| amount.to_string())),
        ("memory-limit", memory.limit.map(|amount| amount.to_string())),
        ("confidence-percent", confidence.map(|percent| percent.to_string())),
    ];
    entries.into_iter().filter_map(move |(key, value)| Some((format!("{container}.{key}"), value?)))
}
