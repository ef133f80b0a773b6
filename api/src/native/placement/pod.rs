//! What a pod asks of its node and of other pods.

use headroom_model::{Capacity, Namespace, Timestamp};
use headroom_sizing::{
    facts::{Labels, PodFacts, Requirement, Selector, WorkloadKind},
    packing::{self, Amounts, Mobility, NodeSelector, Obstacle, Spread, Term, Toleration},
};
use k8s_openapi::{
    api::core::v1::{self, Pod, PodAffinityTerm, PodSpec, TopologySpreadConstraint},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::ResourceExt;

use super::{Volume, count, node_selector};
use crate::native::{self, labels, namespace::selector};

/// The resources that the packing counts.
const COUNTED: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

/// Lists the names of the pod's `PersistentVolumeClaim`s.
pub fn claim_names(pod: &Pod) -> impl Iterator<Item = String> {
    pod.spec.iter().flat_map(|spec| &spec.volumes).flatten().filter_map(|volume| {
        let ephemeral = || format!("{}-{}", pod.name_any(), volume.name);
        let named = volume.persistent_volume_claim.as_ref().map(|claim| claim.claim_name.clone());
        named.or_else(|| volume.ephemeral.as_ref().map(|_| ephemeral()))
    })
}

/// Returns a pod with no node yet, and its requests but for CPU and memory. `volumes` has an entry
/// for each of its claims.
pub fn pod(
    pod: &Pod,
    facts: &PodFacts,
    volumes: &[Option<&Volume>],
    now: Timestamp,
) -> Option<(packing::Pod, Amounts)> {
    let (spec, labels) = (pod.spec.as_ref()?, labels(&pod.metadata));
    let (rules, namespace) = (spec.affinity.as_ref(), &facts.id.namespace);
    let [affinity, anti_affinity] = [
        rules.and_then(|it| {
            it.pod_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_deref()
        }),
        rules.and_then(|it| {
            it.pod_anti_affinity
                .as_ref()?
                .required_during_scheduling_ignored_during_execution
                .as_deref()
        }),
    ]
    .map(Option::unwrap_or_default);
    let node_affinity = node_affinity(spec);
    let reach: Option<Vec<_>> = volumes.iter().map(|&volume| volume?.reach.clone()).collect();
    let lacks = [
        (node_affinity.is_none(), "a node affinity that compares numbers"),
        (reach.is_none(), "a volume whose nodes are not known"),
        (affinity.len() > 1, "several terms of pod affinity"),
        (
            affinity.iter().any(selects_namespaces),
            "a pod affinity that selects namespaces by label",
        ),
    ];
    let unmodelled = unmodelled(spec).or(lacks.iter().find(|it| it.0).map(|it| it.1));

    let kind = facts.workload.as_ref().map(|owner| &owner.kind);
    let is_static = pod.annotations().contains_key("kubernetes.io/config.mirror");
    let mobility = match unmodelled {
        _ if is_static || kind == Some(&WorkloadKind::DaemonSet) => Mobility::Daemon,
        Some(what) => Mobility::Fixed(Obstacle::NotModelled(what)),
        None if facts.node.as_str().is_empty() => Mobility::Movable,
        None if facts.do_not_disrupt_until > Some(now) => Mobility::Fixed(Obstacle::DoNotDisrupt),
        None if !has_controller(pod) => Mobility::Fixed(Obstacle::NoController),
        None => Mobility::Movable,
    };
    let constraints = spec.topology_spread_constraints.iter().flatten();
    let placed = packing::Pod {
        node: None,
        namespace: namespace.clone(),
        mobility,
        tolerations: spec.tolerations.iter().flatten().filter_map(toleration).collect(),
        node_affinity: node_affinity.unwrap_or_default(),
        volumes: reach.unwrap_or_default().concat(),
        affinity: affinity.iter().map(|it| term(it, namespace)).collect(),
        anti_affinity: anti_affinity.iter().map(|it| term(it, namespace)).collect(),
        spread: constraints.filter_map(|it| spread(it, namespace, &labels)).collect(),
        labels,
    };
    // Init containers are added in, which can only overstate it.
    let requests = native::containers(spec).map(|(it, _)| it.resources.as_ref()?.requests.as_ref());
    let storage =
        requests.map(|list| count(list, "ephemeral-storage")).fold(0, u64::saturating_add);
    let attached = volumes.iter().flatten().filter(|volume| volume.is_exclusive).count();
    Some((placed, Amounts::new(Capacity::default(), 1, storage, attached as u64)))
}

fn has_controller(pod: &Pod) -> bool {
    pod.owner_references().iter().any(|owner| owner.controller == Some(true))
}

/// Names something in the spec that the scheduler heeds, and the packing does not.
fn unmodelled(spec: &PodSpec) -> Option<&'static str> {
    let containers = || native::containers(spec).map(|(container, _)| container);
    let resources = containers().filter_map(|it| it.resources.as_ref()).chain(&spec.resources);
    let mut names = resources.flat_map(|it| &it.requests).flat_map(|list| list.keys());
    let mut ports = containers().flat_map(|container| &container.ports).flatten();
    let features = [
        (names.any(|name| !COUNTED.contains(&name.as_str())), "an extended resource"),
        (ports.any(|port| port.host_port > Some(0)), "a host port"),
        (spec.resource_claims.iter().flatten().next().is_some(), "a resource claim"),
        (spec.scheduling_gates.iter().flatten().next().is_some(), "a scheduling gate"),
        (spec.scheduler_name.iter().any(|name| name != "default-scheduler"), "its own scheduler"),
    ];
    features.into_iter().find_map(|(has, what)| has.then_some(what))
}

fn node_affinity(spec: &PodSpec) -> Option<Vec<NodeSelector>> {
    let labels = spec.node_selector.iter().flatten();
    let labels = labels.map(|(key, value)| (key.clone(), Requirement::In(vec![value.clone()])));
    let affinity = spec.affinity.as_ref().and_then(|rules| rules.node_affinity.as_ref());
    let required =
        affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
    required
        .map(node_selector)
        .into_iter()
        .chain([Some(vec![Selector(labels.collect())])])
        .collect()
}

/// Reads a toleration. One that compares numbers is left out, and so tolerates nothing.
fn toleration(toleration: &v1::Toleration) -> Option<Toleration> {
    let set = |part: &Option<String>| part.clone().filter(|text| !text.is_empty());
    let value = match set(&toleration.operator).as_deref() {
        Some("Exists") => None,
        Some("Equal") | None => Some(toleration.value.clone().unwrap_or_default()),
        Some(_) => return None,
    };
    Some(Toleration { key: set(&toleration.key), value, effect: set(&toleration.effect) })
}

fn selects_namespaces(term: &PodAffinityTerm) -> bool {
    term.namespace_selector.as_ref().is_some_and(|it| selector(it) != Some(Selector::default()))
}

/// Reads a term. A selector of namespaces is taken to select all, which can only rule out more nodes.
fn term(term: &PodAffinityTerm, own: &Namespace) -> Term {
    let mut listed: Vec<_> =
        term.namespaces.iter().flatten().map(|it| it.as_str().into()).collect();
    if listed.is_empty() {
        listed.push(own.clone());
    }
    Term {
        namespaces: term.namespace_selector.is_none().then_some(listed),
        selector: pods(term.label_selector.as_ref()),
        topology_key: term.topology_key.clone(),
    }
}

/// Reads a selector of pods. A missing one selects none.
fn pods(written: Option<&LabelSelector>) -> Selector {
    let none = || Selector(vec![(String::new(), Requirement::In(Vec::new()))]);
    written.and_then(selector).unwrap_or_else(none)
}

fn spread(rule: &TopologySpreadConstraint, own: &Namespace, labels: &Labels) -> Option<Spread> {
    let mut selector = pods(rule.label_selector.as_ref());
    selector.0.extend(rule.match_label_keys.iter().flatten().filter_map(|key| {
        Some((key.clone(), Requirement::In(vec![labels.get(&**key)?.to_string()])))
    }));
    let (namespaces, topology_key) = (Some(vec![own.clone()]), rule.topology_key.clone());
    (rule.when_unsatisfiable == "DoNotSchedule").then(|| Spread {
        term: Term { namespaces, selector, topology_key },
        max_skew: rule.max_skew.unsigned_abs(),
        min_domains: rule.min_domains.unwrap_or(1).unsigned_abs(),
        honours_affinity: rule.node_affinity_policy.as_deref() != Some("Ignore"),
        honours_taints: rule.node_taints_policy.as_deref() == Some("Honor"),
    })
}
