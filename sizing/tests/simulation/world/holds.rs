//! Whether a reason in a status is true of a harmed container, going by the world alone.

use headroom_model::{Amount, Capacity, Resource, Size};
use headroom_sizing::{facts::Ranges, recommend::ResourceTuning};

use super::{
    Pod, World, is_held_for,
    kubelet::{pod_cgroup, restarts},
};

/// Part of a raise is made only if it adds this much.
const WORTHWHILE: f64 = 0.1;

impl World {
    /// Whether this hold's `reason` explains why the container gets no higher limit.
    pub(crate) fn explains<A: Amount>(
        &self,
        reason: &str,
        (index, at): (usize, usize),
        tuning: &ResourceTuning<A>,
    ) -> bool {
        let pod = &self.pods[index];
        let (container, workload) = (&pod.facts.containers[at], &self.workloads[pod.workload]);
        let limit = A::of(&container.spec).limit.unwrap_or_default();
        let mut raised = container.spec;
        A::of_mut(&mut raised).limit = Some(limit + A::LIMIT_STEP);
        let restarts = restarts(container, container.spec, raised);
        let namespace = &self.rules.facts;
        match reason {
            "Capped" => {
                let original = A::of(&pod.runs[at].original).limit.unwrap_or_default();
                limit + A::LIMIT_STEP > tuning.max_allowed.unwrap_or(original.scale(4.0))
            }
            "NodeFull" => self.lacks_room(pod.node, limit.scale(WORTHWHILE) + A::LIMIT_STEP),
            "LimitRange" => {
                [namespace.container_range, namespace.pod_range] != [Ranges::default(); 2]
                    || namespace.container_defaults != Size::default()
            }
            "ResourceQuota" => {
                namespace.quotas.iter().any(|quota| A::of(&quota.room) != <_>::default())
            }
            "WouldRestart" => restarts && !workload.settings.allow_restart,
            "DisruptionBudget" | "Restarting" => restarts,
            "Autoscaler" => {
                workload.facts.scaling.iter().any(|metric| metric.resource == A::RESOURCE)
            }
            "Budget" => {
                A::RESOURCE == Resource::Cpu && workload.settings.budget.per_minute.cpu.is_some()
            }
            "Stuck" if A::of(&pod.cgroup).limit < A::of(&pod_cgroup(&pod.facts)).limit => true,
            // The kubelet or the API server has refused this very pod.
            "Deferred" | "Infeasible" | "Stuck" | "Rejected" => {
                let mut own = self.notices.iter().filter(|notice| notice.pod == pod.facts.id);
                pod.facts.resize.is_some() || own.any(|notice| is_held_for(notice, reason))
            }
            _ => false,
        }
    }

    /// Whether the node's requests and raised limits leave less than this much.
    fn lacks_room<A: Amount>(&self, node: usize, amount: A) -> bool {
        let of = |capacity: Capacity| match A::RESOURCE {
            Resource::Cpu => A::new(capacity.cpu.get()),
            Resource::Memory => A::new(capacity.memory.get()),
        };
        let raises = self.pods_on(node).flat_map(Pod::containers).map(|(container, run)| {
            let limit = |size| A::of(size).limit.unwrap_or_default();
            limit(&run.enforced).max(limit(&container.spec)) - limit(&run.original)
        });
        raises.sum::<A>() + amount > of(self.free(node))
    }
}
