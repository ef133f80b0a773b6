//! `InPlaceOrRecreate`: evicts a pod that cannot grow where it is, so that its successor starts larger.
//!
//! A reduction is never worth a restart, and never leads here.

use std::time::Duration;

use headroom_model::{Allotment, Amount, PodUid, Size};

use super::{Scene, Step};
use crate::{
    Effect, Hold, SmallMap,
    facts::{WorkloadId, WorkloadKind},
    notice::{Cause, Outcome},
    record::Slot,
    workload::Eviction,
};

/// Time for the successor to start, or for a disruption budget to recover.
const BETWEEN_EVICTIONS: Duration = Duration::from_mins(5);

impl Step<'_> {
    /// `passed_over` are the pods that the rollout could not give `next`. Names what stands in the way.
    pub(super) fn recreate(
        &mut self,
        id: &WorkloadId,
        next: &SmallMap<Slot, Size>,
        passed_over: &[(PodUid, Hold)],
    ) -> Option<Hold> {
        let workload = self.cluster.workloads.get(id)?;
        // A DaemonSet's pod would come back on the same node.
        let helps = workload.settings.recreate
            && workload.settings.initial_sizing
            && id.kind != WorkloadKind::DaemonSet;
        if !helps || self.cluster.permit(workload, self.now).planned.is_some() {
            return None;
        }
        let pods = || self.cluster.live_pods(id).map(|(pod, _)| pod);
        let raised = pods()
            .filter(|pod| pod.containers.iter().any(|it| it.facts.spec.is_below(it.steady())))
            .find(|pod| pod.holds.iter().any(needs_another_node))
            .map(|pod| (&pod.facts.id.uid, None));
        let planned = passed_over
            .iter()
            .find(|(_, hold)| needs_another_node(hold))
            .map(|(uid, _)| (uid, Some(next)));
        let (uid, sizes) = raised.or(planned).map(|(uid, sizes)| (uid.clone(), sizes))?;

        if let Some(eviction) =
            workload.eviction.as_ref().filter(|last| self.now.since(last.at) < BETWEEN_EVICTIONS)
        {
            return eviction.refusal.clone().map(Hold::EvictionRefused);
        }
        if !pods().any(|pod| pod.facts.ready && pod.facts.id.uid != uid) {
            return Some(Hold::LastReplica);
        }
        self.scene(&uid)?.evict(sizes);
        None
    }

    pub(super) fn evicted(&mut self, uid: &PodUid, result: Result<(), String>) {
        let Some(mut scene) = self.scene(uid) else { return };
        let Some(eviction) = &mut scene.workload.eviction else { return };
        eviction.refusal = result.err();
        let outcome = eviction
            .refusal
            .clone()
            .map_or(Outcome::Evicted, |why| Outcome::Held(Hold::EvictionRefused(why)));
        for (index, wanted, cause) in std::mem::take(&mut eviction.wanted) {
            let Some(container) = scene.pod.containers.get(index) else { continue };
            scene.notify(index, (container.facts.spec, wanted), cause, outcome.clone());
        }
        self.review_owner(uid, Duration::ZERO);
    }
}

impl Scene<'_> {
    fn evict(&mut self, planned: Option<&SmallMap<Slot, Size>>) {
        fn growth<A: Amount>(spec: &Size, wanted: &Size) -> Allotment<A> {
            let (spec, wanted) = (A::of(spec), A::of(wanted));
            let more = |has: Option<A>, wants: Option<A>| wants.filter(|_| wants > has);
            Allotment {
                request: more(spec.request, wanted.request),
                limit: more(spec.limit, wanted.limit),
            }
        }
        let baselines = planned.map_or_else(
            || self.pod.baselines(),
            |sizes| self.workload.baselines_for(self.pod, self.node, sizes),
        );
        let mut wanted = Vec::new();
        for (index, (container, baseline)) in self.pod.containers.iter().zip(baselines).enumerate()
        {
            let (spec, size) = (container.facts.spec, baseline.at_least(container.record.raise));
            if spec.is_below(size) {
                let raise = Size { cpu: growth(&spec, &size), memory: growth(&spec, &size) };
                self.workload.remember_raise(
                    self.workload.slot(&container.facts.name, self.node),
                    raise,
                    self.now,
                );
                wanted.push((
                    index,
                    size,
                    planned.map_or(container.cause((spec, size)), |_| Cause::Planned),
                ));
            }
        }
        if !wanted.is_empty() {
            self.workload.eviction = Some(Eviction { at: self.now, wanted, refusal: None });
            self.effects.push(Effect::Evict(self.pod.facts.id.clone()));
        }
    }
}

fn needs_another_node(hold: &Hold) -> bool {
    matches!(hold, Hold::NodeFull(_) | Hold::Deferred(_) | Hold::Infeasible(_))
}
