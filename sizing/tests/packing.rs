//! The packing of pods onto nodes. The plugin's tests check it against the real scheduler.

#![cfg(test)]

use fastrand::Rng;
use headroom_sizing::{
    facts::{Requirement, Selector},
    packing::{
        Amounts, Dimension, Mobility, Node, Obstacle, Packer, Packing, Pod, Spread, Taint, Term,
    },
};

const HOST: &str = "kubernetes.io/hostname";
const ZONE: &str = "zone";

/// Nodes of 100 units in two zones, each with a pod of its own app that takes `units` of CPU.
#[derive(Default)]
struct Cluster {
    nodes: Vec<Node>,
    pods: Vec<Pod>,
    requests: Vec<Amounts>,
}

impl Cluster {
    fn new(units: &[u64]) -> Self {
        let mut cluster = Self::default();
        for (index, &units) in units.iter().enumerate() {
            let labels = [(HOST, index), (ZONE, index % 2)];
            cluster.nodes.push(Node {
                labels: labels
                    .into_iter()
                    .map(|(key, it)| (key.into(), it.to_string().into()))
                    .collect(),
                allocatable: Amounts([100, 100, 10, 0, 0]),
                ..Node::default()
            });
            cluster.add(index, units);
        }
        cluster
    }

    fn add(&mut self, node: usize, units: u64) -> &mut Pod {
        self.requests.push(Amounts([units, 1, 1, 0, 0]));
        let labels = [("app".into(), "web".into())].into();
        self.pods.push_mut(Pod { node: Some(node), labels, ..Pod::default() })
    }

    fn pack(&self) -> Packing {
        Packer::new(&self.nodes, &self.pods).pack(&self.requests)
    }

    fn removed(&self) -> usize {
        self.pack().pools.values().map(|pool| pool.removed).sum()
    }

    /// How many nodes go, and what keeps the first that does not.
    fn outcome(&self) -> (usize, Option<Obstacle>) {
        (self.removed(), self.pack().pools[""].keepers.first().map(|&(_, obstacle)| obstacle))
    }
}

fn is(key: &str, value: &str) -> Selector {
    Selector(vec![(key.into(), Requirement::In(vec![value.into()]))])
}

fn web(topology_key: &str) -> Term {
    Term { namespaces: None, selector: is("app", "web"), topology_key: topology_key.into() }
}

fn spread(key: &str) -> Spread {
    let term = web(key);
    Spread { term, max_skew: 1, min_domains: 1, honours_affinity: true, honours_taints: false }
}

#[test]
fn pods_go_onto_as_few_nodes_as_hold_them_whole() {
    assert_eq!(Cluster::new(&[25; 8]).outcome(), (6, None));
    assert_eq!(Cluster::new(&[60; 3]).outcome(), (0, Some(Obstacle::NoRoom)));
}

#[test]
fn a_daemon_goes_with_its_node_and_takes_room_on_the_others() {
    let mut cluster = Cluster::new(&[25; 8]);
    (0..8).for_each(|node| cluster.add(node, 30).mobility = Mobility::Daemon);
    assert_eq!(cluster.removed(), 4);
}

#[test]
fn the_count_of_pods_can_be_what_binds() {
    let pool = &Cluster::new(&[1; 30]).pack().pools[""];
    let (binds, _) = pool.requested.largest_share_of(pool.allocatable);
    assert_eq!((pool.removed, binds), (27, Dimension::Pods));
}

#[test]
fn no_pod_leaves_its_pool_and_no_kept_node_goes() {
    let mut cluster = Cluster::new(&[10; 4]);
    cluster.nodes[0].pool = "other".into();
    assert_eq!(cluster.removed(), 2);
    cluster.nodes.iter_mut().for_each(|node| node.stays = true);
    assert_eq!(cluster.removed(), 0);
}

#[test]
fn what_keeps_a_node_is_named() {
    type Rule = fn(&mut Pod, &mut Node, usize);
    let rules: [(Obstacle, Rule); 6] = [
        (Obstacle::NoController, |pod, _, _| {
            pod.mobility = Mobility::Fixed(Obstacle::NoController)
        }),
        (Obstacle::Taints, |_, node, _| {
            node.taints = vec![Taint {
                key: "gpu".into(),
                value: String::new(),
                effect: "NoSchedule".into(),
            }];
        }),
        (Obstacle::NodeAffinity, |pod, _, at| {
            pod.node_affinity = vec![vec![is(HOST, &at.to_string())]]
        }),
        (Obstacle::Volume, |pod, _, at| pod.volumes = vec![vec![is(ZONE, &at.to_string())]]),
        (Obstacle::AntiAffinity, |pod, _, _| pod.anti_affinity = vec![web(HOST)]),
        (Obstacle::Spread, |pod, _, _| pod.spread = vec![spread(ZONE)]),
    ];
    for (obstacle, rule) in rules {
        let mut cluster = Cluster::new(&[10, 10]);
        (0..2).for_each(|at| rule(&mut cluster.pods[at], &mut cluster.nodes[at], at));
        assert_eq!(cluster.outcome(), (0, Some(obstacle)));
    }
}

#[test]
fn a_spread_over_nodes_does_not_count_those_that_have_gone() {
    let mut cluster = Cluster::new(&[10; 4]);
    cluster.pods.iter_mut().for_each(|pod| pod.spread = vec![spread(HOST)]);
    assert_eq!(cluster.removed(), 3);
}

#[test]
fn a_pod_that_has_outgrown_its_node_or_is_pending_gets_its_room_first() {
    let mut cluster = Cluster::new(&[70, 10, 10]);
    cluster.add(0, 60);
    cluster.add(0, 60).node = None;
    cluster.add(0, 101).node = None;
    assert_eq!((cluster.removed(), cluster.pack().unplaced), (0, vec![5]));
}

#[test]
fn every_step_of_a_plan_keeps_every_rule() {
    let mut removed = 0;
    for seed in 0..300 {
        let (mut rng, mut cluster) = (Rng::with_seed(seed), Cluster::new(&[5; 8]));
        for _ in 0..rng.usize(..20) {
            let (node, units) = (rng.usize(..8), rng.u64(1..20));
            let pod = cluster.add(node, units);
            pod.labels = <_>::default();
            match rng.u8(..12) {
                0 => pod.mobility = Mobility::Daemon,
                1 => pod.mobility = Mobility::Fixed(Obstacle::DoNotDisrupt),
                2 => pod.volumes = vec![vec![is(ZONE, ["0", "1"][node % 2])]],
                3 => pod.anti_affinity = vec![web(HOST)],
                4 => pod.affinity = vec![web(HOST)],
                _ => {}
            }
        }
        let (mut on, mut gone): (Vec<_>, _) =
            (cluster.pods.iter().map(|it| it.node).collect(), vec![]);
        for step in cluster.pack().steps {
            gone.extend(step.removed);
            on.iter_mut().filter(|at| **at == step.removed).for_each(|at| *at = None);
            for (index, to) in step.moves {
                let (pod, beside) =
                    (&cluster.pods[index], || (0..on.len()).filter(|&it| on[it] == Some(to)));
                let has_web = beside().any(|other| !cluster.pods[other].labels.is_empty());
                let is_avoided =
                    beside().any(|other| !cluster.pods[other].anti_affinity.is_empty());
                let used: u64 = beside().chain([index]).map(|it| cluster.requests[it].0[0]).sum();
                let rules = [
                    pod.mobility == Mobility::Movable && !gone.contains(&to),
                    used <= 100 && beside().count() < 10,
                    pod.volumes.is_empty() || pod.node.unwrap() % 2 == to % 2,
                    pod.anti_affinity.is_empty() || !has_web,
                    pod.affinity.is_empty() || has_web,
                    pod.labels.is_empty() || !is_avoided,
                ];
                assert_eq!(rules, [true; 6], "seed {seed}: pod {index} moves to {to}");
                on[index] = Some(to);
            }
            let is_lost =
                |(pod, at): (&Pod, &Option<_>)| at.is_none() && pod.mobility != Mobility::Daemon;
            assert!(!cluster.pods.iter().zip(&on).any(is_lost), "seed {seed} loses a pod");
        }
        removed += gone.len();
    }
    assert!(removed > 900, "only {removed} nodes went in all");
}
