//! Counts the nodes that a cluster's pods need, by moving them as the scheduler would allow.
//!
//! A [`Packer`] empties nodes one at a time, the least used first, into the rest of their pool. A
//! node goes only if all its pods find a place. The result is therefore a plan that could be
//! carried out, and not the least number of nodes that there is.

mod input;
mod run;
mod topology;

use std::collections::BTreeMap;

use headroom_model::Name;
pub use input::{
    Amounts, Dimension, Mobility, NODE_NAME, Node, NodeSelector, Obstacle, Pod, Spread, Taint,
    Term, Toleration,
};
use run::Run;
use topology::Topology;

pub struct Packer<'a> {
    nodes: &'a [Node],
    pods: &'a [Pod],
    topology: Topology<'a>,
}

#[derive(Clone, Debug, Default)]
pub struct Packing {
    pub pools: BTreeMap<Name, Pool>,
    /// What was done, in order. A pod may move more than once.
    pub steps: Vec<Step>,
    /// The pending pods that no node can take.
    pub unplaced: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Pool {
    pub nodes: usize,
    pub removed: usize,
    /// The totals of the nodes that remain.
    pub requested: Amounts,
    pub allocatable: Amounts,
    /// For each further node that the pool's totals could spare, the pod that keeps it.
    pub keepers: Vec<(usize, Obstacle)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// The node that is removed first. There is none for a pod that is pending or has outgrown its node.
    pub removed: Option<usize>,
    /// Each pod, and its new node.
    pub moves: Vec<(usize, usize)>,
}

impl<'a> Packer<'a> {
    pub fn new(nodes: &'a [Node], pods: &'a [Pod]) -> Self {
        Self { nodes, pods, topology: Topology::new(nodes, pods) }
    }

    /// Packs the pods with these requests, which are in the order of the pods.
    pub fn pack(&self, requests: &[Amounts]) -> Packing {
        let mut run = Run::new(self, requests);
        let mut pools = BTreeMap::<_, Vec<_>>::new();
        for (index, node) in self.nodes.iter().enumerate() {
            pools.entry(node.pool.clone()).or_default().push(index);
        }
        for nodes in pools.values() {
            run.relieve(nodes);
        }
        let unplaced = run.place_pending();
        let pools =
            pools.into_iter().map(|(name, nodes)| (name, run.consolidate(&nodes))).collect();
        Packing { pools, steps: run.steps, unplaced }
    }
}
