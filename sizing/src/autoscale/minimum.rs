//! Chooses an HPA's `minReplicas`, and says what tuning the HPA would free.
//!
//! The minimum is half of the most replicas that the load has needed, so that a sudden return of
//! that load at most doubles a pod's share until the HPA has scaled.

use headroom_model::{Amount, Bytes, Capacity, Millicores, Resource, SmallMap, Timestamp};

use super::tuning::threshold;
use crate::{
    facts::{Hpa, HpaTarget, Scaling, WorkloadId},
    outcome::{Advice, HpaAdvice, worth},
    plan::Constraints,
    record::{HpaRecord, MinPhase, Slot},
    state::{Cluster, Node, Pod, Sizable, Workload},
};

/// Notes the HPA's load, takes back a lower minimum that no longer holds, and chooses the next one.
pub(crate) fn review(cluster: &mut Cluster, id: &WorkloadId, now: Timestamp) -> Option<()> {
    let needed = needed(cluster, cluster.workloads.get(id)?);
    let workload = cluster.workloads.get_mut(id).filter(|it| !it.settings.is_fallback)?;
    workload.next_min = None;
    let Some(hpa) = &workload.facts.hpa else { return workload.record.hpa.take().map(drop) };
    let on_trial = workload.record.trial.as_ref().map(|trial| trial.change.id);
    let record = workload.record.hpa.get_or_insert_with(|| Box::new(HpaRecord::new(now)));
    if let Some(needed) = needed {
        record.note(needed, workload.settings.containers.tuning.history.window, now);
    }
    if record
        .lowered
        .is_some_and(|min| min.phase != MinPhase::Passed && Some(min.change) != on_trial)
    {
        record.undo(now);
    }
    let is_overruled = hpa.tuning.has_stale_note && hpa.tuning.lowered_min.is_none();
    let written = hpa.tuning.written_min;
    if is_overruled || workload.tuned_hpa().is_none() {
        workload.restore_min(now);
    }

    let workload = cluster.workloads.get(id)?;
    let goal = goal(cluster, workload)?;
    let next = next_step(cluster, workload, goal, now);
    let workload = cluster.workloads.get_mut(id)?;
    workload.next_min = next;
    let lowered = &mut workload.record.hpa.as_mut()?.lowered;
    if let Some(min) = lowered {
        (min.from, min.to) = (min.from.max(goal), min.to.max(goal));
    }
    lowered.take_if(|min| min.to >= written).map(drop)
}

/// The replicas that the load needs under the original requests.
fn needed(cluster: &Cluster, workload: &Workload) -> Option<u32> {
    let hpa = workload.facts.hpa.as_ref()?;
    let (pod, _) = cluster.live_pods(&workload.id).next()?;
    let for_metric = |&Scaling { resource, ref container, target_percent, usage, .. }| {
        let (container, percent) = (container.clone(), target_percent);
        let target = HpaTarget { resource, container, percent, tuned_to: None };
        let load = usage?.saturating_mul(hpa.replicas.into());
        u32::try_from(load.div_ceil(threshold(&target, pod, workload)?)).ok()
    };
    let min = hpa.tuning.min_replicas();
    let by_utilization =
        workload.facts.scaling.iter().map(|it| for_metric(it).unwrap_or(min).min(min));
    Some(by_utilization.fold(hpa.needed?, u32::max))
}

/// The minimum that the load, the policy and the disruption budgets allow.
fn goal(cluster: &Cluster, workload: &Workload) -> Option<u32> {
    let written = workload.facts.hpa.as_ref()?.tuning.written_min;
    let (labels, namespace) = (&workload.facts.pod_labels, &workload.id.namespace);
    let budgets =
        cluster.namespaces.get(namespace).into_iter().flat_map(|it| &*it.disruption_budgets);
    // The labels of a custom kind's pods are not known, so any budget may select them.
    let budgets = budgets.filter(|budget| labels.is_empty() || budget.selector.selects(labels));
    let for_load = workload.record.hpa.as_ref()?.peak().map_or(written, |peak| peak.div_ceil(2));
    let least = for_load.max(workload.settings.hpa_tuning.min_replicas);
    Some(budgets.map(|budget| budget.least_replicas).fold(least, u32::max).min(written))
}

/// Returns the next minimum on the way down to `goal`, if a trial of it could begin. One step at
/// most halves it.
fn next_step(cluster: &Cluster, workload: &Workload, goal: u32, now: Timestamp) -> Option<u32> {
    let (hpa, record) = (workload.tuned_hpa()?, workload.record.hpa.as_ref()?);
    let watch = workload.settings.containers.tuning.history.for_full_confidence();
    // A pod that keeps dying is Ready now and then, but has no room for its neighbours' load.
    let was_killed = workload.profiles.iter().any(|(_, it)| it.killed_since(now - watch).is_some());
    let can_take_load = |(pod, node): (&Pod, &Node)| {
        pod.facts.ready
            && pod.off_limits(workload).is_none()
            && node.is_watched(now)
            && !workload.has_crash_loop(pod, now)
    };
    let min = hpa.tuning.min_replicas();
    let is_due = goal < min
        && hpa.needed.is_some()
        && !was_killed
        && record.lowered.map(|lowered| lowered.to) == hpa.tuning.lowered_min
        && workload.record.trial.is_none()
        && now.since(record.watched_from) >= watch
        && Constraints::on_workload(cluster, workload, now).reduction.is_none()
        && cluster.live_pods(&workload.id).all(can_take_load);
    is_due.then_some(goal.max(min.div_ceil(2)))
}

/// Says where tuning would take the HPA, and what that frees at the present load beyond the
/// reachable sizes.
pub(crate) fn advise(
    cluster: &Cluster,
    workload: &Workload,
    advice: &SmallMap<Slot, Advice>,
    now: Timestamp,
) -> Option<HpaAdvice> {
    let mut lasting = advice.values().filter(|advice| !advice.role.is_init()).peekable();
    lasting.peek()?;
    let is_known = lasting.all(|advice| advice.recommendation.collecting.is_none());
    let (hpa, goal) =
        (workload.facts.hpa.as_deref().filter(|_| is_known)?, goal(cluster, workload)?);
    let needed = needed(cluster, workload).unwrap_or(hpa.replicas);
    let outlook = Outlook { workload, hpa, advice, needed, goal, now };
    let [(cpu, cpu_then), (memory, memory_then)] =
        [outlook.requests::<Millicores>(), outlook.requests::<Bytes>()];
    let [reachable, tuned] = [(cpu, memory), (cpu_then, memory_then)]
        .map(|(cpu, memory)| Capacity { cpu: Millicores(cpu), memory: Bytes(memory) });
    let saving = |resource| worth(resource, reachable, tuned, &workload.settings.prices);
    Some(HpaAdvice {
        written_min: hpa.tuning.written_min,
        min: hpa.tuning.min_replicas(),
        reachable_min: goal,
        target_percent: outlook.target_percent(),
        lacks_policy: !workload.settings.hpa_tuning.enabled,
        lacks_annotation: !hpa.tuning.opted_in,
        freed: Capacity { cpu: reachable.cpu - tuned.cpu, memory: reachable.memory - tuned.memory },
        monthly_savings: saving(Resource::Cpu) + saving(Resource::Memory),
    })
}

struct Outlook<'a> {
    workload: &'a Workload,
    hpa: &'a Hpa,
    advice: &'a SmallMap<Slot, Advice>,
    needed: u32,
    goal: u32,
    now: Timestamp,
}

impl Outlook<'_> {
    /// The requests of all replicas: at their reachable sizes, and once the HPA is tuned.
    fn requests<A: Sizable>(&self) -> (u64, u64) {
        let replicas = self.hpa.replicas;
        let remaining = self.needed.max(self.goal).min(replicas);
        let share = f64::from(remaining) / f64::from(replicas.max(1));
        let each = self.advice.iter().map(|(slot, advice)| {
            let reachable = A::capacity(advice.reach.requests.reachable);
            let container = (&slot.container, advice.original);
            let least = self.workload.least_for_hpa(container, self.goal, self.now);
            let of_all = |size| Some(A::of(&size).request?.scale(advice.replicas.into()));
            let settled = of_all(advice.recommendation.settled).filter(|_| of_all(least).is_some());
            // Fewer pods need less memory, but have the same work to do.
            let kept = if A::RESOURCE == Resource::Cpu { 1.0 } else { share };
            let tuned = settled.unwrap_or(reachable).scale(kept);
            (reachable.get(), tuned.max(of_all(least).unwrap_or_default().scale(share)).get())
        });
        each.fold((0, 0), |sum, one| (one.0.saturating_add(sum.0), one.1.saturating_add(sum.1)))
    }

    /// The first tuned target, as a percentage of the planned requests.
    fn target_percent(&self) -> Option<u32> {
        let target = self.hpa.tuning.targets.first()?;
        let covered = self.advice.iter().filter(|(slot, advice)| match &target.container {
            Some(name) => slot.container == *name,
            None => advice.role.lasts(),
        });
        let requests = |size: headroom_model::Size| match target.resource {
            Resource::Cpu => size.cpu.request.map(Amount::get),
            Resource::Memory => size.memory.request.map(Amount::get),
        };
        let pairs = covered.filter_map(|(_, it)| requests(it.original).zip(requests(it.current)));
        let (original, current) =
            pairs.fold((0.0, 0.0), |sum, one| (sum.0 + one.0 as f64, sum.1 + one.1 as f64));
        (target.tuned_to.is_some() && current > 0.0)
            .then(|| (f64::from(target.percent) * original / current).round() as u32)
    }
}
