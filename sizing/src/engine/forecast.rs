//! Asks the planner where each pod of a workload would end up under Auto.

use std::collections::{BTreeMap, BTreeSet};

use headroom_model::{Amount, Bytes, Millicores, Resource, Size, SmallMap, Timestamp};

use super::workload::is_sized_between_runs;
use crate::{
    facts::NodeFacts,
    outcome::{Advice, Grade, Hold, OutOfReach, Reach, Requests, worth},
    plan::{Constraints, Horizon, Offer, Plan, Planner, add_requests, objection_to_a_restart},
    recommend::Rule,
    record::Slot,
    settings::Allowance,
    state::{Cluster, Container, Node, Pod, QuotaRoom, Sizable, Workload},
    template,
};

struct Forecast<'a> {
    cluster: &'a Cluster,
    workload: &'a Workload,
    /// The recommender's targets, before the policy's limits.
    targets: SmallMap<Slot, Size>,
    goal: Goal,
    /// The goal for a manifest, where that is another.
    lasting: Option<Goal>,
    replicas: u32,
    now: Timestamp,
    slots: BTreeMap<Slot, Totals>,
}

/// The sizes that the planner is asked for.
#[derive(Clone, PartialEq)]
struct Goal {
    /// The sizes at which the recommender's steps end.
    settled: SmallMap<Slot, Size>,
    /// The targets that rest on enough usage, for the requests that a pod lacks.
    known_targets: SmallMap<Slot, Size>,
}

impl Goal {
    /// Returns the goal with CPU for the busy hours, or `None` if it already has that.
    fn lasting(&self, advice: &SmallMap<Slot, Advice>) -> Option<Self> {
        let mut lasting = self.clone();
        for (slot, size) in lasting.settled.iter_mut().chain(lasting.known_targets.iter_mut()) {
            let advised = &advice[slot].recommendation;
            if let (Some(cpu), None) = (advised.lasting_cpu, advised.collecting) {
                size.cpu = size.cpu.at_least(cpu);
            }
        }
        (lasting != *self).then_some(lasting)
    }
}

/// Where each container of one pod would end up.
struct Outlook {
    baselines: Vec<Size>,
    /// The baselines with the guard's raises.
    sizes: Vec<Size>,
    templates: Vec<Size>,
    holds: Vec<Vec<Hold>>,
}

/// The totals of one slot, over the pods that have been added so far.
#[derive(Default)]
struct Totals {
    size: Size,
    template: Size,
    requests: Requests,
    holds: BTreeSet<Hold>,
    keeps_exiting: bool,
}

/// Fills in each advice's [`Reach`].
pub(super) fn forecast(
    cluster: &Cluster,
    workload: &Workload,
    advice: &mut SmallMap<Slot, Advice>,
    now: Timestamp,
) {
    if advice.is_empty() {
        return;
    }
    let targets = advice.iter().map(|(slot, advice)| (slot.clone(), advice.recommendation.target));
    let goal = Goal {
        settled: workload.sizes_after(advice, |advised| advised.settled),
        known_targets: targets
            .clone()
            .filter(|(slot, _)| advice[slot].recommendation.collecting.is_none())
            .collect(),
    };
    let mut forecast = Forecast {
        cluster,
        workload,
        targets: targets.collect(),
        goal,
        lasting: None,
        replicas: advice.values().map(|advice| advice.replicas).max().unwrap_or(0),
        now,
        slots: BTreeMap::new(),
    };
    // Each step starts from the last accepted size, so they end at one that no pod can take.
    let mut next = workload.sizes_after(advice, |advised| advised.next);
    for (slot, size) in next.iter_mut().filter(|(slot, _)| advice[*slot].role.is_init()) {
        *size = forecast.goal.settled[slot];
    }
    let is_stepwise = next != forecast.goal.settled && !is_sized_between_runs(cluster, workload);
    let mut pods = cluster.live_pods(&workload.id).peekable();
    let takes_next = |(pod, node)| forecast.takes(pod, node, &next);
    if is_stepwise && pods.peek().is_some() && !pods.any(takes_next) {
        forecast.goal.settled = next;
    }
    forecast.lasting = forecast.goal.lasting(advice);
    for (pod, node) in cluster.live_pods(&workload.id) {
        if workload.id.kind.is_batch() {
            forecast.add(&pod.unstarted(pod.originals()), node, false);
        } else {
            forecast.add(pod, node, true);
        }
    }
    // Between a CronJob's runs, or scaled to zero, the template stands in for the pods.
    if forecast.replicas == 0 {
        let namespace = cluster.namespaces.get(&workload.id.namespace);
        let pod = Pod::from_template(workload, namespace, now);
        for class in advice.keys().map(Slot::node_class).collect::<BTreeSet<_>>() {
            let mut node = Node::default();
            node.facts = Some(NodeFacts { class: class.map(Into::into), ..NodeFacts::default() });
            forecast.add(&pod, &node, false);
        }
    }
    for (slot, advice) in advice.iter_mut() {
        advice.reach = forecast.reach(slot, advice);
    }
}

impl Forecast<'_> {
    fn takes(&self, pod: &Pod, node: &Node, sizes: &SmallMap<Slot, Size>) -> bool {
        let (workload, constraints) = (self.workload, self.constraints(pod));
        let wanted = workload.baselines_for(pod, node, sizes);
        let is_there = wanted == pod.baselines() && workload.record.trial.is_some();
        let planner = Planner::new(pod, Some(node), workload, &constraints, self.now);
        is_there || matches!(planner.offer(wanted), Offer::Sizes { .. })
    }

    fn add(&mut self, pod: &Pod, node: &Node, is_running: bool) {
        let workload = self.workload;
        let slot = |container: &Container| workload.slot(container, node);
        let slots: Vec<_> = pod.containers.iter().map(slot).collect();
        // One pod is enough to find the holds between the settled size and the target.
        let is_first = slots.iter().any(|slot| !self.slots.contains_key(slot));
        let Outlook { baselines, sizes, mut templates, mut holds } =
            self.outlook((pod, node), is_running, &self.goal, is_first.then_some(&self.targets));
        if let Some(lasting) = &self.lasting {
            templates = self.outlook((pod, node), is_running, lasting, None).templates;
        }

        let specs = pod.specs();
        for (index, slot) in slots.into_iter().enumerate() {
            let target = self.targets.get(&slot).copied().unwrap_or_default();
            let (container, totals) = (&pod.containers[index], self.slots.entry(slot).or_default());
            if !container.record.pinned {
                totals.size = totals.size.union(baselines[index]);
                totals.template = totals.template.union(templates[index]);
            }
            totals.holds.extend(holds[index].drain(..));
            totals.keeps_exiting |= workload.keeps_exiting(container, self.now);
            totals.count::<Millicores>(pod, index, [&specs, &sizes], target);
            totals.count::<Bytes>(pod, index, [&specs, &sizes], target);
        }
    }

    /// Plans the pod's way to `goal`. The holds also say what keeps it from the sizes `beyond` that.
    fn outlook(
        &self,
        (pod, node): (&Pod, &Node),
        is_running: bool,
        goal: &Goal,
        beyond: Option<&SmallMap<Slot, Size>>,
    ) -> Outlook {
        let (workload, constraints) = (self.workload, self.constraints(pod));
        let planner =
            Planner::new(pod, is_running.then_some(node), workload, &constraints, self.now);
        let offer = |sizes| match &constraints.planned {
            Some(hold) => Offer::Barred(hold.clone()),
            None => planner.offer(workload.baselines_for(pod, node, sizes)),
        };
        let (settled, whole) = (offer(&goal.settled), beyond.map_or(Offer::Nothing, offer));
        let is_looping = workload.has_crash_loop(pod, self.now);
        let stays = pod.off_limits(workload).or_else(|| pod.kubelet_hold()).is_some() || is_looping;
        let (mut baselines, mut sizes) = match &settled {
            Offer::Sizes { baselines, plan, .. } => (baselines.clone(), plan.sizes.clone()),
            _ if stays => (pod.baselines(), pod.specs()),
            _ => (pod.baselines(), planner.plan(&pod.baselines()).sizes),
        };
        let mut holds: Vec<Vec<_>> = (0..pod.containers.len())
            .map(|index| settled.holds(index).iter().chain(whole.holds(index)).cloned().collect())
            .collect();
        // What only a new pod can get is reached as pods are replaced.
        let is_for_new_pods =
            |it: &Container| it.has_finished() || planner.objection_to_any_resize(it).is_some();
        if is_running && !stays && pod.containers.iter().any(is_for_new_pods) {
            let next = self.successor(pod, node, goal);
            for index in
                (0..pod.containers.len()).filter(|&at| is_for_new_pods(&pod.containers[at]))
            {
                (baselines[index], sizes[index]) = (next.sizes[index], next.sizes[index]);
                holds[index].clone_from(&next.holds[index]);
            }
        }
        let mut templates = template::sizes(workload, pod, &baselines);
        if workload.settings.add_missing_requests
            && pod.lasting().any(|it| lacks_a_request(it.record.original))
        {
            let new = (pod.successor(), node);
            let (new, refusals) =
                add_requests(self.cluster, workload, new, &goal.known_targets, self.now);
            for (index, added) in new.specs().into_iter().enumerate() {
                for size in [&mut baselines[index], &mut templates[index]] {
                    *size = added.at_most(*size).union(*size);
                }
                holds[index].extend(refusals.iter().cloned());
            }
        }
        Outlook { baselines, sizes, templates, holds }
    }

    /// Plans the pod that would replace this one.
    fn successor(&self, pod: &Pod, node: &Node, goal: &Goal) -> Plan {
        let (workload, new) = (self.workload, pod.successor());
        let quota = Constraints::on_new_pod(self.cluster, &new, workload, self.now).quota;
        let constraints = Constraints { quota, ..self.constraints(&new) };
        if !workload.settings.initial_sizing {
            return Plan {
                sizes: pod.specs(),
                holds: vec![vec![Hold::InitialSizingOff]; pod.containers.len()],
            };
        }
        let wanted = workload.baselines_for(&new, node, &goal.settled);
        Planner::new(&new, None, workload, &constraints, self.now).plan(&wanted)
    }

    /// Returns the constraints without temporary obstacles. The replicas share the quotas equally.
    fn constraints(&self, pod: &Pod) -> Constraints {
        let Workload { id, facts, settings, record, .. } = self.workload;
        let quota = self.cluster.quotas.room(pod, self.now);
        let share = |room: Size| {
            let part = 1.0 - 1.0 / f64::from(self.replicas.max(1));
            let others = Size {
                cpu: room.cpu.merge(room.cpu, |left, _| left.scale(part)),
                memory: room.memory.merge(room.memory, |left, _| left.scale(part)),
            };
            room.less(others)
        };
        let conflict = facts.conflicting_vpa.clone().map(Hold::VpaConflict);
        let is_unsized = id.kind.is_batch() && !settings.initial_sizing;
        Constraints {
            growth: None,
            planned: conflict.or(is_unsized.then_some(Hold::InitialSizingOff)),
            reduction: None,
            restart: (objection_to_a_restart(self.cluster, pod, self.workload, self.now))
                .filter(|hold| *hold != Hold::Restarting),
            quota: QuotaRoom { spare: share(quota.spare), ..quota },
            budget: Allowance::default(),
            node_room: record.node_room.unwrap_or_default(),
            horizon: Horizon::Settled,
            ..Constraints::on_workload(self.cluster, self.workload, self.now)
        }
    }

    fn reach(&mut self, slot: &Slot, advice: &Advice) -> Reach {
        let totals = self.slots.remove(slot).unwrap_or_default();
        let (original, prices) = (advice.original, &self.workload.settings.prices);
        let is_known = advice.recommendation.collecting.is_none();
        let is_unreserved = self.needs_requests(advice) && lacks_a_request(advice.in_force);
        let grade = match (totals.keeps_exiting || is_unreserved, is_known) {
            (true, _) => Some(Grade::F),
            (false, known) => known.then(|| Grade::of(totals.requests)),
        };
        let requests = if advice.replicas == 0 { Requests::default() } else { totals.requests };
        let out_of_reach = [
            self.out_of_reach::<Millicores>(slot, advice, &totals, requests),
            self.out_of_reach::<Bytes>(slot, advice, &totals, requests),
        ];
        // Where the user has resized every pod, none has a planned size.
        let or_original = |size| if size == Size::default() { original } else { size };
        Reach {
            size: or_original(totals.size),
            template: or_original(totals.template),
            requests,
            monthly_savings: requests.monthly_savings(prices),
            grade,
            out_of_reach: out_of_reach.into_iter().flatten().filter(|_| is_known).collect(),
        }
    }

    /// Whether nothing else reserves room for the container.
    fn needs_requests(&self, advice: &Advice) -> bool {
        advice.role.lasts() && !self.workload.facts.has_pod_level_resources()
    }

    fn out_of_reach<A: Sizable>(
        &self,
        slot: &Slot,
        advice: &Advice,
        totals: &Totals,
        requests: Requests,
    ) -> Option<OutOfReach> {
        let settings = &self.workload.settings;
        let request = |size: &Size| A::of(size).request;
        let target = request(&advice.recommendation.target)?;
        if request(&advice.original).is_none() {
            let is_about_adding = |hold: &&Hold| {
                settings.add_missing_requests
                    && **hold != Hold::QosClass
                    && hold.bears_on(A::RESOURCE)
            };
            let hold = totals.holds.iter().find(is_about_adding).cloned();
            let holds = vec![hold.unwrap_or(Hold::NoRequest(A::RESOURCE))];
            let is_missing = self.needs_requests(advice) && request(&totals.size).is_none();
            return is_missing.then_some(OutOfReach {
                resource: A::RESOURCE,
                holds,
                monthly_savings: 0.0,
            });
        }
        let Requests { reachable, recommended, .. } = totals.requests;
        if A::capacity(reachable) == A::capacity(recommended) {
            return None;
        }
        let is_kept = !A::tuning(&settings.container(&slot.container).tuning).allow_decrease
            && Some(target) < request(&advice.original);
        let floor = request(&self.workload.record.floor(slot));
        let is_floored = floor > request(&advice.recommendation.settled);
        let limit = A::of(&advice.recommendation.target).limit;
        let lacks_bursts = A::RESOURCE == Resource::Cpu
            && advice.recommendation.cpu_steps.iter().any(|step| step.rule == Rule::BurstsUnknown)
            && request(&totals.size) == limit;
        let mut holds: Vec<_> =
            (is_kept.then_some(Hold::DecreaseNotAllowed(A::RESOURCE)).into_iter())
                .chain(lacks_bursts.then_some(Hold::BurstsUnknown))
                .chain(is_floored.then_some(Hold::RevertFloor))
                .chain(totals.holds.iter().filter(|hold| hold.bears_on(A::RESOURCE)).cloned())
                .collect();
        holds.dedup_by_key(|hold| hold.reason());
        let monthly_savings =
            worth(A::RESOURCE, requests.reachable, requests.recommended, &settings.prices);
        (!holds.is_empty()).then_some(OutOfReach { resource: A::RESOURCE, holds, monthly_savings })
    }
}

fn lacks_a_request(size: Size) -> bool {
    size.cpu.request.is_none() || size.memory.request.is_none()
}

impl Totals {
    /// Adds one pod's container, as it is now and as it would be.
    fn count<A: Sizable>(&mut self, pod: &Pod, index: usize, sizes: [&[Size]; 2], target: Size) {
        let [now, then] = sizes;
        let original = |index: usize| pod.containers[index].record.original;
        let Some(written) = A::of(&pod.containers[index].record.written()).request else { return };
        let total =
            |size_of: &dyn Fn(usize) -> Size| pod.total::<A>(size_of).request.unwrap_or_default();
        // An init container, or the pod as a whole, has only what it adds to the others' requests.
        let [without, with] = [index, index + 1]
            .map(|end| total(&|at| if at < end { original(at) } else { Size::default() }));
        let given = with - without;
        // Each container is credited with what its change adds to those of the ones after it.
        let counted = |size_of: &dyn Fn(usize) -> Size| {
            let [before, after] = [index + 1, index]
                .map(|first| total(&|at| if at >= first { size_of(at) } else { original(at) }));
            given + after - before
        };
        let at_target = counted(&|at| if at == index { target } else { then[at] });
        let counts_in_full = pod.containers[index].facts.role.lasts() && pod.pod_level().is_none();
        let advised =
            if counts_in_full { A::of(&target).request.unwrap_or(written) } else { at_target };
        if at_target > advised {
            self.holds.insert(Hold::InitContainer(A::RESOURCE));
        }
        let Requests { original, current, reachable, recommended } = &mut self.requests;
        let amounts = [given, counted(&|at| now[at]), counted(&|at| then[at]), advised];
        for (sum, amount) in [original, current, reachable, recommended].into_iter().zip(amounts) {
            *A::capacity_mut(sum) = A::capacity(*sum) + amount;
        }
    }
}
