//! The workloads as they are in the cluster.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use headroom_api::{TemplateSize, status::Resources};
use headroom_model::Ratio;
use itertools::Itertools;
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    advice::{Advice, Edit},
    template,
};
use crate::cluster::{Cluster, workload_resource};

pub(crate) struct Workload {
    pub(crate) advice: Advice,
    pub(crate) edits: Vec<Edit>,
    object: Value,
}

pub(crate) async fn workloads(
    cluster: &Cluster,
    all: Vec<Advice>,
    threshold: Ratio,
) -> Result<Vec<Workload>> {
    let kinds: BTreeSet<_> = all.iter().map(|advice| &advice.workload.kind).collect();
    let mut objects = BTreeMap::new();
    for resource in kinds.into_iter().filter_map(|kind| workload_resource(kind)) {
        for object in cluster.list_dynamic(&resource).await? {
            let namespace = object.namespace().unwrap_or_default();
            objects.insert([namespace, resource.kind.clone(), object.name_any()], object.data);
        }
    }

    let mut workloads = Vec::new();
    for advice in all {
        advice.announce(&cluster.reporter);
        let key = [&advice.namespace, &advice.workload.kind, &advice.workload.name];
        let object = match objects.remove(&key.map(Clone::clone)) {
            Some(object) => object,
            None if workload_resource(&advice.workload.kind).is_none() => stand_in(&advice),
            None => {
                cluster.reporter.note(format!("{} no longer exists", advice.path()));
                continue;
            }
        };
        let edits = advice.edits(&object, threshold)?;
        workloads.push(Workload { advice, edits, object });
    }
    Ok(workloads)
}

/// Makes a template of the sizes that a workload's pods were created with.
fn stand_in(advice: &Advice) -> Value {
    let container = |(name, size): (_, &TemplateSize)| json!({"name": name, "resources": Resources::from(size.original)});
    json!({"spec": {"template": {"spec": {"containers": advice.sizes.iter().map(container).collect_vec()}}}})
}

impl Workload {
    pub(crate) fn edited(&self) -> Value {
        let mut edited = self.object.clone();
        for edit in &self.edits {
            if let Some(container) = edited.pointer_mut(&edit.pointer) {
                edit.patch.merge_into(container);
            }
        }
        edited
    }

    /// The resources of the containers that change, as YAML.
    pub(crate) fn before_and_after(&self) -> Result<[String; 2]> {
        Ok([self.excerpt(&self.object)?, self.excerpt(&self.edited())?])
    }

    fn excerpt(&self, object: &Value) -> Result<String> {
        #[derive(Serialize)]
        struct Shown<'a> {
            name: &'a str,
            resources: &'a Value,
        }
        let mut lists = BTreeMap::<_, Vec<_>>::new();
        for container in template::containers(&self.advice.workload.kind, object) {
            if self.edits.iter().any(|edit| edit.pointer == container.pointer) {
                let shown = Shown { name: container.name, resources: container.resources };
                lists.entry(container.list).or_default().push(shown);
            }
        }
        Ok(serde_saphyr::to_string(&lists)?)
    }
}
