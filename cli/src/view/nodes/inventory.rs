//! Reads every node and pod of a cluster, each pod with its requests now and under Auto.

use std::collections::HashMap;

use headroom_api::{
    WorkloadSizing,
    native::{self, placement},
    status::{Recommendation, Resources},
};
use headroom_model::{Capacity, Size, Timestamp};
use headroom_sizing::{
    facts::{ContainerFacts, PodFacts, PodRef, WorkloadId, reserved},
    packing::{self, Amounts, Mobility, Obstacle},
};
use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, Pod, PodSpec},
    storage::v1::CSINode,
};
use kube::{
    ResourceExt,
    api::{ListParams, ObjectMeta},
};
use serde::Deserialize;

use crate::{
    cluster::{Cluster, LeanMeta, UNFINISHED},
    problem::Problem,
    view::recommendations::of_containers,
};

/// The pods' lists are in one order, and so are the nodes'.
#[derive(Default)]
pub(super) struct Inventory {
    pub(super) nodes: Vec<packing::Node>,
    pub(super) node_names: Vec<String>,
    pub(super) pods: Vec<packing::Pod>,
    pub(super) owners: Vec<(PodRef, Option<WorkloadId>)>,
    pub(super) in_force: Vec<Amounts>,
    pub(super) reachable: Vec<Amounts>,
}

#[derive(Deserialize)]
struct LeanPod {
    metadata: LeanMeta,
    spec: Option<PodSpec>,
}

#[derive(Deserialize)]
struct LeanSizing {
    metadata: LeanMeta,
    status: Option<LeanStatus>,
}

#[derive(Deserialize)]
struct LeanStatus {
    #[serde(default)]
    recommendations: Vec<LeanAdvice>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LeanAdvice {
    container: String,
    node_class: Option<String>,
    ordinal: Option<u16>,
    reachable: Option<Resources>,
}

/// A namespace and a name.
type Key = (String, String);

pub(super) async fn read(
    cluster: &Cluster,
    pool_label: Option<&str>,
    given: Option<&[WorkloadSizing]>,
) -> Result<Inventory, Problem> {
    let nodes = cluster.list::<Node>().await?;
    let drivers =
        cluster.optional(cluster.list::<CSINode>().await, "nodes' volumes are not counted")?;
    let drivers: HashMap<_, _> = drivers.iter().flatten().map(|it| (it.name_any(), it)).collect();
    let volumes = volumes(cluster).await?;
    let sizes = match given {
        Some(sizings) => sizings.iter().map(sizes_in).collect(),
        None => sizes(cluster).await?,
    };
    let tops = cluster.tops(|_| true).await?;

    let mut all = Inventory::default();
    let mut by_name = HashMap::new();
    for (index, node) in nodes.iter().enumerate() {
        let name = node.name_any();
        all.nodes.push(placement::node(node, drivers.get(&name).copied(), pool_label));
        by_name.insert(name.clone(), (index, native::node_class(node)));
        all.node_names.push(name);
    }
    let now = Timestamp::from(jiff::Timestamp::now());
    let mut users = HashMap::<Key, Vec<usize>>::new();
    let mut add = |LeanPod { metadata, spec }| {
        let pod = Pod { metadata: metadata.into(), spec, status: None };
        let facts = native::any_pod(&pod).filter(|_| pod.metadata.deletion_timestamp.is_none())?;
        // A pod on a node that is gone is about to be deleted.
        let node = by_name.get(facts.node.as_str());
        node.map(drop).or(facts.node.as_str().is_empty().then_some(()))?;
        let namespace = facts.id.namespace.to_string();
        let claims: Vec<_> =
            placement::claim_names(&pod).map(|it| (namespace.clone(), it)).collect();
        let bound: Vec<_> = claims.iter().map(|claim| volumes.get(claim)).collect();
        let (placed, rest) = placement::pod(&pod, &facts, &bound, now)?;
        for (claim, _) in
            claims.into_iter().zip(bound).filter(|it| it.1.is_some_and(|it| it.is_exclusive))
        {
            users.entry(claim).or_default().push(all.pods.len());
        }

        let top = facts.workload.as_ref().map(|direct| tops.get(direct).unwrap_or(direct));
        let advice = top.and_then(|id| sizes.get(&(namespace, WorkloadSizing::name_for(id))));
        let class = node.and_then(|(_, class)| class.as_deref());
        let under_auto = |it: &_| reachable(&facts, it, advice?, class);
        all.in_force.push(rest.with(requests(&facts, |_| None)));
        all.reachable.push(rest.with(requests(&facts, under_auto)));
        all.pods.push(packing::Pod { node: node.map(|&(index, _)| index), ..placed });
        all.owners.push((facts.id.clone(), top.cloned()));
        Some(())
    };
    let unfinished = ListParams::default().fields(UNFINISHED);
    cluster.visit::<Pod, _>(unfinished, |pod| add(pod).unwrap_or_default()).await?;

    for pod in users.into_values().filter(|pods| pods.len() > 1).flatten() {
        if all.pods[pod].mobility == Mobility::Movable {
            let what = "a volume that other pods of its node share";
            all.pods[pod].mobility = Mobility::Fixed(Obstacle::NotModelled(what));
        }
    }
    Ok(all)
}

/// The bound volumes, by their claims.
async fn volumes(cluster: &Cluster) -> Result<HashMap<Key, placement::Volume>, Problem> {
    let mut volumes = HashMap::new();
    let take = |volume: PersistentVolume| volumes.extend(placement::volume(&volume));
    let listed = cluster.visit::<PersistentVolume, _>(ListParams::default(), take).await;
    cluster.optional(listed, "pods with volumes are left in place")?;
    Ok(volumes)
}

fn sizes_in(sizing: &WorkloadSizing) -> (Key, Vec<LeanAdvice>) {
    let lean = |advice: &Recommendation| {
        let Recommendation { container, node_class, ordinal, reachable, .. } = advice.clone();
        LeanAdvice { container, node_class, ordinal, reachable }
    };
    let key = (sizing.namespace().unwrap_or_default(), sizing.name_any());
    (key, of_containers(sizing).map(lean).collect())
}

/// The reachable sizes in each `WorkloadSizing`.
async fn sizes(cluster: &Cluster) -> Result<HashMap<Key, Vec<LeanAdvice>>, Problem> {
    let mut sizes = HashMap::new();
    let take = |LeanSizing { metadata, status }| {
        let ObjectMeta { namespace, name, .. } = metadata.into();
        sizes.extend(namespace.zip(name).zip(status.map(|status| status.recommendations)));
    };
    match cluster.visit::<WorkloadSizing, _>(ListParams::default(), take).await {
        Err(absent) if absent.is_not_found() => {
            cluster.reporter.note("Headroom is not installed, so only repacking is counted.");
        }
        listed => listed?,
    }
    Ok(sizes)
}

fn requests(pod: &PodFacts, size_of: impl Fn(&ContainerFacts) -> Option<Size>) -> Capacity {
    let sizes: Vec<_> =
        pod.containers.iter().map(|it| (it.role, size_of(it).unwrap_or(it.spec))).collect();
    let Capacity { cpu, memory } = reserved(&sizes);
    Capacity { cpu: cpu + pod.overhead.cpu, memory: memory + pod.overhead.memory }
}

/// Looks up a container's reachable size, and adds its raise. It has none if Headroom leaves it alone.
fn reachable(
    pod: &PodFacts,
    container: &ContainerFacts,
    advice: &[LeanAdvice],
    class: Option<&str>,
) -> Option<Size> {
    let record = pod.record.found().and_then(|record| record.containers.get(&container.name));
    let ordinal = pod.id.name.rsplit_once('-').and_then(|(_, number)| number.parse().ok());
    let own = advice.iter().filter(|it| {
        it.container == container.name.as_str()
            && it.node_class.as_deref().is_none_or(|it| Some(it) == class)
            && it.ordinal.is_none_or(|it| Some(it) == ordinal)
    });
    let size = Size::from(own.max_by_key(|it| it.ordinal)?.reachable?);
    (pod.exempt.is_none() && !record.is_some_and(|record| record.pinned))
        .then(|| size.at_least(record.map(|record| record.raise).unwrap_or_default()))
}
