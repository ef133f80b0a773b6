//! What the engine must be told about the cluster before it can preview a workload.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::Result;
use headroom_api::{
    WorkloadSizing,
    native::{self, Autoscaler, ObjectKey, Top, WorkloadObject},
};
use headroom_model::{Name, Namespace, NodeName};
use headroom_sizing::{
    engine::Input,
    facts::{ClusterFacts, NamespaceFacts, NodeFacts, PodFacts, TemplateContainer, WorkloadId},
    settings::Settings,
};
use itertools::Itertools;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
    autoscaling::v2::HorizontalPodAutoscaler,
    batch::v1::{CronJob, Job},
    core::v1::{Node, ReplicationController},
};
use kube::ResourceExt;

use crate::{
    cluster::{Cluster, Object},
    view::recommendations::of_containers,
};

pub(super) struct Facts {
    minor_version: u32,
    /// Each namespace's LimitRanges and quotas.
    rules: HashMap<Namespace, Vec<NamespaceFacts>>,
    workloads: BTreeMap<WorkloadId, Top>,
    hpas: HashMap<WorkloadId, Vec<Autoscaler>>,
    /// Empty unless some workload has sizes for several classes of node.
    node_classes: BTreeMap<NodeName, Name>,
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
            hpas: hpas.into_iter().filter_map(|(_, hpa)| hpa).into_group_map(),
            node_classes: BTreeMap::new(),
        };
        facts.add::<Deployment>(cluster, sizings).await?;
        facts.add::<StatefulSet>(cluster, sizings).await?;
        facts.add::<DaemonSet>(cluster, sizings).await?;
        facts.add::<ReplicaSet>(cluster, sizings).await?;
        facts.add::<ReplicationController>(cluster, sizings).await?;
        facts.add::<Job>(cluster, sizings).await?;
        facts.add::<CronJob>(cluster, sizings).await?;
        if sizings.iter().any(|sizing| only_class(sizing).is_none()) {
            let nodes = cluster
                .optional(cluster.list().await, "the sizes of DaemonSets' pods are not known")?;
            let class = |node| Some((Node::name_any(node).into(), native::node_class(node)?));
            facts.node_classes = nodes.iter().flatten().filter_map(class).collect();
        }
        Ok(facts)
    }

    /// Reads the workloads of a kind, if any is previewed.
    async fn add<K: Object + WorkloadObject>(
        &mut self,
        cluster: &Cluster,
        sizings: &[WorkloadSizing],
    ) -> Result<()> {
        if sizings.iter().any(|sizing| sizing.spec.workload_ref.kind == K::KIND.name()) {
            let read = |object: &K| (ObjectKey::of(object), native::workload(object));
            for (_, (key, workload)) in list(cluster, read).await? {
                self.workloads
                    .extend(workload.top().map(|top| (key.workload(K::KIND), top.clone())));
            }
        }
        Ok(())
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
        let stored = Box::new(sizing.stored());
        let Top { mut facts, operator, .. } = self.workloads.get(id).cloned().unwrap_or_default();
        if facts.template.is_empty() {
            // The template of a kind that was not read is as the controller last saw it.
            let seen = stored.record.template.iter().map(|(name, (image, size))| {
                let mut all = pods.iter().flat_map(|pod| &pod.containers);
                let role = all.find(|it| it.name == *name).map(|it| it.role).unwrap_or_default();
                let (image, size, claims) = (image.clone(), *size, <_>::default());
                (name.clone(), TemplateContainer { role, image, size, claims })
            });
            facts.template = seen.collect();
        }
        let hpas = [id].into_iter().chain(&operator).filter_map(|target| self.hpas.get(target));
        hpas.flatten().for_each(|hpa| hpa.add_scaling_to(&mut facts));
        let manage = Input::Manage { id: id.clone(), facts, settings, stored: Some(stored) };
        let mut inputs = vec![Input::Cluster(cluster), manage];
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
fn only_class(sizing: &WorkloadSizing) -> Option<Option<Name>> {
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
