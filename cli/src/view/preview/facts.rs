//! What the engine must be told about the cluster before it can preview a workload.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::Result;
use headroom_api::{
    WorkloadSizing,
    native::{self, Autoscaler, ObjectKey},
};
use headroom_model::{Namespace, NodeName};
use headroom_sizing::{
    engine::Input,
    facts::{ClusterFacts, NamespaceFacts, NodeFacts, PodFacts, WorkloadFacts, WorkloadId},
    settings::Settings,
};
use itertools::Itertools;
use k8s_openapi::api::{autoscaling::v2::HorizontalPodAutoscaler, core::v1::Node};
use kube::ResourceExt;

use crate::{
    cluster::{Cluster, Object},
    view::recommendations::of_containers,
};

pub(super) struct Facts {
    minor_version: u32,
    /// Each namespace's LimitRanges and quotas.
    rules: HashMap<Namespace, Vec<NamespaceFacts>>,
    workloads: BTreeMap<WorkloadId, WorkloadFacts>,
    /// Empty unless some workload has sizes for several classes of node.
    node_classes: BTreeMap<NodeName, Arc<str>>,
}

impl Facts {
    pub(super) async fn read(cluster: &Cluster, sizings: &[WorkloadSizing]) -> Result<Self> {
        let (version, ranges, quotas, hpas) = tokio::try_join!(
            async { Ok(cluster.request(cluster.client.apiserver_version()).await?) },
            list(cluster, native::limit_range),
            list(cluster, native::quota),
            list::<HorizontalPodAutoscaler, _>(cluster, native::horizontal),
        )?;
        let mut facts = Self {
            minor_version: native::minor(&version.git_version).unwrap_or_default(),
            rules: ranges.into_iter().chain(quotas).into_group_map(),
            workloads: BTreeMap::new(),
            node_classes: BTreeMap::new(),
        };
        for (id, hpa) in hpas.into_iter().filter_map(|(_, hpa)| hpa) {
            if let Autoscaler::Horizontal { scaling, .. } = hpa {
                facts.workloads.entry(id).or_default().scaling.extend(scaling);
            }
        }
        if sizings.iter().any(|sizing| only_class(sizing).is_none()) {
            let nodes = cluster
                .optional(cluster.list().await, "the sizes of DaemonSets' pods are not known")?;
            let class = |node| Some((Node::name_any(node).into(), native::node_class(node)?));
            facts.node_classes = nodes.iter().flatten().filter_map(class).collect();
        }
        Ok(facts)
    }

    /// Makes the inputs for one workload and its pods.
    pub(super) fn inputs(
        &self,
        id: &WorkloadId,
        sizing: &WorkloadSizing,
        settings: Arc<Settings>,
        pods: Vec<PodFacts>,
    ) -> Vec<Input> {
        let rules = native::tightest(self.rules.get(&id.namespace).into_iter().flatten());
        let cluster = ClusterFacts { minor_version: self.minor_version, ..<_>::default() };
        let mut inputs = vec![
            Input::Cluster(cluster),
            Input::Manage {
                id: id.clone(),
                facts: self.workloads.get(id).cloned().unwrap_or_default(),
                settings,
                stored: Some(Box::new(sizing.stored())),
            },
        ];
        for pod in pods {
            let class =
                only_class(sizing).unwrap_or_else(|| self.node_classes.get(&pod.node).cloned());
            inputs.push(Input::Node(pod.node.clone(), NodeFacts { class, ..NodeFacts::default() }));
            inputs.push(Input::Pod(Box::new(PodFacts { workload: Some(id.clone()), ..pod })));
        }
        // After the pods, for which a quota keeps room.
        inputs.push(Input::Namespace(id.namespace.clone(), rules));
        inputs
    }
}

/// The class of node that all of a workload's sizes are for, which is mostly no class. `None` if
/// they are for several.
#[expect(clippy::option_option, reason = "no class is a class too")]
fn only_class(sizing: &WorkloadSizing) -> Option<Option<Arc<str>>> {
    let mut classes = of_containers(sizing).map(|advice| advice.node_class.as_deref());
    let first = classes.next().flatten();
    classes.all(|class| class == first).then(|| first.map(Into::into))
}

/// Lists a kind, and reduces each object to its facts.
async fn list<K: Object, T>(cluster: &Cluster, read: fn(&K) -> T) -> Result<Vec<(Namespace, T)>> {
    let loss = format!("sizes take no account of {}", K::plural(&()));
    let objects = cluster.optional(cluster.list().await, &loss)?.unwrap_or_default();
    Ok(objects.iter().map(|object| (ObjectKey::of(object).namespace, read(object))).collect())
}
