//! The filters that depend on other pods: affinity, anti-affinity and topology spread.
//!
//! Equal terms become one [`Group`], and each pod's groups are found once. A filter then only looks
//! up how many of a group's pods a domain has.

use std::hash::Hash;

use foldhash::HashMap;

use super::{Node, NodeSelector, Obstacle, Pod, Spread, Term, Toleration};
use crate::facts::Requirement;

/// The one topology whose domains go with their nodes. A zone counts even once it is empty.
const HOSTNAME: &str = "kubernetes.io/hostname";

pub(super) struct Topology<'a> {
    groups: Vec<Group<'a>>,
    views: Vec<View>,
    pods: Vec<Membership>,
}

struct Group<'a> {
    term: &'a Term,
    view: usize,
}

/// Which nodes count for a group, and the key that divides them.
#[derive(Clone, PartialEq, Eq, Hash)]
struct ViewKey<'a> {
    key: &'a str,
    /// The keys of all of a pod's spread constraints. A node that lacks one counts for none.
    keys: Vec<&'a str>,
    affinity: &'a [NodeSelector],
    tolerations: Option<&'a [Toleration]>,
}

struct View {
    /// Each node's domain, which is named by the first node in it.
    domain_of: Vec<Option<u32>>,
    domains: Vec<u32>,
}

/// The groups that a pod is one of, and those that its own terms are about.
#[derive(Default)]
struct Membership {
    matches: Vec<usize>,
    seeks: Vec<usize>,
    avoids: Vec<usize>,
    spreads: Vec<usize>,
}

/// The pods in one domain that are in a group, that need one of it, and that allow none.
#[derive(Clone, Copy, Default)]
struct Count {
    matching: i32,
    seeking: i32,
    avoiding: i32,
}

/// Where the pods of each group are, in one packing.
#[derive(Default)]
pub(super) struct Counts {
    by_domain: HashMap<(usize, u32), Count>,
    matching: HashMap<usize, i32>,
}

impl<'a> Topology<'a> {
    pub(super) fn new(nodes: &[Node], pods: &'a [Pod]) -> Self {
        let (mut groups, mut views) = (Interned::default(), Interned::default());
        let mut memberships = Vec::with_capacity(pods.len());
        for pod in pods {
            let mut group = |term: &'a Term, spread: Option<&Spread>| {
                let key = ViewKey::new(pod, term, spread);
                let view = views.index(key.clone(), || View::new(nodes, pod, &key));
                groups.index((term, view), || Group { term, view })
            };
            memberships.push(Membership {
                matches: Vec::new(),
                seeks: pod.affinity.iter().map(|term| group(term, None)).collect(),
                avoids: pod.anti_affinity.iter().map(|term| group(term, None)).collect(),
                spreads: pod.spread.iter().map(|it| group(&it.term, Some(it))).collect(),
            });
        }
        let mut topology = Self { groups: groups.values, views: views.values, pods: memberships };
        topology.find_matches(pods);
        topology
    }

    /// Tests each pod against only the groups that name its namespace and one of its labels.
    fn find_matches(&mut self, pods: &[Pod]) {
        let mut index = HashMap::<_, Vec<usize>>::default();
        for (group, Group { term, .. }) in self.groups.iter().enumerate() {
            let mut listed = term.selector.0.iter().filter_map(|(key, test)| match test {
                Requirement::In(values) => Some(values.iter().map(move |it| Some((&**key, &**it)))),
                _ => None,
            });
            // Labels that a chart gives to all its pods, such as `instance`, tend to sort first.
            let labels = listed.next_back().map_or(vec![None], Iterator::collect);
            let namespaces = term.namespaces.as_ref();
            for namespace in namespaces.map_or(vec![None], |all| all.iter().map(Some).collect()) {
                for &label in &labels {
                    index.entry((namespace, label)).or_default().push(group);
                }
            }
        }
        for (pod, Membership { matches, .. }) in pods.iter().zip(&mut self.pods) {
            for label in pod.labels.iter().map(|(key, it)| Some((&**key, &**it))).chain([None]) {
                let found = [Some(&pod.namespace), None].map(|name| index.get(&(name, label)));
                matches.extend(found.into_iter().flatten().flatten());
            }
            matches.sort_unstable();
            matches.dedup();
            matches.retain(|&group| self.groups[group].term.selector.selects(&pod.labels));
        }
    }

    fn domain(&self, group: usize, node: usize) -> Option<(usize, u32)> {
        Some((group, self.views[self.groups[group].view].domain_of[node]?))
    }

    fn count(&self, counts: &Counts, group: usize, node: usize) -> Option<Count> {
        Some(counts.by_domain.get(&self.domain(group, node)?).copied().unwrap_or_default())
    }

    /// Counts a pod in on a node if `change` is 1, and out if it is -1.
    pub(super) fn add(&self, counts: &mut Counts, pod: usize, node: usize, change: i32) {
        let Membership { matches, seeks, avoids, .. } = &self.pods[pod];
        for key in matches.iter().filter_map(|&group| self.domain(group, node)) {
            counts.by_domain.entry(key).or_default().matching += change;
            *counts.matching.entry(key.0).or_default() += change;
        }
        for key in seeks.iter().filter_map(|&group| self.domain(group, node)) {
            counts.by_domain.entry(key).or_default().seeking += change;
        }
        for key in avoids.iter().filter_map(|&group| self.domain(group, node)) {
            counts.by_domain.entry(key).or_default().avoiding += change;
        }
    }

    /// Whether a pod that has left this node was the last in its domain that other pods need.
    pub(super) fn is_missed(&self, counts: &Counts, pod: usize, node: usize) -> bool {
        let mut all = self.pods[pod].matches.iter().filter_map(|&it| self.count(counts, it, node));
        all.any(|count| count.seeking > 0 && count.matching == 0)
    }

    /// Returns the test of a node for a pod that is on none. `gone` marks the removed nodes.
    pub(super) fn filter<'s>(
        &'s self,
        counts: &'s Counts,
        (index, pod): (usize, &Pod),
        gone: &[bool],
    ) -> impl Fn(usize) -> Result<(), Obstacle> + use<'s> {
        let Membership { matches, seeks, avoids, spreads } = &self.pods[index];
        let most = |(&group, spread): (&usize, &Spread)| {
            let own = i32::from(matches.contains(&group));
            let skew = i32::try_from(spread.max_skew).unwrap_or(i32::MAX);
            (group, self.fewest(counts, group, spread, gone).saturating_add(skew) - own)
        };
        let most: Vec<_> = spreads.iter().zip(&pod.spread).map(most).collect();
        move |node| {
            let count = |group: &usize| self.count(counts, *group, node);
            // The first pod of a group that seeks only itself may go anywhere.
            let is_first =
                |it| matches.contains(it) && counts.matching.get(it).is_none_or(|&all| all == 0);
            if matches.iter().filter_map(count).any(|count| count.avoiding > 0)
                || avoids.iter().filter_map(count).any(|count| count.matching > 0)
            {
                Err(Obstacle::AntiAffinity)
            } else if !seeks
                .iter()
                .all(|it| count(it).is_some_and(|n| n.matching > 0 || is_first(it)))
            {
                Err(Obstacle::Affinity)
            } else if !most.iter().all(|(it, most)| count(it).is_some_and(|n| n.matching <= *most))
            {
                Err(Obstacle::Spread)
            } else {
                Ok(())
            }
        }
    }

    /// The pods in the group's emptiest domain, or none if there are too few domains.
    fn fewest(&self, counts: &Counts, group: usize, spread: &Spread, gone: &[bool]) -> i32 {
        let is_per_node = spread.term.topology_key == HOSTNAME;
        let (mut fewest, mut domains) = (i32::MAX, 0);
        for &domain in &self.views[self.groups[group].view].domains {
            if !(is_per_node && gone[domain as usize]) {
                let count = counts.by_domain.get(&(group, domain)).map_or(0, |it| it.matching);
                (fewest, domains) = (fewest.min(count), domains + 1);
            }
            if fewest == 0 {
                break;
            }
        }
        if domains < spread.min_domains.max(1) { 0 } else { fewest }
    }
}

impl<'a> ViewKey<'a> {
    fn new(pod: &'a Pod, term: &'a Term, spread: Option<&Spread>) -> Self {
        let keys = pod.spread.iter().map(|it| it.term.topology_key.as_str());
        Self {
            key: &term.topology_key,
            keys: keys.filter(|_| spread.is_some()).collect(),
            affinity: spread.filter(|it| it.honours_affinity).map_or(&[], |_| &pod.node_affinity),
            tolerations: spread.filter(|it| it.honours_taints).map(|_| &*pod.tolerations),
        }
    }
}

impl View {
    fn new(nodes: &[Node], pod: &Pod, view: &ViewKey<'_>) -> Self {
        let mut named = Interned::default();
        let domain = |(index, node): (u32, &Node)| {
            let counts = view.keys.iter().all(|&key| node.labels.get(key).is_some())
                && node.is_in_all(view.affinity)
                && (view.tolerations.is_none() || pod.tolerates(node));
            let position =
                named.index(node.labels.get(view.key).filter(|_| counts)?.clone(), || index);
            Some(named.values[position])
        };
        Self { domain_of: (0..).zip(nodes).map(domain).collect(), domains: named.values }
    }
}

/// Values that are made once for each key, and known by their position.
#[derive(Debug)]
struct Interned<K, V> {
    positions: HashMap<K, usize>,
    values: Vec<V>,
}

impl<K, V> Default for Interned<K, V> {
    fn default() -> Self {
        Self { positions: HashMap::default(), values: Vec::new() }
    }
}

impl<K: Eq + Hash, V> Interned<K, V> {
    fn index(&mut self, key: K, make: impl FnOnce() -> V) -> usize {
        *self.positions.entry(key).or_insert_with(|| {
            self.values.push(make());
            self.values.len() - 1
        })
    }
}
