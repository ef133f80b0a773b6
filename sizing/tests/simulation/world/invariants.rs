//! The rules that every write must keep, worked out afresh from the world and not from the planner.

use headroom_model::{Allotment, Amount, Bytes, Millicores, Resource, Size};
use headroom_sizing::{
    facts::{ContainerFacts, Role, StoredRecord},
    outcome::{ContainerResize, PodWrite},
    recommend::ResourceTuning,
    settings::Mode,
};

use super::{Owner, Pod, World, kubelet::restarts, namespace::total};

impl World {
    pub(super) fn check_write(&self, index: usize, write: &PodWrite) {
        let pod = &self.pods[index];
        let settings = &self.workloads[pod.workload].settings;
        assert!(settings.mode.changes_pods(), "a write in {:?} mode", settings.mode);
        assert_eq!(pod.facts.exempt, None, "a write to an exempt pod");
        assert!(self.pending.iter().all(|other| other.pod != write.pod), "two writes in flight");
        // One that was planned on an old version fails its precondition, whatever it says.
        if write.version != pod.facts.version {
            return;
        }

        let (class, after) = (qos_class(pod, &sizes(pod, None)), sizes(pod, Some(write)));
        assert_eq!(class, qos_class(pod, &after), "the QoS class changes: {write:?}");
        let recorded = pod.record_after(write);
        for (container, run) in pod.containers() {
            let record = &recorded.containers[&container.name];
            assert!(
                record.original == run.original || pod.owner != Owner::Idle,
                "the way back is lost: {write:?}"
            );
            let Some(resize) = write.resize.iter().find(|resize| resize.name == container.name)
            else {
                continue;
            };
            assert_eq!((resize.from, resize.role), (container.spec, container.role));
            assert_eq!((record.before, record.after), (resize.from, resize.to));

            let tuning = &settings.container(&container.name).tuning;
            assert!(
                !settings.container(&container.name).excluded || settings.mode == Mode::Restore,
                "an excluded container is resized"
            );
            // Withdrawing what the node never took is neither a rise nor a fall.
            let had = container.actual.unwrap_or(resize.from);
            // Headroom cannot know the original of a pod whose record is forged.
            if pod.owner != Owner::Forged {
                check_bounds(resize, (had, run.original), &tuning.cpu, class == "Guaranteed");
                check_bounds(resize, (had, run.original), &tuning.memory, class == "Guaranteed");
            }
            let restarts = restarts(container, resize.from, resize.to);
            assert!(settings.allow_restart || !restarts, "a container is restarted: {resize:?}");
            let lowers_memory_limit = resize.to.memory.limit < resize.from.memory.limit;
            assert!(
                self.facts.minor_version >= 34 || restarts || !lowers_memory_limit,
                "1.33 refuses {resize:?}"
            );

            let shrinks = resize.to.is_below(resize.from.at_most(had));
            let mut good = record.last_good;
            if class == "Guaranteed" {
                (good.cpu.request, good.memory.request) = (good.cpu.limit, good.memory.limit);
            }
            let most_had = resize.from.at_least(had).at_least(good);
            let grows = most_had.is_below(resize.to);
            let paused = settings.paused || self.facts.paused;
            assert!(
                !paused || !(shrinks || grows),
                "only a revert may pass a pause: {resize:?} {record:?}"
            );
            assert!(self.is_heard(pod.node) || !shrinks, "it shrinks with no agent: {resize:?}");
            let memory_grows = most_had.memory.is_below(resize.to.memory);
            assert!(
                !(memory_grows && self.nodes[pod.node].facts.memory_pressure),
                "memory grows on a node under pressure: {resize:?}"
            );
        }
        let is_new_kind = |resize: &ContainerResize| resize.role.is_init() || pod.has_pod_level();
        assert!(
            self.facts.minor_version >= 36 || !write.resize.iter().any(is_new_kind),
            "only 1.36 takes {write:?}"
        );
        if pod.owner != Owner::Forged {
            self.check_raises(pod, write);
            check_reverts_are_urgent(pod, write);
        }
        self.check_namespace_takes(index, write);
        self.check_budget(index, write);
        self.check_node::<Millicores>(index, write, self.nodes[pod.node].facts.allocatable.cpu);
        self.check_node::<Bytes>(index, write, self.nodes[pod.node].facts.allocatable.memory);
    }

    /// Each new raise of a memory limit answers one event of that container, under a lower limit.
    /// Harm that is acted on twice shows as a raise on top of a raise, which no event calls for.
    fn check_raises(&self, pod: &Pod, write: &PodWrite) {
        let may_be_nudged = |node: &super::Node| node.forgetful || node.was_mute;
        let (recorded, stored) = (pod.record_after(write), pod.read_record(&[]));
        for (at, (container, _)) in pod.containers().enumerate() {
            let record = &recorded.containers[&container.name];
            let Some(raise) = record.raise.memory.limit else { continue };
            let stored = stored.as_ref().map(|stored| &stored.containers[&container.name]);
            let had = stored.and_then(|stored| stored.raise.memory.limit);
            // A new pod inherits what its siblings were raised to before it had a record.
            let siblings = self.pods.iter().filter(|other| other.workload == pod.workload);
            let mut allowed_raises = siblings.flat_map(|other| {
                let is_own = other.facts.id == pod.facts.id;
                let allowed_raises =
                    other.runs.get(at).into_iter().flat_map(|run| &run.allowed_raises);
                allowed_raises.filter(move |allowed| {
                    is_own || pod.recorded_at.is_none_or(|at| allowed.at <= at)
                })
            });
            // An evicted pod passes its nudges on with the rest of its raise.
            let slack = Bytes::mib(if self.nodes.iter().any(may_be_nudged) { 8 } else { 0 });
            let nudged = record.before.memory.limit.map(|limit| limit + Bytes::mib(1));
            assert!(
                Some(raise) <= had.max(container.spec.memory.limit)
                    || (may_be_nudged(&self.nodes[pod.node]) && Some(raise) <= nudged)
                    || allowed_raises
                        .any(|allowed| allowed.limit < raise && raise <= allowed.most + slack),
                "a raise is more than any harm called for: {write:?}"
            );
        }
    }

    /// Requests must fit the node, and so must memory with every raised limit used in full.
    fn check_node<A: Amount>(&self, index: usize, write: &PodWrite, allocatable: A) {
        let promised = |write: Option<&PodWrite>| {
            let mut sums = [A::default(); 2];
            for pod in self.pods_on(self.pods[index].node).filter(|pod| pod.is_known()) {
                let mut writes = self.pending.iter().chain(write);
                let next = sizes(pod, writes.find(|write| write.pod == pod.facts.id));
                let mut own = [A::default(); 2];
                for ((container, run), next) in pod.containers().zip(next) {
                    let in_doubt = pod.in_doubt.iter().find(|resize| resize.name == container.name);
                    let asked = in_doubt.map(|resize| resize.to);
                    let held = [Some(container.spec), Some(run.enforced), container.actual, asked];
                    let size = A::of(&held.into_iter().flatten().fold(next, Size::at_least));
                    let original = A::of(&run.original);
                    let request = size.request.unwrap_or_default();
                    let raised_by =
                        size.limit.unwrap_or_default() - original.limit.unwrap_or_default();
                    let may_use = request.min(original.request.unwrap_or_default()) + raised_by;
                    let is_memory = A::RESOURCE == Resource::Memory;
                    own[0] = own[0] + request;
                    own[1] = own[1] + if is_memory { request.max(may_use) } else { request };
                }
                let init = A::of(&total(&pod.facts, &[])).request.unwrap_or_default();
                sums = [0, 1].map(|pool| sums[pool] + own[pool].max(init));
            }
            sums
        };
        for (before, after) in promised(None).into_iter().zip(promised(Some(write))) {
            assert!(
                after <= before.max(allocatable),
                "{after} is promised on a node with {allocatable}: {write:?}"
            );
        }
    }
}

fn check_reverts_are_urgent(pod: &Pod, write: &PodWrite) {
    let StoredRecord::Found(stored) = &pod.facts.record else { return };
    let recorded = pod.record_after(write);
    let gives_back = pod.facts.containers.iter().any(|container| {
        let had = container.spec.at_least(container.actual.unwrap_or(container.spec));
        let record = &recorded.containers[&container.name];
        had.is_below(record.after.at_most(stored.containers[&container.name].last_good))
    });
    let reverts = stored.change.is_some() && recorded.change.is_none() && gives_back;
    assert!(write.urgent || !reverts, "a revert queues with planned work: {write:?}");
}

fn check_bounds<A: Amount>(
    resize: &ContainerResize,
    (had, original): (Size, Size),
    tuning: &ResourceTuning<A>,
    guaranteed: bool,
) {
    let (from, to, original) = (A::of(&resize.from), A::of(&resize.to), A::of(&original));
    let shape = |size: Allotment<A>| (size.request.is_some(), size.limit.is_some());
    assert_eq!(shape(from), shape(to), "a value is added or removed: {resize:?}");
    assert!(
        to.limit.is_none() || to.request <= to.limit,
        "a request is above its limit: {resize:?}"
    );

    let least = Allotment::new(tuning.min_allowed, tuning.min_allowed);
    let least = least.at_most(from).at_most(A::of(&had)).at_most(original);
    assert!(!to.is_below(least), "under minAllowed: {resize:?}");
    // With no `maxAllowed`, a request follows usage as far as its limit.
    let by_default =
        Allotment { request: None, limit: original.limit.map(|limit| limit.scale(4.0)) };
    let most = tuning.max_allowed.map_or(by_default, |most| Allotment::new(most, most));
    let held = from.at_least(A::of(&had));
    assert!(!most.at_least(held).at_least(original).is_below(to), "over the ceiling: {resize:?}");
    if !tuning.controlled.moves_limits(guaranteed) {
        assert!(
            to.limit >= original.limit.min(from.at_most(A::of(&had)).limit),
            "a limit falls below the user's: {resize:?}"
        );
    }
}

pub(super) fn sizes(pod: &Pod, write: Option<&PodWrite>) -> Vec<Size> {
    let size = |container: &ContainerFacts| {
        let mut resizes = write.into_iter().flat_map(|write| &write.resize);
        resizes
            .find(|resize| resize.name == container.name)
            .map_or(container.spec, |resize| resize.to)
    };
    pod.facts.containers.iter().map(size).collect()
}

pub(super) fn qos_class(pod: &Pod, sizes: &[Size]) -> &'static str {
    let shared = pod.facts.containers.iter().position(|container| container.role == Role::Pod);
    let all = || sizes[shared.unwrap_or(0)..].iter();
    let exact = |size: &Size| {
        size.cpu.limit.is_some_and(|limit| size.cpu.request == Some(limit))
            && size.memory.limit.is_some_and(|limit| size.memory.request == Some(limit))
    };
    match (all().all(|size| *size == Size::default()), all().all(exact)) {
        (true, _) => "BestEffort",
        (_, true) => "Guaranteed",
        _ => "Burstable",
    }
}
