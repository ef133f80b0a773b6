//! A resize on its way: first to the API server, then to the kernel.

use std::time::Duration;

use headroom_model::{Allotment, Amount, Bytes, Limit, Millicores, Size, Timestamp};

use super::{Container, Pod, restart::Restart};
use crate::{
    facts::{ResizeCondition, Version},
    outcome::Hold,
    state::{KernelView, Sizable},
};

/// The wait on Infeasible. Before 1.34 a condition has no generation, so it may briefly be stale.
const INFEASIBLE_AFTER: Duration = Duration::from_secs(3);
const DEFERRED_AFTER: Duration = Duration::from_secs(30);
const REPORTED_AFTER: Duration = Duration::from_secs(15);
const STUCK_AFTER: Duration = Duration::from_mins(2);

#[derive(Debug, Default)]
pub(crate) struct ResizeState {
    pub(crate) write: Option<Box<Write>>,
    pub(crate) pending: Option<Box<PendingResize>>,
    /// A stuck resize that was just withdrawn. The node may have applied it at the last moment.
    pub(crate) withdrawn: Option<Box<PendingResize>>,
    /// A write that got no answer. What it asked for stays reserved until the pod is seen again.
    pub(crate) in_doubt: Option<Box<Write>>,
    /// The sizes of a write that was accepted, until the pod's facts are as new as that.
    pub(crate) accepted: Option<Box<[Size]>>,
    /// The earliest time for the next write.
    pub(crate) retry_at: Timestamp,
    /// The number of failures since a resize last took effect.
    failures: u32,
    /// The number of nudges of the pod's cgroup since a resize last took effect.
    pub(crate) nudges: u8,
    /// Whether the kubelet has refused a resize of both resources, without saying for which.
    pub(crate) one_resource_at_a_time: bool,
    pub(crate) permit: PermitTurn,
    pub(super) restart: Option<Restart>,
}

/// Where the pod stands in the queue for a record that only permits raises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum PermitTurn {
    #[default]
    NotQueued,
    Queued,
    Due,
    /// The API server refused a write to the pod, so none is made ahead of need.
    Refused,
}

/// A write that the API server has not answered. Sizes are in the order of the pod's containers.
#[derive(Debug)]
pub(crate) struct Write {
    pub(crate) from: Vec<Size>,
    pub(crate) to: Vec<Size>,
    pub(crate) purpose: Purpose,
    pub(crate) version: Version,
    pub(crate) sent: Timestamp,
}

#[derive(Debug)]
pub(crate) enum Purpose {
    /// The write resizes the pod to `goal`, or takes the first step towards it.
    Resize {
        goal: Vec<Size>,
    },
    Withdraw(Hold),
}

/// A resize that is in the spec, and that the node has yet to show.
#[derive(Debug)]
pub(crate) struct PendingResize {
    pub(crate) from: Vec<Size>,
    pub(crate) since: Timestamp,
    /// The largest sizes of the resizes that this one overtook. The node may have applied them.
    overtaken: Vec<Size>,
}

impl Write {
    /// Returns the new size of the container at `index`, or `None` if the write leaves it alone.
    pub(super) fn asks_for(&self, index: usize) -> Option<Size> {
        Some(self.to[index]).filter(|&to| to != self.from[index])
    }
}

impl ResizeState {
    pub(super) fn with_restart_of(other: &Self) -> Self {
        Self { restart: other.restart, ..Self::default() }
    }

    /// Records that the spec has changed `from` these sizes. A resize that overtakes another is
    /// still measured from what the node last showed.
    pub(crate) fn await_node(&mut self, mut from: Vec<Size>, now: Timestamp) -> &mut PendingResize {
        let pending = match self.pending.take() {
            Some(earlier) => {
                for (most, &size) in from.iter_mut().zip(&earlier.overtaken) {
                    *most = most.at_least(size);
                }
                PendingResize { overtaken: from, ..*earlier }
            }
            None => PendingResize::new(from, now),
        };
        self.pending.insert(Box::new(pending))
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.write.is_none() && self.pending.is_none()
    }

    /// Counts a failure, and returns a wait that doubles from `first` up to 64 times that.
    pub(crate) fn back_off(&mut self, first: Duration) -> Duration {
        let wait = first * (1 << self.failures.min(6));
        self.failures = self.failures.saturating_add(1);
        wait
    }

    pub(crate) fn confirm(&mut self) -> Option<Box<PendingResize>> {
        (self.failures, self.nudges) = (0, 0);
        self.pending.take()
    }
}

impl PendingResize {
    pub(crate) const fn new(from: Vec<Size>, since: Timestamp) -> Self {
        Self { from, since, overtaken: Vec::new() }
    }

    /// Returns the time by which a kubelet that had applied the resize would have reported it.
    pub(crate) fn reported_by(&self) -> Timestamp {
        self.since + REPORTED_AFTER
    }

    /// Whether the node shows the spec. `kernel` is `None` if no agent reports, and the pod's
    /// status alone then decides.
    pub(crate) fn is_done(&self, pod: &Pod, kernel: Option<&KernelView>) -> bool {
        let pairs = || pod.containers.iter().zip(&self.from);
        let changed = || pairs().filter(|(container, from)| container.facts.spec != **from);
        let status_agrees =
            pod.facts.resize.is_none() && changed().all(|(container, _)| status_shows(container));
        let Some(kernel) = kernel else { return status_agrees };

        // Requests cannot be read back from the kernel, and nor can a container that is down.
        let needs_status = changed().any(|(container, from)| {
            let spec = container.facts.spec;
            container.facts.running_since.is_none()
                || (spec.cpu.request, spec.memory.request)
                    != (from.cpu.request, from.memory.request)
                || kernel_limits::<Millicores>(container, kernel).is_none()
                || kernel_limits::<Bytes>(container, kernel).is_none()
        });
        let kernel_agrees = changed().all(|(container, _)| {
            kernel_shows::<Millicores>(container, kernel)
                && kernel_shows::<Bytes>(container, kernel)
        });
        kernel_agrees
            && pod_cgroup_follows::<Millicores>(pod, kernel)
            && pod_cgroup_follows::<Bytes>(pod, kernel)
            && (status_agrees || !needs_status)
    }

    /// Returns what the node may still be giving a container of its old size. Requests are left to
    /// the status, since the scheduler gives away the rest however long the cgroups take.
    pub(super) fn still_held(&self, index: usize, container: &Container) -> Size {
        let from = self.from[index];
        let mut held = self.overtaken.get(index).map_or(from, |&size| from.at_least(size));
        if container.facts.actual.is_some() {
            (held.cpu.request, held.memory.request) = (None, None);
        }
        held
    }

    /// Returns `sizes`, but lowers no request whose raise is pending. The node may have granted it,
    /// and until the status says so, only the spec keeps that room from being given away.
    pub(crate) fn sparing_raises(&self, pod: &Pod, sizes: &[Size]) -> Vec<Size> {
        fn resource<A: Sizable>(container: &Container, from: &Size, to: &Size) -> Allotment<A> {
            let (from, spec, to) = (A::of(from), A::of(&container.facts.spec), A::of(to));
            let turns_back = spec.request > from.request.max(to.request);
            if turns_back && !status_shows(container) { to.at_least(spec) } else { to }
        }
        let size = |((container, from), to)| Size {
            cpu: resource(container, from, to),
            memory: resource(container, from, to),
        };
        pod.containers.iter().zip(&self.from).zip(sizes).map(size).collect()
    }

    /// Returns when to stop waiting for the resize, and the hold to report then.
    pub(crate) fn deadline(&self, pod: &Pod) -> (Timestamp, Hold) {
        let resize = pod.facts.resize.as_ref();
        let hold = resize.and_then(Hold::of_kubelet).unwrap_or_else(|| {
            let why = if pod.kubelet_is_done() {
                "the kubelet reports it done, but the pod's cgroups do not show it"
            } else {
                "the kubelet has not applied it"
            };
            Hold::Stuck(why.into())
        });
        let patience = match hold {
            Hold::Infeasible(_) => INFEASIBLE_AFTER,
            Hold::Deferred(_) => DEFERRED_AFTER,
            _ if self.keeps_a_container_down(pod) => Duration::ZERO,
            _ => STUCK_AFTER,
        };
        (self.since + patience, hold)
    }

    /// Whether this resize blocks a restart. The kubelet lowers a memory limit only for a container
    /// whose usage it can read, and starts no container in the pod while that fails.
    fn keeps_a_container_down(&self, pod: &Pod) -> bool {
        let mut containers = pod.containers.iter().zip(&self.from);
        matches!(pod.facts.resize, Some(ResizeCondition::Error(_)))
            && pod.lasting().any(|container| container.facts.running_since.is_none())
            && containers
                .any(|(container, from)| container.facts.spec.memory.limit < from.memory.limit)
    }

    /// Returns the spec without the part of the resize that the node never applied.
    pub(crate) fn withdrawal(&self, pod: &Pod, kernel: Option<&KernelView>) -> Vec<Size> {
        fn resource<A: Sizable>(
            container: &Container,
            from: &Size,
            kernel: Option<&KernelView>,
        ) -> Allotment<A> {
            let (spec, from) = (A::of(&container.facts.spec), A::of(from));
            let enforced =
                kernel.and_then(|kernel| kernel_limits::<A>(container, kernel)?.amount());
            let in_force = enforced.zip(spec.limit).is_some_and(|(is, asked)| is.is_about(asked));
            let back = Allotment { limit: if in_force { spec.limit } else { from.limit }, ..from };
            // The node may have taken a resize that this one overtook, and that one stays.
            let Some(actual) = container.facts.actual.as_ref().map(A::of) else { return back };
            let mut most = spec.at_least(actual);
            // While a container is down, its status does not show the limit that is in force.
            most.limit.take_if(|_| container.facts.running_since.is_none());
            back.at_least(spec.at_most(actual)).at_most(most)
        }
        let size = |(container, from): (&Container, &Size)| {
            if pod.facts.resize.is_none() && status_shows(container) {
                return container.facts.spec;
            }
            Size {
                cpu: resource(container, from, kernel),
                memory: resource(container, from, kernel),
            }
        };
        pod.containers.iter().zip(&self.from).map(size).collect()
    }
}

impl Pod {
    pub(crate) fn kubelet_is_done(&self) -> bool {
        self.facts.resize.is_none() && self.containers.iter().all(status_shows)
    }

    /// Returns why the kubelet is holding up a resize that Headroom is not waiting for.
    pub(crate) fn kubelet_hold(&self) -> Option<Hold> {
        Hold::of_kubelet(self.facts.resize.as_ref()?).filter(|_| self.resize.pending.is_none())
    }

    /// Whether the kubelet is done, and the pod's cgroup allows less than its containers may use.
    pub(crate) fn was_left_behind<A: Sizable>(&self, kernel: &KernelView) -> bool {
        pod_limits::<A>(self, kernel)
            .is_some_and(|(sum, enforced)| enforced < sum && !enforced.is_about(sum))
            && self.kubelet_is_done()
            // The kubelet errs only while a container is down. Otherwise the report is just late.
            && self.containers.iter().any(|it| it.facts.last_exit.is_some() && !it.has_finished())
            // The status may be ahead of the agent, whose view of the pod's cgroup is then stale.
            && self.containers.iter().all(|container| kernel_shows::<A>(container, kernel))
    }
}

pub(super) fn status_shows(container: &Container) -> bool {
    fn agree<A: Sizable>(spec: Allotment<A>, actual: Allotment<A>) -> bool {
        let (asked, is) = (spec.request.unwrap_or_default(), actual.request.unwrap_or_default());
        // A CPU request comes back through the runtime's shares, which start at 2.
        let requests = asked.max(is) - asked.min(is) <= A::new(1);
        requests && spec.limit.zip(actual.limit).is_none_or(|(asked, is)| asked.is_about(is))
    }
    let (spec, actual) = (container.facts.spec, container.facts.actual);
    // The kubelet need not report on a container that will not run again, or on the pod as a whole.
    container.has_finished()
        || actual.map_or(!container.facts.role.lasts(), |actual| {
            agree(spec.cpu, actual.cpu) && agree(spec.memory, actual.memory)
        })
}

fn kernel_limits<A: Amount>(container: &Container, kernel: &KernelView) -> Option<Limit<A>> {
    A::enforced(kernel.limits(container.facts.id.as_ref()?)?)
}

/// Whether the cgroup has the spec's limit. An unreadable or unenforced limit counts as a match.
fn kernel_shows<A: Sizable>(container: &Container, kernel: &KernelView) -> bool {
    let enforced = kernel_limits::<A>(container, kernel).and_then(Limit::amount);
    enforced.zip(A::of(&container.facts.spec).limit).is_none_or(|(is, asked)| is.is_about(asked))
}

/// Whether the pod's limit is its containers' sum, plus at most an init container and overhead.
fn pod_cgroup_follows<A: Sizable>(pod: &Pod, kernel: &KernelView) -> bool {
    let Some((sum, enforced)) = pod_limits::<A>(pod, kernel) else { return true };
    let inits = pod.containers.iter().filter(|container| container.facts.role.is_init());
    let init = inits.filter_map(|init| A::of(&init.facts.spec).limit).max();
    let most = sum + init.unwrap_or_default() + A::capacity(pod.facts.overhead);
    enforced.is_about(enforced.clamp(sum, most))
}

/// The pod-level limit or else the sum of the containers' limits, and the limit of the pod's cgroup.
fn pod_limits<A: Sizable>(pod: &Pod, kernel: &KernelView) -> Option<(A, A)> {
    let limit = |container: &Container| A::of(&container.facts.spec).limit;
    let own = pod.pod_level().and_then(|index| limit(&pod.containers[index]));
    own.or_else(|| pod.lasting().map(limit).sum()).zip(A::enforced(&kernel.pod)?.amount())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::ContainerFacts;

    fn limited_to(mib: u64) -> Size {
        let memory = Allotment { request: None, limit: Some(Bytes::mib(mib)) };
        Size { memory, ..Size::default() }
    }

    #[test]
    fn the_room_of_every_overtaken_resize_is_held_until_the_last_one_shows() {
        let facts = ContainerFacts {
            actual: Some(limited_to(100)),
            ..ContainerFacts::new("app".into(), limited_to(150))
        };
        let (container, mut resize) = (Container::new(facts, true), ResizeState::default());
        let held = [100, 400, 200].map(|from| {
            let pending = resize.await_node(vec![limited_to(from)], Timestamp::default());
            pending.still_held(0, &container)
        });
        assert_eq!(held, [100, 400, 400].map(limited_to));
        assert_eq!(resize.confirm().unwrap().from, [limited_to(100)]);
    }
}
