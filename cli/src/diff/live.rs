//! The workloads as they are in the cluster.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use headroom_api::{WorkloadSizing, spec::workload_kind, status::Resources};
use headroom_model::Ratio;
use headroom_sizing::facts::WorkloadKind;
use kube::{
    ResourceExt,
    api::{ApiResource, GroupVersionKind, ListParams},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    advice::{Advice, Edit},
    template,
};
use crate::{cluster::Cluster, exit};

pub(super) struct Workload {
    pub(super) advice: Advice,
    pub(super) edits: Vec<Edit>,
    object: Value,
}

/// `None` for another controller's kind, whose group only its pods know.
pub(super) fn resource(kind: &str) -> Option<ApiResource> {
    let group = match workload_kind(kind) {
        WorkloadKind::Other(_) => return None,
        WorkloadKind::ReplicationController => "",
        WorkloadKind::Job | WorkloadKind::CronJob => "batch",
        _ => "apps",
    };
    Some(ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)))
}

pub(super) async fn workloads(
    cluster: &Cluster,
    sizings: &[WorkloadSizing],
    threshold: Ratio,
) -> Result<Vec<Workload>> {
    let all: Vec<_> = sizings.iter().map(Advice::of).collect();
    let kinds: BTreeSet<_> = all.iter().map(|it| &it.workload.kind).collect();
    let mut objects = BTreeMap::new();
    for resource in kinds.into_iter().filter_map(|it| resource(it)) {
        for object in cluster.list(&cluster.dynamic(&resource), ListParams::default()).await? {
            let namespace = object.namespace().unwrap_or_default();
            objects.insert([namespace, resource.kind.clone(), object.name_any()], object.data);
        }
    }

    let mut workloads = Vec::new();
    for advice in all {
        let key = [&advice.namespace, &advice.workload.kind, &advice.workload.name];
        let object = match objects.remove(&key.map(Clone::clone)) {
            Some(object) => object,
            None if resource(&advice.workload.kind).is_none() => stand_in(&advice),
            None => {
                exit::note(format_args!("{} no longer exists", advice.path()));
                continue;
            }
        };
        let edits = advice.edits(&object, threshold)?;
        workloads.push(Workload { advice, edits, object });
    }
    Ok(workloads)
}

/// The sizes that a workload's pods were created with, as a template.
fn stand_in(advice: &Advice) -> Value {
    let containers = advice
        .sizes
        .iter()
        .map(|(name, size)| json!({"name": name, "resources": Resources::from(size.original)}));
    json!({"spec": {"template": {"spec": {"containers": containers.collect::<Vec<_>>()}}}})
}

impl Workload {
    pub(super) fn edited(&self) -> Value {
        let mut edited = self.object.clone();
        for edit in &self.edits {
            if let Some(container) = edited.pointer_mut(&edit.pointer) {
                edit.patch.merge_into(container);
            }
        }
        edited
    }

    /// The resources of the containers that change, as YAML.
    pub(super) fn before_and_after(&self) -> Result<[String; 2]> {
        Ok([self.excerpt(&self.object)?, self.excerpt(&self.edited())?])
    }

    fn excerpt(&self, object: &Value) -> Result<String> {
        #[derive(Serialize)]
        struct Shown<'a> {
            name: &'a str,
            resources: &'a Value,
        }
        let mut lists = BTreeMap::<_, Vec<_>>::new();
        for it in template::containers(&self.advice.workload.kind, object) {
            if self.edits.iter().any(|edit| edit.pointer == it.pointer) {
                let shown = Shown { name: it.name, resources: it.resources };
                lists.entry(it.list).or_default().push(shown);
            }
        }
        Ok(serde_saphyr::to_string(&lists)?)
    }
}
