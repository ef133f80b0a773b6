//! `InPlaceOrRecreate`: evicts a pod that cannot grow where it is, so that its successor starts larger.
//!
//! A reduction is never worth a restart, and never leads here.

use std::time::Duration;

use headroom_model::{Allotment, Amount, PodUid, Size};

use super::{Scene, Step};
use crate::{
    Effect, Hold, SmallMap,
    facts::{WorkloadId, WorkloadKind},
    node::Node,
    notice::{Cause, Outcome},
    pod::Pod,
    record::Slot,
    workload::{Eviction, Successor, Workload},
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
            .filter(|pod| pod.holds.iter().any(needs_another_node))
            .map(|pod| (&pod.facts.id.uid, None));
        let planned = passed_over.iter().filter(|(_, hold)| needs_another_node(hold));
        let candidates = raised.chain(planned.map(|(uid, _)| (uid, Some(next))));
        let mut candidates = candidates
            .filter_map(|(uid, sizes)| {
                let pod = self.cluster.pods.get(uid)?;
                let wanted =
                    workload.wanted_for(pod, self.cluster.nodes.get(&pod.facts.node)?, sizes);
                self.cluster.would_enlarge(pod, &wanted, self.now)?.then_some((
                    pod,
                    wanted,
                    sizes.is_some(),
                ))
            })
            .peekable();
        candidates.peek()?;
        let Some((pod, wanted, is_planned)) =
            candidates.find(|(pod, ..)| pod.facts.do_not_disrupt_until <= Some(self.now))
        else {
            return Some(Hold::DoNotDisrupt);
        };

        match &workload.eviction {
            Some(last) if last.successor == Successor::Unsized => {
                return Some(Hold::SuccessorUnsized);
            }
            Some(last) if self.now.since(last.at) < BETWEEN_EVICTIONS => {
                return last.refusal.clone().map(Hold::EvictionRefused);
            }
            _ => {}
        }
        let uid = pod.facts.id.uid.clone();
        if !pods().any(|pod| pod.facts.ready && pod.facts.id.uid != uid) {
            return Some(Hold::LastReplica);
        }
        drop(candidates);
        self.scene(&uid)?.evict(wanted, is_planned);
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

impl Workload {
    /// With its raises, and with the `planned` sizes if there are any.
    fn wanted_for(
        &self,
        pod: &Pod,
        node: &Node,
        planned: Option<&SmallMap<Slot, Size>>,
    ) -> Vec<Size> {
        let baselines =
            planned.map_or_else(|| pod.baselines(), |it| self.baselines_for(pod, node, it));
        pod.containers
            .iter()
            .zip(baselines)
            .map(|(it, size)| size.at_least(it.record.raise))
            .collect()
    }

    /// A new pod shows whether the webhook works for this workload.
    pub(super) fn welcome(&mut self, was_sized: bool) {
        let Some(eviction) = self.eviction.as_mut().filter(|it| it.refusal.is_none()) else {
            return;
        };
        eviction.successor = match (eviction.successor, was_sized) {
            (Successor::Sized, _) | (_, true) => Successor::Sized,
            _ => Successor::Unsized,
        };
    }
}

impl Scene<'_> {
    fn evict(&mut self, sizes: Vec<Size>, is_planned: bool) {
        fn growth<A: Amount>(spec: &Size, wanted: &Size) -> Allotment<A> {
            let (spec, wanted) = (A::of(spec), A::of(wanted));
            let more = |has: Option<A>, wants: Option<A>| wants.filter(|_| wants > has);
            Allotment {
                request: more(spec.request, wanted.request),
                limit: more(spec.limit, wanted.limit),
            }
        }
        let mut wanted = Vec::new();
        for (index, (container, size)) in self.pod.containers.iter().zip(sizes).enumerate() {
            let spec = container.facts.spec;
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
                    if is_planned { Cause::Planned } else { container.cause((spec, size)) },
                ));
            }
        }
        if !wanted.is_empty() {
            self.workload.eviction = Some(Eviction {
                at: self.now,
                wanted,
                refusal: None,
                successor: Successor::Awaited,
            });
            self.effects.push(Effect::Evict(self.pod.facts.id.clone()));
        }
    }
}

fn needs_another_node(hold: &Hold) -> bool {
    matches!(hold, Hold::NodeFull(_) | Hold::Deferred(_) | Hold::Infeasible(_))
}
