//! The one place that turns wishes into a size: `clamp(max(baseline, boost, raise))`.

mod lane;
mod namespace;
pub(crate) mod qos;

use headroom_model::{Allotment, Amount, Bytes, Millicores, Resource, Size, Timestamp};

use lane::{Lane, Room};
pub(crate) use qos::QosClass;

use crate::{
    Hold,
    facts::NamespaceFacts,
    node::{KernelView, Node},
    pod::{Container, Pod},
    recommend::{DEFAULT_CEILING, ResourceTuning},
    resource::Sizable,
    settings::{Allowance, Mode, Settings},
    workload::Workload,
};

/// Part of a raise is worth a resize only if it adds at least this much.
const WORTHWHILE: f64 = 1.1;
/// A budget paces growth, and one that is small beside a request must not forbid it.
const ANY_PART: f64 = 1.0;
/// The kubelet gives a pod one more `cpu.weight` for each 26m that it requests, from 29m on. A
/// smaller raise wins nothing from other pods.
pub(crate) const WEIGHT_STEP: Millicores = Millicores(30);
/// The first version in which a memory limit can be lowered without a restart.
const LOWERS_MEMORY_LIMITS: u32 = 34;

/// What stands in the way of each kind of change to a workload. Nothing stands in a revert's.
#[derive(Clone, Debug)]
pub(crate) struct Permit {
    pub(crate) growth: Option<Hold>,
    pub(crate) planned: Option<Hold>,
    pub(crate) reduction: Option<Hold>,
    pub(crate) api_minor_version: u32,
    pub(crate) namespace: NamespaceFacts,
    /// What is left of this minute's growth budgets.
    pub(crate) budget: Allowance,
}

impl Permit {
    /// A new pod must fit the quota whole, and is the scheduler's to pace.
    pub(crate) fn for_new_pod(mut self, pod: &Pod) -> Self {
        let room = &mut self.namespace.quota_room;
        *room = pod.specs().into_iter().fold(*room, Size::less);
        Self { budget: Allowance::default(), ..self }
    }
}

pub(crate) struct Planner<'a> {
    pod: &'a Pod,
    /// `None` at admission, where nothing runs yet and the scheduler will find the room.
    node: Option<&'a Node>,
    workload: &'a Workload,
    settings: &'a Settings,
    permit: &'a Permit,
    guaranteed: bool,
    now: Timestamp,
}

/// Both lists are in the order of the pod's containers.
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
        permit: &'a Permit,
        now: Timestamp,
    ) -> Self {
        Self {
            pod,
            node,
            workload,
            settings: &workload.settings,
            permit,
            guaranteed: pod.is_guaranteed(),
            now,
        }
    }

    /// The nearest that the pod may now come to these baselines and its own raises.
    pub(crate) fn plan(&self, baselines: &[Size]) -> Plan {
        let mut room = Room::new(self);
        let mut plan = Plan { sizes: self.pod.specs(), holds: vec![Vec::new(); baselines.len()] };
        for (index, (container, baseline)) in self.pod.containers.iter().zip(baselines).enumerate()
        {
            // One that was resized before it was excluded must still have a way back.
            let is_restored = self.settings.mode == Mode::Restore
                && container.facts.spec != container.record.original;
            if self.settings.container(&container.facts.name).excluded && !is_restored {
                continue;
            }
            let (footprint, holds) = (self.pod.footprint(index), &mut plan.holds[index]);
            plan.sizes[index] = Size {
                cpu: Lane::new(self, container, baseline.cpu, holds)
                    .decide(footprint.cpu, &mut room),
                memory: Lane::new(self, container, baseline.memory, holds)
                    .decide(footprint.memory, &mut room),
            };
        }
        self.keep_totals_in_range::<Millicores>(&mut plan);
        self.keep_totals_in_range::<Bytes>(&mut plan);
        self.keep_qos_class(&mut plan);
        plan
    }

    fn keep_totals_in_range<A: Sizable>(&self, plan: &mut Plan) {
        let specs = self.pod.specs();
        if !A::range(&self.permit.namespace.pod_range).admits_totals(&specs, &plan.sizes) {
            for ((spec, size), holds) in specs.iter().zip(&mut plan.sizes).zip(&mut plan.holds) {
                if std::mem::replace(A::of_mut(size), A::of(spec)) != A::of(spec) {
                    holds.push(Hold::LimitRange(A::RESOURCE));
                }
            }
        }
    }

    fn keep_qos_class(&self, plan: &mut Plan) {
        let specs = self.pod.specs();
        let class = self.pod.qos_class(&specs);
        if (class, self.pod.qos_class(&plan.sizes)) == (QosClass::Burstable, QosClass::Guaranteed) {
            for (spec, size) in specs.iter().zip(&mut plan.sizes) {
                if qos::keep_gap(spec.cpu, &mut size.cpu)
                    || qos::keep_gap(spec.memory, &mut size.memory)
                {
                    break;
                }
            }
        }
        if self.pod.qos_class(&plan.sizes) != class {
            for ((spec, size), holds) in specs.iter().zip(&mut plan.sizes).zip(&mut plan.holds) {
                if std::mem::replace(size, *spec) != *spec {
                    holds.push(Hold::QosClass);
                }
            }
        }
    }

    /// What to send first. The kubelet defers a whole patch for one request that does not fit, so
    /// raised limits go ahead on their own. A Guaranteed pod cannot part the two.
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
        let restarts = self.pod.containers.iter().zip(&limits).any(|(container, size)| {
            let facts = &container.facts;
            (facts.restart_on_cpu_resize && size.cpu != facts.spec.cpu)
                || (facts.restart_on_memory_resize && size.memory != facts.spec.memory)
        });
        if requests_rise && limits != specs && !self.guaranteed && !restarts {
            limits
        } else {
            goal.to_vec()
        }
    }

    /// As much of a withdrawal as the API server would accept.
    pub(crate) fn legal_retreat(&self, mut sizes: Vec<Size>) -> Vec<Size> {
        let specs = self.pod.specs();
        for (container, size) in self.pod.containers.iter().zip(&mut sizes) {
            let spec = container.facts.spec;
            if !self.can_lower_memory_limit(container) {
                size.memory.limit = size.memory.limit.max(spec.memory.limit);
            }
            if self.guaranteed {
                *size = Size {
                    cpu: qos::rejoin(spec.cpu, size.cpu),
                    memory: qos::rejoin(spec.memory, size.memory),
                };
            }
            // A lowered limit that is in force leaves no room for the old request.
            size.cpu.request = size.cpu.request.min(size.cpu.limit.or(size.cpu.request));
            size.memory.request =
                size.memory.request.min(size.memory.limit.or(size.memory.request));
        }
        if self.pod.qos_class(&sizes) == self.pod.qos_class(&specs) { sizes } else { specs }
    }

    /// What the kernel shows, if the agent is reporting.
    pub(crate) fn kernel(&self) -> Option<&'a KernelView> {
        self.node.filter(|node| node.is_watched(self.now))?.kernel(&self.pod.facts.id.uid)
    }

    fn can_lower_memory_limit(&self, container: &Container) -> bool {
        let kubelet =
            self.node.and_then(|node| node.facts.as_ref()).map_or(0, |node| node.minor_version);
        container.facts.restart_on_memory_resize
            || self.permit.api_minor_version.min(kubelet) >= LOWERS_MEMORY_LIMITS
    }
}

/// The most that the guard may give. It hangs on the user's own size, which our raises never move.
pub(crate) fn ceiling<A: Amount>(
    original: Allotment<A>,
    tuning: &ResourceTuning<A>,
) -> Allotment<A> {
    let most = |given: Option<A>| {
        tuning.max_allowed.unwrap_or(given.unwrap_or_default().scale(DEFAULT_CEILING))
    };
    let one_step = (A::RESOURCE == Resource::Cpu && tuning.max_allowed.is_none()).then(|| {
        (original.request.unwrap_or_default() + A::new(WEIGHT_STEP.0)).round_up_to(A::LIMIT_STEP)
    });
    Allotment::new(
        most(original.request).max(one_step.unwrap_or_default()),
        most(original.limit).round_down_to(A::LIMIT_STEP),
    )
}

/// `want` if it fits, or the largest value that does and is `least` times `have`, or else `have`.
fn most<A: Amount>(
    have: Option<A>,
    want: Option<A>,
    least: f64,
    fits: impl Fn(A) -> bool,
) -> Option<A> {
    let (have, want) = have.zip(want)?;
    if fits(want) {
        return Some(want);
    }
    let (mut low, mut high) = (have.get(), want.get());
    while high.saturating_sub(low) > 1 {
        let middle = low.midpoint(high);
        if fits(A::new(middle)) { low = middle } else { high = middle }
    }
    let found = A::new(low).round_down_to(A::LIMIT_STEP);
    Some(if found >= have.scale(least) { found } else { have })
}
