//! The requests that a new pod may be given where it lacks them.

use headroom_model::{Allotment, Bytes, Millicores, Size, SmallMap, Timestamp};

use super::{Constraints, Planner};
use crate::{
    outcome::Hold,
    record::Slot,
    state::{Cluster, Node, Pod, Sizable, Workload},
};

/// Returns an unstarted pod with as many of the requests in `sizes` as it lacks and may be given,
/// and what keeps it from the others. They count as its original size, since no resize can remove one.
pub(crate) fn add_requests(
    cluster: &Cluster,
    workload: &Workload,
    (pod, node): (Pod, &Node),
    sizes: &SmallMap<Slot, Size>,
    now: Timestamp,
) -> (Pod, Vec<Hold>) {
    let mut adding = Adding { cluster, workload, node, sizes, now, pod, holds: Vec::new() };
    if workload.settings.add_missing_requests && adding.pod.pod_level().is_none() {
        for index in 0..adding.pod.lasting().count() {
            adding.add::<Millicores>(index);
            adding.add::<Bytes>(index);
        }
    }
    (adding.pod, adding.holds)
}

struct Adding<'a> {
    cluster: &'a Cluster,
    workload: &'a Workload,
    node: &'a Node,
    sizes: &'a SmallMap<Slot, Size>,
    now: Timestamp,
    pod: Pod,
    holds: Vec<Hold>,
}

impl Adding<'_> {
    fn add<A: Sizable>(&mut self, index: usize) -> Option<()> {
        let Self { cluster, workload, ref pod, now, .. } = *self;
        let container = &pod.containers[index];
        let is_sized = !workload.settings.container(&container.facts.name).excluded;
        // Beside a limit, only a request of zero is missing, and that is what its user wrote.
        let is_missing = is_sized && A::of(&container.facts.spec) == Allotment::default();
        let wanted = self.sizes.get(&workload.slot(container, self.node)).filter(|_| is_missing)?;

        let constraints = Constraints::on_new_pod(cluster, pod, workload, now);
        let taken = pod.share::<A>(|at| pod.containers[at].facts.spec).requests;
        let room = (A::capacity(constraints.node_room) - taken).round_down_to(A::UNIT);
        let ceiling = A::allowance(workload.settings.ceiling);
        let request = ceiling.into_iter().fold(A::of(wanted).request?.min(room), A::min);
        let with = pod.with_request(index, request);

        // A quota that comes to cover the pod might refuse it, for its count or for a missing limit.
        let is_counted = constraints.namespace.quotas.iter().any(|quota| {
            with.is_covered_by(quota)
                && (!pod.is_covered_by(quota) || A::of(&quota.room).request.is_some())
        });
        let planner = Planner::new(&with, None, workload, &constraints, now);
        let wakes_an_hpa = workload.facts.is_scaled_on::<A>(&container.facts.name);
        let hold = (wakes_an_hpa.then_some(Hold::Autoscaler(A::RESOURCE)))
            .or(is_counted.then_some(Hold::QuotaScope(A::RESOURCE)))
            .or((request < A::UNIT).then_some(Hold::NodeFull(A::RESOURCE)))
            .or_else(|| planner.objection_of_limit_ranges(&with.specs()));
        match hold {
            Some(hold) => self.holds.push(hold),
            None => self.pod = with,
        }
        Some(())
    }
}
