//! One packing: where each pod is, and the moves that free nodes.

use super::{Amounts, Dimension, Mobility, Obstacle, Packer, Pool, Step, topology::Counts};

/// How many of the fullest nodes that can take a pod are compared.
const CHOICES: usize = 8;

pub(super) struct Run<'a> {
    packer: &'a Packer<'a>,
    requests: &'a [Amounts],
    members: Vec<Vec<usize>>,
    used: Vec<Amounts>,
    /// Allocatable less used, or nothing on a node that takes no pod. The search reads only this.
    free: Vec<Amounts>,
    gone: Vec<bool>,
    counts: Counts,
    pub(super) steps: Vec<Step>,
}

impl<'a> Run<'a> {
    pub(super) fn new(packer: &'a Packer<'a>, requests: &'a [Amounts]) -> Self {
        let count = packer.nodes.len();
        let mut run = Self {
            packer,
            requests,
            members: vec![Vec::new(); count],
            used: vec![Amounts::default(); count],
            free: vec![Amounts::default(); count],
            gone: vec![false; count],
            counts: Counts::default(),
            steps: Vec::new(),
        };
        (0..count).for_each(|node| run.set_used(node, Amounts::default()));
        for (index, pod) in packer.pods.iter().enumerate() {
            pod.node.into_iter().for_each(|node| run.bind(index, node));
        }
        run
    }

    /// Moves pods off the nodes that their new requests overfill, as far as others have room.
    pub(super) fn relieve(&mut self, pool: &[usize]) {
        let candidates = self.fullest_first(pool);
        for &node in pool {
            for pod in self.in_order_of_placing(self.members[node].clone()) {
                let (used, allocatable) = (self.used[node], self.packer.nodes[node].allocatable);
                if [Dimension::Cpu, Dimension::Memory].iter().all(|&it| used[it] <= allocatable[it])
                {
                    break;
                }
                if self.packer.pods[pod].mobility == Mobility::Movable {
                    self.unbind(pod, node);
                    let is_missed = self.packer.topology.is_missed(&self.counts, pod, node);
                    let to =
                        self.find(pod, &candidates).ok().filter(|&to| !is_missed && to != node);
                    self.bind(pod, to.unwrap_or(node));
                    self.steps.extend(to.map(|to| Step { removed: None, moves: vec![(pod, to)] }));
                }
            }
        }
    }

    /// Places the pending pods in any pool, and returns those that fit nowhere.
    pub(super) fn place_pending(&mut self) -> Vec<usize> {
        let all: Vec<_> = (0..self.packer.nodes.len()).collect();
        let candidates = self.fullest_first(&all);
        let pending = (0..self.requests.len()).filter(|&pod| self.packer.pods[pod].node.is_none());
        let mut pending = self.in_order_of_placing(pending.collect());
        pending.retain(|&pod| {
            let is_movable = self.packer.pods[pod].mobility == Mobility::Movable;
            let Some(node) = self.find(pod, &candidates).ok().filter(|_| is_movable) else {
                return true;
            };
            self.bind(pod, node);
            self.steps.push(Step { removed: None, moves: vec![(pod, node)] });
            false
        });
        pending
    }

    /// Removes as many of a pool's nodes as it can.
    pub(super) fn consolidate(&mut self, nodes: &[usize]) -> Pool {
        let mut candidates = self.fullest_first(nodes);
        let mut kept = Vec::new();
        for position in (0..candidates.len()).rev() {
            let node = candidates[position];
            if !self.packer.nodes[node].stays {
                match self.drain(node, &candidates) {
                    Ok(()) => drop(candidates.remove(position)),
                    Err(keeper) => kept.push((node, keeper)),
                }
            }
        }
        let sum = |of: &dyn Fn(usize) -> Amounts| {
            candidates.iter().map(|&node| of(node)).fold(Amounts::default(), Amounts::plus)
        };
        let mut spare = sum(&|node| self.free[node]);
        kept.retain(|&(node, _)| {
            let room = self.free[node].plus(self.load(node));
            spare.holds(&room).then(|| spare = spare.minus(room)).is_some()
        });
        Pool {
            nodes: nodes.len(),
            removed: nodes.len() - candidates.len(),
            requested: sum(&|node| self.used[node]),
            allocatable: sum(&|node| self.packer.nodes[node].allocatable),
            keepers: kept.into_iter().map(|(_, keeper)| keeper).collect(),
        }
    }

    /// Removes a node and places its pods, or changes nothing and names a pod that cannot go.
    fn drain(&mut self, node: usize, candidates: &[usize]) -> Result<(), (usize, Obstacle)> {
        let pods = self.in_order_of_placing(self.members[node].clone());
        self.fixed_pod(node).map_or(Ok(()), Err)?;
        self.gone[node] = true;
        self.set_used(node, self.used[node]);
        for &pod in &pods {
            self.unbind(pod, node);
        }
        let (all, mut moves) = (self.packer.pods, Vec::new());
        let mut movable = pods.iter().filter(|&&pod| all[pod].mobility == Mobility::Movable);
        let placed = movable.try_for_each(|&pod| {
            let to = self.find(pod, candidates).map_err(|obstacle| (pod, obstacle))?;
            self.bind(pod, to);
            moves.push((pod, to));
            Ok(())
        });
        let is_missed = |&&pod: &&usize| self.packer.topology.is_missed(&self.counts, pod, node);
        let missed = pods.iter().find(is_missed).map(|&pod| (pod, Obstacle::Affinity));
        let outcome = placed.and(missed.map_or(Ok(()), Err));
        if outcome.is_ok() {
            self.steps.push(Step { removed: Some(node), moves });
        } else {
            self.gone[node] = false;
            for (pod, to) in moves {
                self.unbind(pod, to);
            }
            for pod in pods {
                self.bind(pod, node);
            }
        }
        outcome
    }

    /// Chooses a node for a pod that is on none: of the first that can take it, the one whose CPU
    /// and memory it evens out most, since a node with only one of them left is full.
    fn find(&self, index: usize, candidates: &[usize]) -> Result<usize, Obstacle> {
        let (pod, request) = (&self.packer.pods[index], &self.requests[index]);
        let suits_others = self.packer.topology.filter(&self.counts, (index, pod), &self.gone);
        let (mut obstacle, mut choices) = (Obstacle::NoRoom, Vec::with_capacity(CHOICES));
        for &at in candidates.iter().filter(|&&node| self.free[node].holds(request)) {
            let node = &self.packer.nodes[at];
            let verdict = (pod.tolerates(node).then_some(()).ok_or(Obstacle::Taints))
                .and_then(|()| {
                    node.is_in_all(&pod.node_affinity).then_some(()).ok_or(Obstacle::NodeAffinity)
                })
                .and_then(|()| node.is_in_all(&pod.volumes).then_some(()).ok_or(Obstacle::Volume))
                .and_then(|()| suits_others(at));
            match verdict {
                Err(reached) => obstacle = obstacle.max(reached),
                // An empty node is the last resort.
                Ok(()) if !choices.is_empty() && self.load(at) == Amounts::default() => break,
                Ok(()) => choices.push(at),
            }
            if choices.len() == CHOICES {
                break;
            }
        }
        let unevenness = |&node: &usize| {
            let whole = self.packer.nodes[node].allocatable;
            let gap = |used: Amounts| {
                (used.share_of(whole, Dimension::Cpu) - used.share_of(whole, Dimension::Memory))
                    .abs()
            };
            gap(self.used[node].plus(*request)) - gap(self.used[node])
        };
        choices.into_iter().min_by(|a, b| unevenness(a).total_cmp(&unevenness(b))).ok_or(obstacle)
    }

    /// Orders nodes as targets: those that must stay, then the fullest, and last the closed ones.
    fn fullest_first(&self, nodes: &[usize]) -> Vec<usize> {
        let mut nodes = nodes.to_vec();
        nodes.sort_by_cached_key(|&index| {
            let node = &self.packer.nodes[index];
            let (_, share) = self.load(index).largest_share_of(node.allocatable);
            let may_go = !node.stays && self.fixed_pod(index).is_none();
            (node.is_closed, may_go, std::cmp::Reverse(share.to_bits()))
        });
        nodes
    }

    /// Puts the largest pods first, and those that need other pods last.
    fn in_order_of_placing(&self, mut pods: Vec<usize>) -> Vec<usize> {
        let scale = self.packer.nodes.first().map(|node| node.allocatable).unwrap_or_default();
        pods.sort_by_cached_key(|&pod| {
            let (_, share) = self.requests[pod].largest_share_of(scale);
            (!self.packer.pods[pod].affinity.is_empty(), std::cmp::Reverse(share.to_bits()), pod)
        });
        pods
    }

    fn fixed_pod(&self, node: usize) -> Option<(usize, Obstacle)> {
        self.members[node].iter().find_map(|&pod| match self.packer.pods[pod].mobility {
            Mobility::Fixed(obstacle) => Some((pod, obstacle)),
            Mobility::Movable | Mobility::Daemon => None,
        })
    }

    /// The requests on a node, without those of its daemons.
    fn load(&self, node: usize) -> Amounts {
        let members = self.members[node].iter();
        let own = members.filter(|&&pod| self.packer.pods[pod].mobility != Mobility::Daemon);
        own.map(|&pod| self.requests[pod]).fold(Amounts::default(), Amounts::plus)
    }

    fn bind(&mut self, pod: usize, node: usize) {
        self.members[node].push(pod);
        self.packer.topology.add(&mut self.counts, pod, node, 1);
        self.set_used(node, self.used[node].plus(self.requests[pod]));
    }

    fn unbind(&mut self, pod: usize, node: usize) {
        self.members[node].retain(|&other| other != pod);
        self.packer.topology.add(&mut self.counts, pod, node, -1);
        self.set_used(node, self.used[node].minus(self.requests[pod]));
    }

    fn set_used(&mut self, index: usize, used: Amounts) {
        let node = &self.packer.nodes[index];
        let is_open = !node.is_closed && !self.gone[index];
        self.used[index] = used;
        self.free[index] = if is_open { node.allocatable.minus(used) } else { Amounts::default() };
    }
}
