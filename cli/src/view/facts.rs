//! What the engine must be told about the cluster before it can answer for a workload.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use anyhow::Result;
use headroom_api::{
    WorkloadSizing,
    native::{self, Autoscaler, ObjectKey, Top, WorkloadObject},
};
use headroom_model::{Name, Namespace, NodeName, Timestamp};
use headroom_sizing::{
    engine::{Engine, Input},
    facts::{
        ClusterFacts, NamespaceFacts, NodeFacts, PodFacts, TemplateContainer, WorkloadId,
        WorkloadKind,
    },
    settings::Settings,
};
use itertools::Itertools;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
    autoscaling::v2::HorizontalPodAutoscaler,
    batch::v1::{CronJob, Job},
    core::v1::{Node, ReplicationController},
};
use kube::{ResourceExt, api::ListParams};

use crate::{
    cluster::{Cluster, Object},
    view::recommendations::of_containers,
};

pub(super) struct Facts {
    minor_version: u32,
    /// Each namespace's LimitRanges and quotas.
    rules: HashMap<Namespace, Vec<NamespaceFacts>>,
    pub(super) workloads: BTreeMap<WorkloadId, Top>,
    hpas: HashMap<WorkloadId, Vec<Autoscaler>>,
    /// Empty unless some workload has sizes for several classes of node.
    node_classes: BTreeMap<NodeName, Name>,
}

/// What to read.
#[derive(Default)]
pub(super) struct Wanted {
    pub(super) kinds: BTreeSet<WorkloadKind>,
    /// Only the workloads with these labels.
    pub(super) selector: Option<String>,
    pub(super) node_classes: bool,
    /// Whether a list that is refused is an error, and not a warning.
    pub(super) is_strict: bool,
}

impl Wanted {
    pub(super) fn for_sizings(sizings: &[WorkloadSizing]) -> Self {
        Self {
            kinds: sizings.iter().filter_map(|sizing| Some(sizing.workload()?.kind)).collect(),
            node_classes: sizings.iter().any(|sizing| only_class(sizing).is_none()),
            ..Self::default()
        }
    }

    /// Lists a kind, and reduces each object to its facts.
    async fn list<K: Object, T>(
        &self,
        cluster: &Cluster,
        selectors: ListParams,
        read: fn(&K) -> T,
    ) -> Result<Vec<(Namespace, T)>> {
        let objects = match cluster.list_matching(selectors).await {
            listed if self.is_strict => listed?,
            listed => {
                let loss = format!("sizes take no account of {}", K::plural(&()));
                cluster.optional(listed, &loss)?.unwrap_or_default()
            }
        };
        Ok(objects.iter().map(|object| (ObjectKey::of(object).namespace, read(object))).collect())
    }
}

impl Facts {
    pub(super) async fn read(cluster: &Cluster, wanted: &Wanted) -> Result<Self> {
        let all = ListParams::default;
        let (version, ranges, quotas, hpas) = tokio::try_join!(
            async { Ok(cluster.request(cluster.client.apiserver_version()).await?) },
            wanted.list(cluster, all(), native::limit_range),
            wanted.list(cluster, all(), native::quota),
            wanted.list::<HorizontalPodAutoscaler, _>(cluster, all(), native::horizontal),
        )?;
        let mut facts = Self {
            minor_version: native::minor(&version.git_version).unwrap_or_default(),
            rules: ranges.into_iter().chain(quotas).into_group_map(),
            workloads: BTreeMap::new(),
            hpas: hpas.into_iter().filter_map(|(_, hpa)| hpa).into_group_map(),
            node_classes: BTreeMap::new(),
        };
        facts.add::<Deployment>(cluster, wanted).await?;
        facts.add::<StatefulSet>(cluster, wanted).await?;
        facts.add::<DaemonSet>(cluster, wanted).await?;
        facts.add::<ReplicaSet>(cluster, wanted).await?;
        facts.add::<ReplicationController>(cluster, wanted).await?;
        facts.add::<Job>(cluster, wanted).await?;
        facts.add::<CronJob>(cluster, wanted).await?;
        if wanted.node_classes {
            let nodes = cluster
                .optional(cluster.list().await, "the sizes of DaemonSets' pods are not known")?;
            let class = |node| Some((Node::name_any(node).into(), native::node_class(node)?));
            facts.node_classes = nodes.iter().flatten().filter_map(class).collect();
        }
        Ok(facts)
    }

    async fn add<K: Object + WorkloadObject>(
        &mut self,
        cluster: &Cluster,
        wanted: &Wanted,
    ) -> Result<()> {
        if wanted.kinds.contains(&K::KIND) {
            let read = |object: &K| (ObjectKey::of(object), native::workload(object));
            let chosen = ListParams { label_selector: wanted.selector.clone(), ..<_>::default() };
            for (_, (key, workload)) in wanted.list(cluster, chosen, read).await? {
                self.workloads
                    .extend(workload.top().map(|top| (key.workload(K::KIND), top.clone())));
            }
        }
        Ok(())
    }

    /// Makes an engine that knows one workload and its pods.
    pub(super) fn engine(
        &self,
        id: &WorkloadId,
        sizing: &WorkloadSizing,
        settings: Arc<Settings>,
        pods: Vec<PodFacts>,
        now: Timestamp,
    ) -> Engine {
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
        let mut engine = Engine::default();
        for input in inputs {
            engine.step(input, now);
        }
        engine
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
