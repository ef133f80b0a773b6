//! Nodes and pods, as far as the scheduler's filters look at them.

use std::ops::Index;

use derive_more::Display;
use headroom_model::{Capacity, Name, Namespace};
use strum::IntoStaticStr;

use crate::facts::{Labels, Selector};

/// The label under which a node's name is matched. No real label can have this key.
pub const NODE_NAME: &str = "@name";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display(rename_all = "kebab-case")]
pub enum Dimension {
    Cpu,
    Memory,
    Pods,
    EphemeralStorage,
    Volumes,
}

impl Dimension {
    pub const ALL: [Self; 5] =
        [Self::Cpu, Self::Memory, Self::Pods, Self::EphemeralStorage, Self::Volumes];
}

/// An amount of each [`Dimension`], in millicores, bytes or pieces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amounts(pub [u64; Dimension::ALL.len()]);

impl Amounts {
    pub const fn new(
        Capacity { cpu, memory }: Capacity,
        pods: u64,
        storage: u64,
        volumes: u64,
    ) -> Self {
        Self([cpu.0, memory.0, pods, storage, volumes])
    }

    pub const fn with(mut self, Capacity { cpu, memory }: Capacity) -> Self {
        (self.0[Dimension::Cpu as usize], self.0[Dimension::Memory as usize]) = (cpu.0, memory.0);
        self
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].saturating_add(other.0[index])))
    }

    pub(super) fn minus(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].saturating_sub(other.0[index])))
    }

    pub(super) fn holds(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(has, needs)| has >= needs)
    }

    pub fn share_of(self, whole: Self, dimension: Dimension) -> f64 {
        self[dimension] as f64 / whole[dimension].max(1) as f64
    }

    /// The dimension of which it takes the largest share, and that share.
    pub fn largest_share_of(self, whole: Self) -> (Dimension, f64) {
        let shares = Dimension::ALL.map(|dimension| (dimension, self.share_of(whole, dimension)));
        shares.into_iter().fold(shares[0], |most, one| if one.1 > most.1 { one } else { most })
    }
}

impl Index<Dimension> for Amounts {
    type Output = u64;

    fn index(&self, dimension: Dimension) -> &u64 {
        &self.0[dimension as usize]
    }
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub pool: Name,
    /// Its labels, and its name under [`NODE_NAME`].
    pub labels: Labels,
    /// The taints that keep a pod from being scheduled.
    pub taints: Vec<Taint>,
    pub allocatable: Amounts,
    /// Whether it is cordoned or not Ready, and so takes no pod.
    pub is_closed: bool,
    /// Whether it runs the control plane, or node autoscalers are told to keep it.
    pub stays: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

/// A toleration. A part that is not set matches any.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Toleration {
    pub key: Option<String>,
    pub value: Option<String>,
    pub effect: Option<String>,
}

/// The nodes that any one of the selectors selects.
pub type NodeSelector = Vec<Selector>;

#[derive(Clone, Debug, Default)]
pub struct Pod {
    /// The index of its node, or `None` if it is pending.
    pub node: Option<usize>,
    pub namespace: Namespace,
    pub labels: Labels,
    pub mobility: Mobility,
    pub tolerations: Vec<Toleration>,
    /// Its node selector and its required node affinity, all of which must hold.
    pub node_affinity: Vec<NodeSelector>,
    /// The nodes that can reach each of its volumes.
    pub volumes: Vec<NodeSelector>,
    /// The required terms.
    pub affinity: Vec<Term>,
    pub anti_affinity: Vec<Term>,
    /// The constraints that are `DoNotSchedule`.
    pub spread: Vec<Spread>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mobility {
    #[default]
    Movable,
    /// A DaemonSet's pod or a static one, which goes with its node.
    Daemon,
    Fixed(Obstacle),
}

/// Some pods, counted in each domain of a topology.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    /// Their namespaces, or `None` for all.
    pub namespaces: Option<Vec<Namespace>>,
    pub selector: Selector,
    pub topology_key: String,
}

#[derive(Clone, Debug)]
pub struct Spread {
    pub term: Term,
    pub max_skew: u32,
    pub min_domains: u32,
    pub honours_affinity: bool,
    pub honours_taints: bool,
}

/// Why a pod cannot move. Of a node's filters, a later one is reached only past the earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, IntoStaticStr)]
pub enum Obstacle {
    #[display("no other node has enough room in one piece")]
    NoRoom,
    #[display("the nodes with room have taints that it does not tolerate")]
    Taints,
    #[display("its node selector or node affinity rules out the nodes with room")]
    NodeAffinity,
    #[display("its volume cannot be reached from the nodes with room")]
    Volume,
    #[display("pod anti-affinity keeps it off the nodes with room")]
    AntiAffinity,
    #[display("pod affinity ties it to other pods")]
    Affinity,
    #[display("its topology spread keeps it off the nodes with room")]
    Spread,

    #[display("no controller would recreate it")]
    NoController,
    #[display("an annotation tells node autoscalers not to evict it")]
    DoNotDisrupt,
    #[display("it has {_0}, which the packing does not model")]
    NotModelled(&'static str),
}

impl Pod {
    pub(super) fn tolerates(&self, node: &Node) -> bool {
        let is = |part: &Option<String>, value: &str| part.as_ref().is_none_or(|it| it == value);
        node.taints.iter().all(|Taint { key, value, effect }| {
            let mut all = self.tolerations.iter();
            all.any(|it| is(&it.key, key) && is(&it.value, value) && is(&it.effect, effect))
        })
    }
}

impl Node {
    pub(super) fn is_in_all(&self, selectors: &[NodeSelector]) -> bool {
        selectors.iter().all(|terms| terms.iter().any(|term| term.selects(&self.labels)))
    }
}
