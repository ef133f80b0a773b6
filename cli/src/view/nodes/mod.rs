//! How many nodes could go: by repacking alone, and with the sizes that Auto would reach.

mod inventory;

use std::{cmp::Reverse, collections::BTreeMap};

use headroom_api::WorkloadSizing;
use headroom_sizing::packing::{self, Dimension, Packer};
use itertools::Itertools;
use serde::Serialize;

use super::Reason;
use crate::{
    cluster::Cluster,
    problem::{Problem, problem},
};
use inventory::Inventory;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Nodes {
    pub(crate) pools: Vec<Pool>,
    pub(crate) total: Counts,
    /// The workloads that keep the most nodes first.
    pub(crate) keepers: Vec<Keeper>,
    /// The pending pods that no node could take. They count for nothing.
    pub(crate) unplaced_pods: usize,
    /// The plan at the reachable sizes, in order.
    pub(crate) steps: Vec<Step>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pool {
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) counts: Counts,
    /// The resource of which the remaining nodes have least to spare.
    pub(crate) binds: Option<String>,
    /// How much of the remaining nodes is requested.
    pub(crate) cpu_percent: u32,
    pub(crate) memory_percent: u32,
}

#[derive(Clone, Copy, Default, Serialize, derive_more::Add, derive_more::Sum)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Counts {
    pub(crate) nodes: i64,
    /// The nodes that could go at the reachable sizes, which is the sum of the next two.
    pub(crate) could_go: i64,
    pub(crate) by_repacking: i64,
    /// It is negative where pods need more than they request now.
    pub(crate) by_headroom: i64,
}

#[derive(Serialize)]
pub(crate) struct Keeper {
    pub(crate) pool: String,
    pub(crate) namespace: String,
    /// As `deployment/api`, or `pod/api` for a pod with no owner.
    pub(crate) workload: String,
    pub(crate) nodes: usize,
    #[serde(flatten)]
    pub(crate) reason: Reason,
}

#[derive(Serialize)]
pub(crate) struct Step {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) remove: Option<String>,
    pub(crate) moves: Vec<Move>,
}

#[derive(Serialize)]
pub(crate) struct Move {
    namespace: String,
    pod: String,
    to: String,
}

pub(crate) async fn read(cluster: &Cluster, pool_label: Option<&str>) -> Result<Nodes, Problem> {
    pack(&inventory::read(&cluster.within(None), pool_label, None).await?, pool_label)
}

/// Counts with these workloads' sizes, in place of those that the controller has published.
pub(crate) async fn with_sizes(
    cluster: &Cluster,
    sizings: &[WorkloadSizing],
) -> Result<Nodes, Problem> {
    pack(&inventory::read(&cluster.within(None), None, Some(sizings)).await?, None)
}

fn pack(all: &Inventory, pool_label: Option<&str>) -> Result<Nodes, Problem> {
    if let Some(key) =
        pool_label.filter(|&key| all.nodes.iter().all(|it| it.labels.get(key).is_none()))
    {
        return Err(problem!(
            "no node has the label {key}",
            "`kubectl get nodes --show-labels` lists their labels"
        ));
    }
    let packer = Packer::new(&all.nodes, &all.pods);
    let (alone, sized) = (packer.pack(&all.in_force), packer.pack(&all.reachable));

    let pairs = sized.pools.iter().zip(alone.pools.values());
    let pools = pairs.map(|((name, sized), alone)| Pool::new(name, sized, alone)).collect_vec();
    let keepers = sized.pools.iter().flat_map(|(name, pool)| keepers(all, name, pool));
    let step = |step: &packing::Step| Step {
        remove: step.removed.map(|node| all.node_names[node].clone()),
        moves: step.moves.iter().map(|&(pod, to)| Move::new(all, pod, to)).collect(),
    };
    Ok(Nodes {
        total: pools.iter().map(|pool| pool.counts).sum(),
        pools,
        keepers: keepers.sorted_by_key(|keeper| Reverse(keeper.nodes)).collect(),
        unplaced_pods: sized.unplaced.len(),
        steps: sized.steps.iter().map(step).collect(),
    })
}

impl Pool {
    fn new(name: &str, sized: &packing::Pool, alone: &packing::Pool) -> Self {
        let [nodes, could_go, by_repacking] = [sized.nodes, sized.removed, alone.removed]
            .map(|count| i64::try_from(count).unwrap_or(i64::MAX));
        let percent = |it| (sized.requested.share_of(sized.allocatable, it) * 100.0).round() as u32;
        let (binds, _) = sized.requested.largest_share_of(sized.allocatable);
        Self {
            name: name.into(),
            counts: Counts { nodes, could_go, by_repacking, by_headroom: could_go - by_repacking },
            binds: (could_go < nodes).then(|| binds.to_string()),
            cpu_percent: percent(Dimension::Cpu),
            memory_percent: percent(Dimension::Memory),
        }
    }
}

impl Move {
    fn new(all: &Inventory, pod: usize, to: usize) -> Self {
        let (pod, _) = &all.owners[pod];
        let to = all.node_names[to].clone();
        Self { namespace: pod.namespace.to_string(), pod: pod.name.to_string(), to }
    }
}

fn keepers(all: &Inventory, name: &str, pool: &packing::Pool) -> Vec<Keeper> {
    let mut counts = BTreeMap::<_, usize>::new();
    for &(pod, obstacle) in &pool.keepers {
        let (pod, owner) = &all.owners[pod];
        let (kind, own) =
            owner.as_ref().map_or(("pod", &pod.name), |id| (id.kind.name(), &id.name));
        let workload = format!("{}/{own}", kind.to_lowercase());
        *counts.entry((pod.namespace.to_string(), workload, obstacle)).or_default() += 1;
    }
    let each = counts.into_iter().map(|((namespace, workload, obstacle), nodes)| {
        let reason = Reason::new(obstacle.into(), obstacle.to_string());
        Keeper { pool: name.into(), namespace, workload, nodes, reason }
    });
    each.collect()
}
