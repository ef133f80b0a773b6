//! The one place that turns wishes into a size: `clamp(max(baseline, boost, raise))`.
//!
//! A [`PodContext`] is a read-only view of one pod and the [`Constraints`] on it. Its [`Planner`]
//! gives a [`Plan`] for the wishes that the pod has now, or an [`Offer`] for a planned change. Each
//! resource of each container passes through the rules of a [`ResourcePlanner`].

pub(crate) mod boost;
pub(crate) mod brake;
mod constraints;
mod context;
mod hpa_bounds;
mod limit_range;
mod missing;
mod offer;
pub(crate) mod probe;
mod resource;
mod room;

use headroom_model::{Allotment, Amount, Size, Timestamp};

pub(crate) use constraints::{Constraints, Horizon, objection_to_a_restart};
pub(crate) use context::PodContext;
pub(crate) use hpa_bounds::hpa_bounds;
pub(crate) use missing::add_requests;
pub(crate) use offer::Offer;
use resource::ResourcePlanner;
use room::Room;

use crate::{
    facts::Role,
    outcome::Hold,
    settings::{Mode, Settings},
    state::{
        Container, KernelView, Node, Pod, Workload,
        qos::{self, QosClass},
    },
};

/// A partial raise is worth a resize only if it multiplies the value by at least this.
const WORTHWHILE: f64 = 1.1;
/// Accepts any partial raise. A budget only paces growth, so a small one must not forbid it.
const ANY_PART: f64 = 1.0;
/// The first Kubernetes minor version that can lower a memory limit without a restart.
const LOWERS_MEMORY_LIMITS: u32 = 34;
/// The first that can resize an init container, and a pod with pod-level resources.
pub(crate) const RESIZES_ALL_ROLES: u32 = 36;

pub(crate) struct Planner<'a> {
    pod: &'a Pod,
    /// The node, or `None` at admission, where the scheduler will find the room.
    node: Option<&'a Node>,
    workload: &'a Workload,
    settings: &'a Settings,
    constraints: &'a Constraints,
    now: Timestamp,
}

/// The size that each container may have, and what holds it back, in the order of the containers.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) sizes: Vec<Size>,
    pub(crate) holds: Vec<Vec<Hold>>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(
        pod: &'a Pod,
        node: Option<&'a Node>,
        workload: &'a Workload,
        constraints: &'a Constraints,
        now: Timestamp,
    ) -> Self {
        Self { pod, node, workload, settings: &workload.settings, constraints, now }
    }

    /// Returns the nearest that the pod may now come to these baselines and its own raises.
    pub(crate) fn plan(&self, baselines: &[Size]) -> Plan {
        let mut budget = self.constraints.budget;
        let mut plan = Plan { sizes: self.pod.specs(), holds: vec![Vec::new(); baselines.len()] };
        let wishes = |at: usize| baselines[at].at_least(self.pod.containers[at].record.raise);
        for (index, (container, wanted)) in self.pod.containers.iter().zip(baselines).enumerate() {
            // A container that was resized before it was excluded must still be restored.
            let is_restored = self.settings.mode == Mode::Restore
                && container.facts.spec != container.record.original;
            if self.settings.container(&container.facts.name).excluded && !is_restored {
                continue;
            }
            let wanted = if container.facts.role == Role::Pod {
                wanted.at_least(self.within(wishes))
            } else {
                *wanted
            };
            let (room, holds) =
                (Room { planner: self, sizes: &plan.sizes, index }, &mut plan.holds[index]);
            plan.sizes[index] = Size {
                cpu: ResourcePlanner::new(&room, wanted.cpu, holds).decide(&mut budget.cpu),
                memory: ResourcePlanner::new(&room, wanted.memory, holds)
                    .decide(&mut budget.memory),
            };
        }
        if plan.sizes != self.pod.specs() {
            self.keep_qos_class(&mut plan);
            if let Some(hold) = self.objection_of_limit_ranges(&plan.sizes) {
                self.hold_all(&mut plan, &hold);
            }
        }
        plan
    }

    /// Returns the least pod-level size that the API server takes beside containers of these sizes.
    fn within(&self, size_of: impl Fn(usize) -> Size) -> Size {
        fn least<A: Amount>(pod: &Pod, size_of: impl Fn(usize) -> Size) -> Allotment<A> {
            let containers = 0..pod.pod_level().unwrap_or(0);
            let request = pod.containers_total::<A>(&size_of).request;
            let limit = containers.filter_map(|index| A::of(&size_of(index)).limit).max();
            Allotment { request, limit: limit.max(request) }
        }
        Size { cpu: least(self.pod, &size_of), memory: least(self.pod, &size_of) }
    }

    fn hold_all(&self, plan: &mut Plan, hold: &Hold) {
        let each = self.pod.containers.iter().zip(&mut plan.sizes).zip(&mut plan.holds);
        for ((container, size), holds) in each {
            if std::mem::replace(size, container.facts.spec) != container.facts.spec {
                holds.push(hold.clone());
            }
        }
    }

    fn keep_qos_class(&self, plan: &mut Plan) {
        let specs = self.pod.specs();
        let class = self.pod.qos_class(&specs);
        if (class, self.pod.qos_class(&plan.sizes)) == (QosClass::Burstable, QosClass::Guaranteed) {
            let each = self.pod.containers.iter().zip(&specs).zip(&mut plan.sizes);
            let each = each.skip(self.pod.pod_level().unwrap_or(0));
            for ((_, spec), size) in each.filter(|((it, _), _)| !it.has_finished()) {
                if qos::keep_gap(spec.cpu, &mut size.cpu)
                    || qos::keep_gap(spec.memory, &mut size.memory)
                {
                    break;
                }
            }
        }
        if self.pod.qos_class(&plan.sizes) != class {
            self.hold_all(plan, &Hold::QosClass);
        }
    }

    /// Returns the sizes to send first. The kubelet defers a whole patch for one request that does
    /// not fit, so raised limits go ahead on their own. A Guaranteed pod cannot separate the two.
    pub(crate) fn first_step(&self, goal: &[Size]) -> Vec<Size> {
        fn limit_only<A: Amount>(spec: Allotment<A>, goal: Allotment<A>) -> Allotment<A> {
            Allotment { limit: spec.limit.max(goal.limit), ..spec }
        }
        let specs = self.pod.specs();
        let pairs = || specs.iter().zip(goal);
        let requests_rise = pairs().any(|(spec, goal)| {
            goal.cpu.request > spec.cpu.request || goal.memory.request > spec.memory.request
        });
        let limits: Vec<_> = pairs()
            .map(|(spec, goal)| Size {
                cpu: limit_only(spec.cpu, goal.cpu),
                memory: limit_only(spec.memory, goal.memory),
            })
            .collect();
        // Two steps would also be two restarts.
        let mut each = self.pod.containers.iter().zip(&limits);
        let restarts = each.any(|(container, &size)| container.is_restarted_by(size));
        let memory = pairs().map(|(&spec, goal)| Size { memory: goal.memory, ..spec }).collect();
        let parts = [
            (requests_rise && !self.pod.is_guaranteed() && !restarts).then_some(limits),
            self.pod.resize.one_resource_at_a_time.then_some(memory),
        ];
        let is_a_step = |part: &Vec<Size>| *part != specs && self.is_legal(part);
        parts.into_iter().flatten().find(is_a_step).unwrap_or_else(|| goal.to_vec())
    }

    pub(crate) fn is_legal(&self, sizes: &[Size]) -> bool {
        self.pod.qos_class(sizes) == self.pod.qos_class(&self.pod.specs())
            && self.objection_of_limit_ranges(sizes).is_none()
    }

    /// Returns as much of a withdrawal as the API server would accept.
    pub(crate) fn legal_withdrawal(&self, mut sizes: Vec<Size>) -> Vec<Size> {
        for (container, size) in self.pod.containers.iter().zip(&mut sizes) {
            let spec = container.facts.spec;
            if !self.can_lower_memory_limit(container) {
                size.memory.limit = size.memory.limit.max(spec.memory.limit);
            }
            if container.guaranteed {
                size.cpu = qos::rejoin(spec.cpu, size.cpu);
                size.memory = qos::rejoin(spec.memory, size.memory);
            }
            // A lowered limit that is in force leaves no room for the old request.
            size.cpu.request = size.cpu.request.min(size.cpu.limit.or(size.cpu.request));
            size.memory.request =
                size.memory.request.min(size.memory.limit.or(size.memory.request));
        }
        if self.is_legal(&sizes) { sizes } else { self.pod.specs() }
    }

    /// What the kernel shows, if the agent is reporting.
    fn kernel(&self) -> Option<&'a KernelView> {
        self.node?.watched_kernel(self.pod.uid(), self.now)
    }

    /// Whether the container was OOM-killed within the observation period. A kill has no end event.
    fn was_killed_lately(&self, container: &Container) -> bool {
        container.was_killed_within(self.settings.observation, self.now)
    }

    /// The older of the API server's minor version and, if the pod has a node, the kubelet's.
    fn minor_version(&self) -> u32 {
        let kubelet = self.node.map(|node| node.facts.as_ref().map_or(0, |it| it.minor_version));
        kubelet.into_iter().fold(self.constraints.api_minor_version, u32::min)
    }

    fn can_lower_memory_limit(&self, container: &Container) -> bool {
        container.facts.restart_on_memory_resize || self.minor_version() >= LOWERS_MEMORY_LIMITS
    }

    /// Returns why the container keeps the size that its pod is created with, if it does.
    pub(crate) fn objection_to_any_resize(&self, container: &Container) -> Option<Hold> {
        let of_pod = self.pod.pod_level().map(|_| Hold::PodLevelResources);
        let hold = of_pod.or(container.facts.role.is_init().then_some(Hold::InitContainerFixed));
        hold.filter(|_| self.minor_version() < RESIZES_ALL_ROLES)
    }
}
