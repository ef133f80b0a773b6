//! A namespace's LimitRanges, quota and disruption budget, as Kubernetes applies them.

use std::collections::BTreeMap;

use headroom_model::{Allotment, Amount, Namespace, Size};
use headroom_sizing::{
    engine::Input,
    facts::{
        DisruptionBudget, LimitRatio, NamespaceFacts, PodFacts, Quota, QuotaScope, Range,
        Requirement,
        ResizeCondition::{Deferred, Infeasible},
        Role, Selector,
    },
    outcome::PodWrite,
};

use super::{World, invariants::sizes, kubelet::restarts};

/// The namespace that tests set rules for. The others have none.
pub(super) const SHOP: &str = "shop";

#[derive(Default)]
pub(super) struct Rules {
    /// The facts that the controller was last told.
    pub(super) facts: NamespaceFacts,
    hard: Size,
    terminating_only: bool,
    /// The `minAvailable` of each workload's disruption budget.
    budgets: BTreeMap<usize, usize>,
}

/// What Kubernetes counts for a pod of these sizes. Tests list no sidecar before an init container.
pub(super) fn total(pod: &PodFacts, sizes: &[Size]) -> Size {
    let size = |at: usize| sizes.get(at).copied().unwrap_or(pod.containers[at].spec);
    (0..pod.containers.len()).fold(Size::default(), |total, at| match pod.containers[at].role {
        Role::App | Role::Sidecar => plus(total, size(at)),
        Role::Init { .. } => total.union(size(at)),
        Role::Pod => total.union(size(at)).at_most(size(at)),
    })
}

pub(super) fn specs(pod: &PodFacts) -> Vec<Size> {
    pod.containers.iter().map(|container| container.spec).collect()
}

fn plus(one: Size, other: Size) -> Size {
    fn resource<A: Amount>(one: Allotment<A>, other: Allotment<A>) -> Allotment<A> {
        let add = |one: Option<A>, other| one.into_iter().chain(other).reduce(A::add);
        Allotment { request: add(one.request, other.request), limit: add(one.limit, other.limit) }
    }
    Size { cpu: resource(one.cpu, other.cpu), memory: resource(one.memory, other.memory) }
}

fn is_in_range<A: Amount>(size: Allotment<A>, range: Range<A>) -> bool {
    let Allotment { request, limit } = size;
    let ratio = request.zip(limit).map(|(low, high)| high.get() as f64 / low.get() as f64);
    let is_above = |min| request >= Some(min) && limit.is_none_or(|limit| limit >= min);
    let is_below = |max| limit.is_some_and(|limit| limit <= max) && request <= Some(max);
    let is_within = |LimitRatio(most)| ratio.is_some_and(|ratio| ratio * 1000.0 <= most as f64);
    range.min.is_none_or(is_above)
        && range.max.is_none_or(is_below)
        && range.max_ratio.is_none_or(is_within)
}

impl World {
    pub(crate) fn change_namespace(&mut self, change: impl FnOnce(&mut NamespaceFacts)) {
        change(&mut self.rules.facts);
        self.send(Input::Namespace(SHOP.into(), self.rules.facts.clone()));
    }

    /// Sets a quota that has this much room now.
    pub(crate) fn set_quota(&mut self, room: Size) {
        self.rules.hard = room.at_least(plus(room, self.quota_used(None)));
        self.publish_rules();
    }

    pub(crate) fn scope_quota_to_terminating_pods(&mut self) {
        let room = self.rules.hard.less(self.quota_used(None));
        self.rules.terminating_only = true;
        self.set_quota(room);
    }

    pub(crate) fn set_budget(&mut self, workload: usize, min_available: usize) {
        self.rules.budgets.insert(workload, min_available);
        self.publish_rules();
    }

    /// The fewest replicas of which the workload's budget lets one be evicted.
    pub(super) fn least_for_budget(&self, workload: usize) -> u32 {
        self.rules.budgets.get(&workload).map_or(1, |&least| least as u32 + 1)
    }

    /// Brings the status of the quota and of the budgets up to date.
    pub(super) fn publish_rules(&mut self) {
        let Rules { hard, terminating_only, budgets, facts } = &self.rules;
        let quota = (*hard != Size::default()).then(|| Quota {
            scopes: Vec::from_iter(terminating_only.then_some(QuotaScope::Terminating(true))),
            room: hard.less(self.quota_used(None)),
        });
        let budgets = budgets.iter().map(|(&workload, &least)| {
            let name = &self.workloads[workload].id.name;
            let ready =
                self.replicas(workload).into_iter().filter(|&pod| self.pods[pod].facts.ready);
            DisruptionBudget {
                name: name.clone(),
                selector: Selector(vec![("app".into(), Requirement::In(vec![name.to_string()]))]),
                least_replicas: least as u32 + 1,
                allows_disruption: ready.count() > least,
            }
        });
        let (quotas, budgets) = (Vec::from_iter(quota), budgets.collect::<Vec<_>>());
        if *facts.quotas != quotas || *facts.disruption_budgets != budgets {
            self.change_namespace(|shop| {
                (shop.quotas, shop.disruption_budgets) = (quotas.into(), budgets.into())
            });
        }
    }

    fn is_under_quota(&self, pod: &PodFacts) -> bool {
        pod.id.namespace == Namespace::from(SHOP)
            && (pod.scopes.terminating || !self.rules.terminating_only)
    }

    /// Returns the quota's usage now or, given a write, after that and all others in flight.
    fn quota_used(&self, write: Option<&PodWrite>) -> Size {
        let pods = self.pods.iter().filter(|pod| !pod.deleted && self.is_under_quota(&pod.facts));
        let usage = pods.map(|pod| {
            // One that was made for an earlier version of the pod will end in a conflict.
            let pending = self.pending.iter().filter(|other| other.version == pod.facts.version);
            let mut writes = write.into_iter().chain(pending.filter(|_| write.is_some()));
            let next = sizes(pod, writes.find(|write| write.pod == pod.facts.id));
            let held = pod.facts.containers.iter().zip(next).map(|(container, next)| {
                next.at_least(container.spec).at_least(container.actual.unwrap_or_default())
            });
            total(&pod.facts, &held.collect::<Vec<_>>())
        });
        usage.fold(Size::default(), plus)
    }

    fn suits_ranges(&self, pod: &PodFacts, sizes: &[Size]) -> bool {
        let NamespaceFacts { container_range, pod_range, container_defaults, .. } =
            &self.rules.facts;
        let all = sizes.iter().zip(&pod.containers).filter(|(_, facts)| facts.role != Role::Pod);
        let mut all = all.map(|(size, _)| size);
        let total = total(pod, sizes);
        let each = all.all(|size| {
            is_in_range(size.cpu, container_range.cpu)
                && is_in_range(size.memory, container_range.memory)
                && size.union(*container_defaults).at_most(*size) == *size
        });
        pod.id.namespace != Namespace::from(SHOP)
            || (each
                && is_in_range(total.cpu, pod_range.cpu)
                && is_in_range(total.memory, pod_range.memory))
    }

    pub(super) fn check_namespace_takes(&self, index: usize, write: &PodWrite) {
        let pod = &self.pods[index];
        let next = sizes(pod, Some(write));
        assert!(
            write.resize.is_empty() || self.suits_ranges(&pod.facts, &next),
            "the namespace refuses a resize for its LimitRanges: {write:?} {:?}",
            self.rules.facts
        );
        let unchanged = PodWrite { resize: Vec::new(), ..write.clone() };
        let [before, after] = [&unchanged, write].map(|write| self.quota_used(Some(write)));
        assert!(
            !self.rules.hard.at_least(before).is_below(after),
            "the namespace refuses a resize for its quota of {}, with {after}: {write:?}",
            self.rules.hard
        );
    }

    /// What the API server and the scheduler take as the user wrote it, they take as it is admitted.
    pub(super) fn check_admission(&self, written: &PodFacts, admitted: &PodFacts) {
        let [given, sized] = [written, admitted].map(specs);
        assert!(
            self.suits_ranges(written, &sized) || !self.suits_ranges(written, &given),
            "the namespace refuses a new pod for its LimitRanges: {sized:?}"
        );
        let [given, sized] = [given, sized].map(|sizes| total(written, &sizes));
        let bounded = self.rules.hard.at_most(given).at_least(given);
        assert!(
            !self.is_under_quota(written) || !bounded.is_below(sized),
            "the namespace may refuse a new pod for its quota: {sized}"
        );
        let fits = |size: Size, node: &super::Node| {
            size.cpu.request <= Some(node.facts.allocatable.cpu)
                && size.memory.request <= Some(node.facts.allocatable.memory)
        };
        let mut nodes = self.nodes.iter().filter(|node| fits(given, node)).peekable();
        assert!(
            nodes.peek().is_none() || nodes.any(|node| fits(sized, node)),
            "a new pod of {sized} fits no node"
        );
    }

    /// A pod is out of service from when a resize that restarts it is sent.
    pub(super) fn check_budget(&self, index: usize, write: &PodWrite) {
        let is_restarted = |index: usize, write: Option<&PodWrite>| {
            let pod = &self.pods[index];
            let mut each = pod.containers().zip(sizes(pod, write));
            each.any(|((container, run), size)| restarts(container, run.enforced, size))
        };
        let pod = &self.pods[index];
        let Some(&least) = self.rules.budgets.get(&pod.workload) else { return };
        if !pod.facts.ready || is_restarted(index, None) || !is_restarted(index, Some(write)) {
            return;
        }
        let serving = self.replicas(pod.workload).into_iter().filter(|&other| {
            let facts = &self.pods[other].facts;
            let write = self.pending.iter().find(|write| write.pod == facts.id);
            let is_refused = matches!(facts.resize, Some(Deferred(_) | Infeasible(_)));
            other != index && facts.ready && (is_refused || !is_restarted(other, write))
        });
        assert!(serving.count() >= least, "a restart breaks a disruption budget: {write:?}");
    }
}
